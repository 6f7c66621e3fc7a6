import numpy as np
import pytest

from fractalgen.generator.shapes.meshes import meshes_by_class, sample_surface
from fractalgen.generator.support.errors import FractalgenError


def listed(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return {name: [path.name for path in paths] for name, paths in meshes_by_class(folder).items()}


def test_points_lie_evenly_on_triangles_by_area():
    vertices = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 1], [0, 1, 1]])
    triangles = np.array([[0, 1, 2], [0, 0, 1], [3, 4, 5]])
    points = sample_surface(vertices, triangles, 20_000, np.random.default_rng(0))
    upper = points[points[:, 2] == 1]
    assert len(upper) / len(points) == pytest.approx(0.75, abs=0.01)
    assert upper.mean(axis=0) == pytest.approx(vertices[3:].mean(axis=0), abs=0.02)
    assert upper.min() >= 0
    assert (upper[:, 0] / 3 + upper[:, 1]).max() <= 1


def test_a_mesh_without_area_is_refused():
    with pytest.raises(FractalgenError, match="no surface"):
        sample_surface(np.zeros((3, 3)), np.array([[0, 1, 2]]), 5, np.random.default_rng(0))


@pytest.mark.parametrize("top", ["", "ModelNet40/"])
def test_modelnet_gives_its_training_meshes_and_never_its_test_meshes(tmp_path, top):
    names = [
        "tv_stand/train/a.off",
        "bed/Train/b.OFF",
        "bed/test/c.off",
        "bed/Test/d.off",
        "bed/train/._b.off",
    ]
    assert listed(tmp_path, *(top + name for name in names)) == {"bed": ["b.OFF"], "tv_stand": ["a.off"]}


def test_a_flat_folder_takes_classes_from_names(tmp_path):
    assert listed(tmp_path, "chair_0001.off", "chair_0002.off", "lamp.off", "12.off", "notes.txt") == {
        "12": ["12.off"],
        "chair": ["chair_0001.off", "chair_0002.off"],
        "lamp": ["lamp.off"],
    }


def test_a_folder_without_meshes_is_refused(tmp_path):
    with pytest.raises(FractalgenError, match=r"no \.off meshes"):
        listed(tmp_path, "chair.obj")
    with pytest.raises(FractalgenError, match="not a folder"):
        meshes_by_class(tmp_path / "missing")
