import laspy
import numpy as np
import pyproj
import pytest

from fractalgen.generator import read
from fractalgen.trainer import Model, predict

FOOT = 0.3048


@pytest.fixture(scope="module")
def model():
    return Model.load("shipped")


def test_a_las_in_feet_gets_exactly_what_predict_writes_and_is_not_changed(model, labelled_tiles, tmp_path):
    las = laspy.read(labelled_tiles / "test/tile_4.laz")
    las.x, las.y, las.z = (las.xyz / FOOT).T
    las.header.add_crs(pyproj.CRS(2994))
    las.classification[:20], las.withheld[20:30] = 7, np.ones(10, bool)
    las.write(tmp_path / "a.laz")
    before = las.points.array.copy()
    result = model.classify(las)
    predict(tmp_path / "a.laz", tmp_path / "out", hag=True, confidence=True)
    written = laspy.read(tmp_path / "out/a.laz")
    assert np.array_equal(result.codes, written.classification)
    assert np.array_equal(result.confidence, written["confidence"])
    assert np.array_equal(result.height_above_ground, written["HeightAboveGround"], equal_nan=True)
    assert np.array_equal(las.points.array, before)


def test_a_scene_is_classified_as_its_arrays_are(model, labelled_tiles):
    scene = read(labelled_tiles / "test/tile_4.laz")
    returns = {name: scene.columns[name] for name in ("return_number", "number_of_returns")}
    result = model.classify(scene, codes={"vegetation": 5})
    assert np.array_equal(result.codes, model.classify(scene.xyz, codes="vegetation=5", **returns).codes)
    assert np.mean((result.codes == 2) == (scene.codes == 2)) > 0.8
    assert np.nanmedian(np.abs(result.height_above_ground[result.codes == 2])) < 0.1


def test_no_points_give_empty_arrays(model):
    result = model.classify(np.empty((0, 3)))
    assert result.codes.shape == result.confidence.shape == result.height_above_ground.shape == (0,)
