import shutil

import numpy as np
import pytest

from fractalgen.generator.build import build
from fractalgen.generator.recipes import cad, make_scene
from fractalgen.generator.support.errors import FractalgenError

# In millimetres and far from the origin; the last vertex is in no face.
WALL = "OFF\n5 1 0\n9000 0 0\n9400 0 0\n9400 0 200\n9000 0 200\n-1e6 0 0\n4 0 1 2 3\n"
MAT = "OFF4 1 0\n0 0 0\n.1 0 0\n.1 .1 0\n0 .1 0\n4 0 1 2 3\n"


def config(folder, meshes, **settings):
    for name, text in meshes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return cad.Config(meshes=str(folder), **settings)


def test_each_object_is_a_mesh_of_its_class_two_metres_wide(tmp_path):
    meshes = {"wall/train/a.off": WALL, "mat/train/b.off": MAT, "mat/test/c.off": WALL}
    assets = cad.prepare(config(tmp_path / "m", meshes, size=(1, 1), aspect=(1, 1)), 0)
    shutil.rmtree(tmp_path / "m")
    scene = cad.scene(assets, 0)
    assert assets.classes.names == ["ground", "mat", "wall"]
    assert set(scene.codes) == {0, 1, 2}
    for number in range(1, scene.columns["instance"].max() + 1):
        shape = scene.take(scene.columns["instance"] == number)
        spans = np.ptp(shape.xyz, axis=0)
        assert spans[2] == pytest.approx(shape.codes[0] - 1, abs=0.02)
        assert shape.codes[0] == 1 or np.hypot(*spans[:2]) == pytest.approx(2, abs=0.02)


def test_the_control_has_the_same_ground_and_objects_as_the_paper_recipe(tmp_path):
    control = make_scene("cad", 3, config=config(tmp_path, {"mat.off": MAT}))
    fractal = make_scene("paper", 3, config={"categories": 12})
    assert np.array_equal(control.xyz[control.codes == 0], fractal.xyz[fractal.codes == 0])
    assert np.array_equal(control.columns["instance"], fractal.columns["instance"])


def test_the_limit_on_meshes_is_shared_between_classes(tmp_path, capsys):
    sizes = {"big": 20, "ground": 1, "middle": 6}
    meshes = {f"{name}_{number}.off": MAT for name, size in sizes.items() for number in range(size)}
    assets = cad.prepare(config(tmp_path, meshes, most_meshes=9), 0)
    assert np.diff(assets.arrays["starts"]).tolist() == [4, 1, 4]
    assert assets.arrays["clouds"].nbytes == 9 * 2067 * 6
    assert "9 of 27 meshes" in capsys.readouterr().err
    with pytest.raises(FractalgenError, match="3 or more, one for each class"):
        cad.prepare(config(tmp_path, {}, most_meshes=2), 0)


def test_a_set_is_extended_without_its_meshes(tmp_path):
    settings = {"recipe": "cad", "workers": 1, "config": config(tmp_path / "m", {"mat.off": MAT})}
    build(tmp_path / "shards", scenes=1, **settings)
    shutil.rmtree(tmp_path / "m")
    assert set(build(tmp_path / "shards", scenes=2, **settings).read(1).codes) == {0, 1}


def test_missing_meshes_and_a_mesh_without_area_are_named(tmp_path):
    with pytest.raises(FractalgenError, match="--meshes"):
        make_scene("cad", 0)
    with pytest.raises(FractalgenError, match=r"dot\.off: the mesh has no surface"):
        make_scene("cad", 0, config=config(tmp_path, {"dot.off": MAT.replace(".1", "0")}))
