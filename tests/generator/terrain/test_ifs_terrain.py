import numpy as np
import pytest

from fractalgen.generator.shapes.ifs import chaos_game
from fractalgen.generator.terrain.ifs import attractor_heights, terrain_maps


@pytest.mark.parametrize("cuts", [3, 4, 5, 7, 32])
def test_the_heights_are_those_of_the_chaos_games_points(cuts):
    maps = terrain_maps(np.random.default_rng(cuts), cuts, 0.8)
    points = chaos_game(maps, np.ones(len(maps)), 2000, seed=1)
    assert points[:, 2].std() > 0.01
    assert attractor_heights(maps, points[:, :2], detail=1e-7) == pytest.approx(points[:, 2], abs=1e-4)


def test_the_surface_has_no_step_where_tiles_meet():
    maps = terrain_maps(np.random.default_rng(0), 4, 0.8)
    seam = np.column_stack([np.full(200, 0.25), np.linspace(0, 0.7, 200)])
    west, east = (attractor_heights(maps, seam + np.array([side, 0]), 1e-7) for side in (-1e-7, 1e-7))
    assert west == pytest.approx(east, abs=1e-3)
