import numpy as np

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.trainer.inference.point_cache import PointCache, pack, record_type


def test_any_box_gives_exactly_its_points(tmp_path):
    random = np.random.default_rng(0)
    xyz, origin = random.uniform(-200, 200, (30_000, 3)), np.array([3.0, -7.0, 1.0])
    intensity = random.integers(0, 2**16, len(xyz), np.uint16)
    scene = Scene(xyz=xyz, codes=intensity[::-1], columns={"intensity": intensity})
    cache = PointCache(tmp_path / "cache", record_type(["intensity", "red"]))
    for rows in np.split(np.arange(len(xyz)), [1, 1000, 20_000]):
        cache.add(pack(scene.take(rows), rows[0], cache.record))
    for _ in range(20):
        corner = random.uniform(-220, 150, 2)
        box = Box(*corner, *(corner + random.uniform(30, 300, 2)))
        found = np.sort(np.concatenate(list(cache.parts(box, origin))), order="row")
        rows = np.flatnonzero(box.holds(xyz - origin))
        assert np.array_equal(found["row"], rows)
        assert np.array_equal(found["xyz"], xyz[rows] - origin)
        assert np.array_equal(found["intensity"], intensity[rows])
        assert np.array_equal(found["code"], scene.codes[rows])
    assert np.array_equal(np.sort(cache.outermost(5), axis=0)[:5], np.sort(xyz, axis=0)[:5])
    assert cache.bounds() == Box(*xyz.min(axis=0)[:2], *xyz.max(axis=0)[:2])
