import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import LinearNDInterpolator

from fractalgen.generator.objects.scatter import ScatterConfig, arrange
from fractalgen.generator.terrain.window import Terrain

PLANE = Terrain(relief=(0.0, 0.0), cells=16)
CUBE = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))


def cube(category, count, rng):
    """The corners, then points at the centre."""
    return np.vstack([CUBE, np.zeros((count - 8, 3))])


def objects(scene):
    ids = scene.columns["instance"]
    return [scene.xyz[ids == number] for number in range(1, ids.max() + 1)]


def small_scenes(count, **settings):
    layout = ScatterConfig(**{"points": 1000, "ground_density": 0.1, "terrain": PLANE} | settings)
    return [arrange(layout, 10, cube, 0, index) for index in range(count)]


@pytest.fixture(scope="module")
def scenes():
    return small_scenes(400)


def test_a_scene_has_fifteen_objects_plus_a_poisson_count_with_mean_five(scenes):
    extra = np.array([len(objects(scene)) for scene in scenes]) - 15
    expected = np.diff(stats.poisson(5).cdf([-1, 2, 3, 4, 5, 6, 7, 1000])) * len(extra)
    assert extra.min() >= 0
    assert stats.chisquare(np.bincount(extra.clip(2, 8))[2:], expected).pvalue > 0.01


def test_sizes_turns_and_places_are_uniform_in_the_papers_ranges(scenes):
    shapes = np.array([points[:9] for scene in scenes[:100] for points in objects(scene)])
    x, y, z = (shapes[:, corner] - shapes[:, 0] for corner in (4, 2, 1))
    size = np.linalg.norm(x, axis=1)
    for values, low, high in [
        (size / 2, 0.75, 1.25),
        (np.linalg.norm(y, axis=1) / size, 0.9, 1.1),
        (z[:, 2] / size, 0.9, 1.1),
        (np.arctan2(x[:, 1], x[:, 0]), -np.pi, np.pi),
    ]:
        assert stats.kstest(values, "uniform", (low, high - low)).pvalue > 0.001
    assert 7.4 < np.abs(shapes[:, 8, :2]).max() <= 7.5


@pytest.mark.parametrize("spread", [7.5, 2.0, 0.0])
def test_boxes_never_overlap_however_crowded(spread):
    for scene in small_scenes(20, spread=spread, terrain=Terrain(cells=16)):
        low, high = (np.array([end(points, axis=0) for points in objects(scene)]) for end in (np.min, np.max))
        apart = np.maximum(low[:, None] - high, low - high[:, None]).max(axis=2)
        assert apart[~np.eye(len(low), dtype=bool)].min() > 0.05 - 1e-9


def test_a_share_of_objects_floats_and_the_rest_stand():
    lows = np.array(
        [p[:, 2].min() for s in small_scenes(200, objects=4, extra_objects=0) for p in objects(s)]
    )
    assert (lows > 1e-9).mean() == pytest.approx(0.25, abs=0.05)
    assert (lows.min(), lows.max()) == pytest.approx((0, 2), abs=0.05)


def test_objects_rest_on_a_slope_without_sinking_in():
    layout = ScatterConfig(
        objects=5, extra_objects=0, floating=0, ground_density=40, terrain=Terrain(relief=(6, 6))
    )
    scene = arrange(layout, 10, cube, 0, 0)
    ground = scene.xyz[scene.codes == 0]
    surface = LinearNDInterpolator(ground[:, :2], ground[:, 2])
    assert np.ptp(ground[:, 2]) > 2
    for points in objects(scene):
        assert (points[:8, 2] - surface(points[:8, :2])).min() == pytest.approx(0, abs=0.05)


def test_every_category_is_used_and_each_object_has_one(scenes):
    assert set(np.concatenate([scene.codes for scene in scenes])) == set(range(11))
    for scene in scenes[:20]:
        ids = scene.columns["instance"]
        assert np.array_equal(ids == 0, scene.codes == 0)
        assert len(set(zip(ids, scene.codes, strict=True))) == ids.max() + 1
