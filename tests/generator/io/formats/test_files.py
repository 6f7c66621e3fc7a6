import laspy
import numpy as np
import pytest

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import fields, files
from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.support.errors import FractalgenError


@pytest.mark.parametrize("suffix", [".LAZ", ".las", ".Ply", ".csv"])
def test_every_format_takes_new_classes_whatever_the_copy_is_called(tmp_path, suffix):
    source, scene = tmp_path / f"a{suffix}", Scene(xyz=np.eye(3), codes=np.ones(3, np.uint16))
    if suffix == ".csv":
        np.savetxt(source, scene.xyz, delimiter=",", header="x,y,z")
    else:
        files.format_of(source).write_scene(source, scene, ClassMap(()))
    files.copy_with_classes(source, tmp_path / "draft", np.array([2, 5, 6]), {})
    copy = concatenate(list(files.read_parts((tmp_path / "draft").rename(tmp_path / f"b{suffix}"))))
    assert (copy.xyz.tolist(), copy.codes.tolist()) == (scene.xyz.tolist(), [2, 5, 6])
    assert files.highest_code(source) >= 255


def test_an_old_point_format_holds_codes_up_to_31(tmp_path):
    laspy.create(point_format=1).write(tmp_path / "a.las")
    assert files.highest_code(tmp_path / "a.las") == 31


def test_a_folder_lists_its_point_files_once_through_links(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    for name in ("b.laz", "._b.laz", "a.lax", "sub/c.PLY", "notes.txt"):
        (tmp_path / name).write_text("Flown in 2020")
    (tmp_path / "a.txt").write_text("1 2 3\n")
    assert [path.name for path in files.point_files(tmp_path)] == ["a.txt", "b.laz", "c.PLY"]


def test_text_in_degrees_and_an_unknown_suffix_are_refused(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.random.default_rng(0).random((50, 3)) * [0.01, 0.01, 30] + [5, 52, 0])
    with pytest.raises(FractalgenError, match="degrees"):
        list(files.read_parts(tmp_path / "a.txt"))
    with pytest.raises(FractalgenError, match=r"suffix '\.e57'"):
        files.read_parts(tmp_path / "a.e57")


GRID = "ncols 4\nnrows 3\nxllcorner 0\nyllcorner 0\ncellsize 1\nNODATA_value -9999\n" + "1 2 3 4\n" * 3
REPORT = """lasinfo (200101) report for 'a.laz'
  number of points by return: 100 20 3 0 0
  scale factor x y z:         0.01 0.01 0.01
  min x y z:                  500000.00 5000000.00 10.00
  max x y z:                  500100.00 5000100.00 40.00
histogram of classification of points:
             123  ground (2)
"""
NOT_POINTS = {
    "dem.asc": GRID,
    "DEM2.ASC": GRID.upper(),
    "a_info.txt": REPORT,
    "index.csv": "file,minx,miny,maxx,maxy,points\na.laz,0,0,100,100,123\n",
    "numbered.csv": "id;X_min;Y_min;X_max;Y_max\n1;0;0;100;100\n",
    "list.txt": "a.laz 0 0 100 100\nb.laz 100 0 200 100\n",
    "notes.txt": "Flown on\n3 6 2020\nby the county\nin leaf-off conditions\nwith one scanner\n",
}
POINTS = {
    "named.csv": "Site 4\nname,x,y,z,source\np1,1,2,3,a.laz\n",
    "commented.xyz": "//X Y Z\n1 2 3\n",
    "counted.pts": "2\n1 2 3 4\n5 6 7 8\n",
    "damaged.txt": "1 2 3\n1 2 oops\n4 5 6\n",
    "unknown_names.csv": "lon,lat,alt\n1,2,3\n",
}


def test_grids_reports_and_indexes_are_left_out_by_name_and_damaged_points_are_not(tmp_path, caplog):
    for name, content in (NOT_POINTS | POINTS).items():
        (tmp_path / name).write_text(content)
    assert [path.name for path in files.point_files(tmp_path)] == sorted(POINTS)
    assert all(name in caplog.text for name in NOT_POINTS)
    with pytest.raises(FractalgenError, match="ESRI grid"):
        files.read(tmp_path / "dem.asc")


@pytest.mark.parametrize(
    ("dark", "bright", "colours", "intensities"),
    [(1, 200, [1, 200], [1, 200]), (200, 65535, [1, 255], [200, 65535]), (0, 1, [0, 255], [0, 65535])],
)
def test_ranges_come_from_the_whole_file(tmp_path, monkeypatch, dark, bright, colours, intensities):
    monkeypatch.setattr(fields, "PART_POINTS", 2)
    rows = "".join(f"1 2 3 {value} {value}\n" for value in [dark] * 7 + [bright])
    (tmp_path / "a.txt").write_text("x y z red intensity\n" + rows)
    columns = files.read(tmp_path / "a.txt").columns
    assert (columns["red"][[0, -1]].tolist(), columns["intensity"][[0, -1]].tolist()) == (
        colours,
        intensities,
    )
