import laspy
import numpy as np
import pytest
from plyfile import PlyData

from fractalgen.generator.export import export
from fractalgen.generator.io.classes import ClassMap, PointClass
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.shards.writer import write_shards
from fractalgen.generator.support.errors import FractalgenError

CLASSES = ClassMap(
    (PointClass(name="ground", codes=(0,), asprs=2), PointClass(name="a", codes=(900,), asprs=6))
)


@pytest.fixture
def shards(tmp_path):
    xyz = np.array([[0.001, 0, 0], [1, 2, 3], [4, 5, 6]]) + np.array([500_000, 5_000_000, 0])
    columns = {"instance": np.array([0, 70_000, 3], np.uint32)}
    scene = Scene(xyz=xyz, codes=np.array([0, 900, 5], np.uint16), columns=columns)
    write_shards(tmp_path / "shards", {"train": [[scene]]}, source={}, classes=CLASSES)
    return tmp_path / "shards"


@pytest.mark.parametrize("name", ["new/scene.LAZ", "scene.las", "scene.ply"])
def test_a_scene_has_asprs_classes_raw_codes_and_instances(shards, tmp_path, name):
    export(shards, 0, out := tmp_path / name)
    points, prefix = (PlyData.read(out)["vertex"], "scalar_") if "ply" in name else (laspy.read(out), "")
    order = np.argsort(points["x"])
    assert np.array(points["x"])[order] == pytest.approx([500_000.001, 500_001, 500_004], abs=1e-6)
    fields = [
        np.array(points[prefix + field])[order].tolist() for field in ("classification", "code", "instance")
    ]
    assert fields == [[2, 6, 0], [0, 900, 5], [0, 70_000, 3]]
    assert "ply" in name or points.header.are_points_compressed == ("LAZ" in name)


@pytest.mark.parametrize(
    ("scene", "name", "message"),
    [(1, "a.laz", "no scene 1"), (0, "a.obj", "suffix"), (0, "mine.laz", "exists")],
)
def test_a_refusal_leaves_the_folder_as_it_was(shards, tmp_path, scene, name, message):
    (tmp_path / "mine.laz").write_text("mine")
    with pytest.raises(FractalgenError, match=message):
        export(shards, scene, tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.*")} == {"mine.laz": "mine"}
