import numpy as np
import pytest

from fractalgen.generator.shapes.ifs import chaos_game, determinants

CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
SIERPINSKI = np.array([np.column_stack([np.eye(3), corner]) / 2 for corner in CORNERS])


def test_each_point_is_a_map_of_the_last_chosen_by_weight():
    points = chaos_game(SIERPINSKI, [1, 0, 3, 4], 20_000, seed=0)
    corners = 2 * points - np.vstack([np.zeros(3), points[:-1]])
    shares = [np.isclose(corners, corner).all(axis=1).mean() for corner in CORNERS]
    assert sum(shares) == pytest.approx(1)
    assert shares[1] == 0
    assert shares == pytest.approx([1 / 8, 0, 3 / 8, 4 / 8], abs=0.01)


def test_the_seed_decides_the_orbit():
    first, again, other = (chaos_game(SIERPINSKI, np.ones(4), 50, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_diverging_orbit_is_not_a_number():
    assert np.isnan(chaos_game(4 * SIERPINSKI, np.ones(4), 500, seed=0)).all()


def test_weights_are_absolute_determinants():
    maps = np.random.default_rng(0).uniform(-1, 1, (5, 7, 3, 4))
    assert determinants(maps) == pytest.approx(np.abs(np.linalg.det(maps[..., :3])))
