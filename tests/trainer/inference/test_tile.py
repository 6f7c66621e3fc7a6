import numpy as np
import pytest

from fractalgen.generator.io import outliers as voxels
from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.tile import Tile, origin_of

CORNER = np.array([500_000.0, 6_000_000.0, 300.0])


def field(density, points=40_000, seed=0):
    side = np.sqrt(points / density)
    return np.random.default_rng(seed).uniform(0, [side, side, 3], (points, 3)) + CORNER


def staged(folder, *clouds):
    parts = [Scene(xyz=np.array(xyz, float), codes=np.zeros(len(xyz), np.uint16)) for xyz in clouds]
    return Tile(parts, folder, OutputCodes.of(ClassMap.parse("ground=2"), ["ground"]), cell=2.0)


def set_aside(tile):
    return {int(record["row"]): int(record["code"]) for part in tile.hidden.parts() for record in part}


@pytest.mark.parametrize("density", [0.001, 0.1, 14, 1000])
def test_outliers_are_noise_and_leave_the_extent_as_it_was(tmp_path, density):
    xyz = field(density)
    outliers = [xyz[0] + [0, 0, 1000], xyz[1] - [0, 0, 700], *[[0, 0, 0]] * 200, [1e30, 0, 1e30]]
    clean, tile = staged(tmp_path, xyz).extent, staged(tmp_path, outliers, xyz)
    assert set_aside(tile) == {0: 18, **dict.fromkeys(range(1, 202), 7), 202: 18}
    assert tile.extent.bounds == clean.bounds
    assert np.array_equal(origin_of([tile.extent.lowest]), origin_of([clean.lowest]))
    assert sum(len(part) for part in tile.visible.parts()) == len(xyz)
    assert density / 3 < tile.extent.points / tile.extent.area < density * 1.1


def test_a_high_roof_and_an_island_are_no_outliers_and_a_lone_echo_is_no_noise(tmp_path):
    roof, island = field(14, 500, 1) + np.array([10, 10, 200]), field(14, 500, 2) + np.array([2000, 0, 0])
    tile = staged(tmp_path, [CORNER - [300, 0, 0]], field(14), roof, island)
    assert set_aside(tile) == {0: 1}


def test_outliers_are_found_after_the_voxels_have_grown_coarse(tmp_path, monkeypatch):
    monkeypatch.setattr(voxels, "_MOST_VOXELS", 100)
    xyz = field(0.1)
    assert set_aside(staged(tmp_path, [xyz[0] + [0, 0, 1000]], xyz)) == {0: 18}


def test_the_origin_moves_with_the_survey_however_it_is_tiled(tmp_path):
    xyz, shift = field(14), np.array([123.456, -7e5, 8.9])
    origin = origin_of([staged(tmp_path, xyz).extent.lowest])
    west = xyz[:, 0] < CORNER[0] + 20
    tiles = [staged(tmp_path, xyz[side] + shift).extent.lowest for side in (west, ~west, west)]
    assert np.allclose(origin_of(tiles) - shift, origin, rtol=0, atol=2e-5)
    assert np.abs(origin_of([staged(tmp_path, xyz, [CORNER - 5]).extent.lowest]) - origin).max() < 0.01


@pytest.mark.parametrize(("xyz", "message"), [(field(14) * 1000, "beyond 1e"), (field(1e-6), "km2")])
def test_points_that_are_no_survey_in_metres_are_refused(tmp_path, xyz, message):
    with pytest.raises(FractalgenError, match=message):
        staged(tmp_path, xyz)
