import os
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

from fractalgen.generator import plot
from fractalgen.generator.build import build
from fractalgen.generator.io.classes import ClassMap, PointClass
from fractalgen.generator.io.formats import las, ply
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.objects.scatter import classes_of
from fractalgen.generator.plot import draw, show
from fractalgen.generator.plot.palette import asprs_style, class_styles
from fractalgen.generator.recipes import paper
from fractalgen.generator.support.errors import FractalgenError

ASPRS = ClassMap.parse("never=0 other=1 ground=2 low=3 medium=4 high=5 building=6")
XYZ = np.random.default_rng(0).uniform(0, [50, 50, 0.2], (4000, 3)) + np.array([6e5, 5e6, 100])


def cloud(*codes, xyz=XYZ):
    """Equal shares of the codes."""
    return Scene(xyz=xyz, codes=np.resize(np.array(codes, np.uint16), len(xyz)))


def saved(path, scene):
    (ply if path.suffix == ".ply" else las).write_scene(path, scene, ASPRS)
    return path


def words(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """Run ``show``, and give the words in its figure."""
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: (figures.append(figure), path.touch()))

    def run(source, **options):
        show(source, tmp_path / "out.png", **options)
        return words(figures.pop())

    return run


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plot") / "shards"
    build(folder, scenes=3, recipe="paper", workers=1, config=paper.Config(categories=12))
    return folder


def test_a_file_is_drawn_in_its_classes_colours_and_a_stray_does_not_shrink_it(tmp_path):
    xyz = np.vstack([XYZ, [6e5, 5e6, 1400]])
    scene = Scene(xyz=xyz, codes=np.where(xyz[:, 0] < 6e5 + 25, 2, 6).astype(np.uint16))
    show(saved(tmp_path / "tile.laz", scene), tmp_path / "new" / "tile.PNG")
    red, green, blue = imread(tmp_path / "new" / "tile.PNG")[110:720, 680:1580, :3].T
    assert (red - green > 0.3).mean() > 0.1
    assert ((red - green < 0.15) & (red - blue > 0.15)).mean() > 0.1


def test_a_large_file_is_thinned_and_its_legend_counts_all_points(tmp_path, shown, monkeypatch):
    monkeypatch.setattr(plot, "_MOST_POINTS", 500)
    text = shown(saved(tmp_path / "tile.laz", cloud(2, 2, 2, 6)))
    assert {"ground (2)  75.0%", "building (6)  25.0%"} < set(text)
    assert any(line.startswith("4,000 points, thinned to ") for line in text)


def test_shards_give_a_sheet_or_one_scene(shards, shown):
    assert {"scene 0", "scene 2", "3 of 3 scenes, 13 classes", "ground  22.5%"} < set(shown(shards))
    assert {"paper, scene 1", "40,000 points", "From above", "ground  22.5%"} < set(shown(shards, scene=1))


def test_a_legend_of_a_thousand_classes_stays_short():
    text = words(draw(cloud(*[0] * 1000, *range(1, 1001)), classes_of(map(str, range(1000)))))
    assert [line for line in text if line.endswith("%")] == ["ground  50.0%", "1,000 more classes  50.0%"]


def test_errors_are_counted_by_kind_with_all_vegetation_as_one_class(tmp_path, shown, monkeypatch):
    found = saved(tmp_path / "found.laz", cloud(2, 2, 5, 5, 5, 6, 2, 3, 6, 6))
    truth = saved(tmp_path / "truth.ply", cloud(2, 2, 3, 4, 5, 6, 4, 6, 0, 0))
    read_parts = plot.read_parts

    def in_uneven_parts(path, **options):
        (whole,) = read_parts(path, **options)
        return map(whole.take, np.array_split(np.arange(len(whole)), 3 if path == found else 7))

    monkeypatch.setattr(plot, "read_parts", in_uneven_parts)
    assert {
        "25.00% wrong: found.laz against truth.ply",
        "vegetation as ground  10.0%",
        "building as vegetation  10.0%",
        "right, not ground  40.0%",
        "no reference  20.0%",
    } < set(shown(found, reference=truth))


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (cloud(2, xyz=XYZ[::-1]), "point 0 of .*found.laz is elsewhere"),
        (cloud(2, xyz=XYZ[:3000]), "truth.laz ends after 3,000 points"),
        (cloud(2, xyz=np.vstack([XYZ, XYZ])), "found.laz ends after 4,000 points"),
        (cloud(0), "truth.laz has no classified points"),
    ],
)
def test_a_reference_that_does_not_fit_is_refused(tmp_path, shown, reference, message):
    with pytest.raises(FractalgenError, match=message):
        shown(saved(tmp_path / "found.laz", cloud(2)), reference=saved(tmp_path / "truth.laz", reference))


def test_options_that_do_not_fit_are_refused_and_no_data_is_overwritten(tmp_path, shards, shown):
    tile = saved(tmp_path / "tile.laz", cloud(2))
    with pytest.raises(FractalgenError, match=r"ends in \.png"):
        show(tile, tile)
    with pytest.raises(FractalgenError, match="is a file and not shards"):
        shown(tile, scene=0)
    with pytest.raises(FractalgenError, match="is not a point file"):
        shown(shards, reference=tile)
    with pytest.raises(FractalgenError, match="scene is 3 and must be from 0 to 2"):
        shown(shards, scene=3)
    with pytest.raises(FractalgenError, match="no points to draw"):
        draw(cloud(2, xyz=XYZ[:0]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("xyz", [XYZ[:1], XYZ[:50] * 0, XYZ[:50] * [1, 0, 0], XYZ[:50] * [0, 0, 1]])
def test_a_point_or_a_line_is_drawn(xyz):
    assert all(axes.images[0].get_array().min() < 0.9 for axes in draw(cloud(2, xyz=xyz)).axes[1:])


def test_names_stay_text(tmp_path):
    classes = ClassMap((PointClass(name=r"$\nonsense{$", codes=(2,), asprs=2),))
    figure = draw(cloud(2, 9), classes, title="$^^$")
    figure.savefig(tmp_path / "out.png")
    assert {"$^^$", r"$\nonsense{$  50.0%", "in no class  50.0%"} < set(words(figure))


def test_familiar_names_get_natural_colours_whatever_their_codes():
    names = "Ground vegetation buildings water vehicle fence pole power_lines bridge noise"
    classes = ClassMap.parse(" ".join(f"{name}={code}" for code, name in enumerate(names.split())))
    colours = [style.colour for style in class_styles(classes, range(10)).values()]
    assert colours[:4] == [asprs_style(code).colour for code in (2, 5, 6, 9)]
    assert colours[7] == asprs_style(14).colour
    assert len(set(colours)) == 10


def test_a_folder_of_tiles_is_a_contact_sheet_or_one_of_them(tmp_path, shown):
    (tmp_path / "tiles/sub").mkdir(parents=True)
    saved(tmp_path / "tiles/a.laz", cloud(2)), saved(tmp_path / "tiles/sub/b.ply", cloud(6))
    assert {"a.laz", "sub/b.ply", "2 of 2 files", "building (6)  50.0%"} <= set(shown(tmp_path / "tiles"))
    assert {"b.ply", "building (6)  100.0%"} <= set(shown(tmp_path / "tiles", scene=1))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8_is_drawn(tmp_path, command):
    path = saved(tmp_path / os.fsdecode("forêt.laz".encode("latin-1")), cloud(2))
    command("show", path, "--out", tmp_path / "out.png")
    assert imread(tmp_path / "out.png").std() > 0
