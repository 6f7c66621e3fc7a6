import laspy
import numpy as np
import pytest

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import files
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
