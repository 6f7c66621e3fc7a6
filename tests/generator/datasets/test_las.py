import laspy
import numpy as np
import pytest

from fractalgen.generator.convert import cached
from fractalgen.generator.io.classes import OVERLAP_FLAG, WITHHELD
from fractalgen.generator.support.errors import FractalgenError


def test_splits_are_found_in_any_case_format_and_depth(data, tile, names, capsys):
    for name in ("Training/north/a.LAZ", "VALIDATION/b.las", "loose.laz", "Training/.hidden.laz"):
        tile(name)
    (data / "Test").mkdir()
    (data / "Test/c.csv").write_text("X;Y;Z;Label\n1;2;3;2\n40;50;6;6\n")
    (data / "Test/README.txt").write_text(
        "Columns are x y z label.\nFlown in 2020, at 900 m, in 14 strips.\n"
    )
    assert names(cached("las", data)) == {"train": ["a"], "val": ["b"], "test": ["c"]}
    said = capsys.readouterr().err
    assert "loose.laz" in said
    assert "README.txt" in said
    assert "metres are assumed" in said


def test_files_with_one_stem_get_names_of_their_own(data, tile, names):
    tile("train/a.laz"), tile("val/a.laz")
    assert names(cached("las", data)) == {"train": ["train/a.laz"], "val": ["val/a.laz"]}


def test_the_default_classes_are_the_codes_that_can_be_labels(data, tile, capsys):
    tile(
        "a.laz",
        codes=(0, 2, 6, 7, 12, 18, 64, 9, 5, 2),
        withheld=np.arange(10) == 7,
        overlap=np.arange(10) == 8,
    )
    shards = cached("las", data, hold_out=False)
    assert str(shards.manifest.classes) == "ground=2 building=6 class_64=64"
    assert shards.code_counts() == {2: 120} | dict.fromkeys((0, 6, 7, 12, 18, 64, WITHHELD, OVERLAP_FLAG), 60)
    said = capsys.readouterr().err
    for told in ("ground=2 (120)", "0 never classified (60)", "12 overlap (60)", "withheld (60)"):
        assert told in said


def test_withheld_points_are_no_labels_under_a_class_map(data, tile):
    tile("a.laz", codes=(2,), withheld=(0, 0, 1))
    shards = cached("las", data, classes="ground=2", hold_out=False)
    assert np.bincount(shards.manifest.classes.indices(shards.read(0).codes) + 1).tolist() == [200, 400]


def test_columns_are_those_that_every_file_fills(data, tile):
    returns = {"return_number": 1, "number_of_returns": 2}
    tile("train/a.laz", intensity=9, red=300, **returns), tile("val/b.laz", intensity=9, green=500)
    assert cached("las", data).manifest.columns == ("intensity", "red", "green", "blue")
    tile("val/b.laz", **returns)
    assert cached("las", data).manifest.columns == tuple(returns)


@pytest.mark.parametrize(
    ("width", "points", "scale"), [(5, 20_000, "indoor"), (30, 200_000, "airborne"), (10, 2000, "airborne")]
)
def test_the_scale_follows_extent_and_density(data, tile, capsys, width, points, scale):
    assert cached("las", tile("a.las", points=points, size=(width, width, 3))).manifest.scale == scale
    assert f"{scale} data" in capsys.readouterr().err


def test_units_are_converted(data, tile):
    tile("a.laz", size=(1000, 1000, 10))
    extent = np.ptp(cached("las", data, units="ft", hold_out=False).read(0).xyz, axis=0)
    assert extent == pytest.approx([304.8, 304.8, 3.048], rel=0.02)


def test_a_stray_at_the_origin_does_not_stop_a_tile_far_from_it(data):
    data.mkdir()
    rows = "".join(f"{500_000 + n % 20} {5_000_000 + n // 20} 10 2\n" for n in range(400))
    (data / "a.xyz").write_text("0 0 0 7\n" + rows)
    scene = cached("las", data, hold_out=False).read(0)
    assert len(scene) == 401
    assert scene.xyz[scene.codes == 2].min(axis=0).tolist() == [500_000, 5_000_000, 10]


def test_unlabelled_and_empty_tiles_convert(data, tile):
    tile("a.laz", codes=(0,))
    laspy.create().write(data / "empty.las")
    shards = cached("las", data)
    assert (len(shards.manifest.classes), shards.code_counts()) == (0, {0: 600})


def test_a_folder_without_points_or_without_the_codes_asked_for_is_refused(data, tile):
    with pytest.raises(FractalgenError, match="put labelled LAS"):
        cached("las", data)
    tile("a.laz")
    with pytest.raises(FractalgenError, match="choose from 2, 6"):
        cached("las", data, classes="water=9")
    laspy.create().write(data / "a.laz")
    with pytest.raises(FractalgenError, match="hold no points"):
        cached("las", data)


def test_real_tiles_keep_every_point_and_code(real_data):
    shards = cached("las", real_data / "isprs", hold_out=False)
    for scene in shards:
        las = laspy.read(real_data / "isprs" / f"{scene.name}.laz")
        assert np.bincount(scene.codes).tolist() == np.bincount(las.classification).tolist()
        assert np.sort(scene.xyz, axis=0) == pytest.approx(np.sort(las.xyz, axis=0), abs=0.001)
    assert cached("las", real_data / "indoor/val").manifest.scale == "indoor"
