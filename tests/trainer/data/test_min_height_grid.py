import numpy as np
import pytest

from fractalgen.trainer.data.min_height_grid import HEIGHTS, MinHeightGrid

RISE = 0.3
"""Taken off a wall for each cell of the step up it. The easiest step crosses empty cells."""


def plane(side, slope=0.0):
    xy = np.random.default_rng(0).uniform(-side / 2, side / 2, (side * side, 2))
    return np.column_stack([xy, xy[:, 0] * slope])


def heights_of(xyz, fields=HEIGHTS + 1):
    """By default the heights and the wall, without the patches."""
    grid = MinHeightGrid(2.0)
    grid.add(xyz)
    return grid.heights(xyz)[:, :fields]


def test_the_middle_of_a_wide_roof_stands_above_the_widest_opening_alone():
    xyz = plane(240)
    xyz[np.abs(xyz[:, :2]).max(1) < 75, 2] = 9
    middle = heights_of(xyz)[np.abs(xyz[:, :2]).max(1) < 20]
    assert (middle[:, :-1] == [0, 0, 0, 0, 0, 9]).all()
    assert middle[:, -1] == pytest.approx(9 - 3 * RISE)


def test_a_slope_is_not_an_object():
    xyz = plane(200, slope=1.0)
    assert heights_of(xyz)[np.abs(xyz[:, 0]) < 50, :5].max() < 3


def test_a_wall_counts_only_if_there_is_no_way_round_it():
    xyz = plane(200)
    xyz[np.abs(xyz[:, :2]).max(1) < 30, 2] = 6
    top = np.abs(xyz[:, :2]).max(1) < 25
    assert heights_of(xyz)[top, -1] == pytest.approx(6 - 2 * RISE)
    ramp = (np.abs(xyz[:, 1]) < 4) & (xyz[:, 0] >= 30)
    xyz[ramp, 2] = np.maximum(6 - 0.1 * (xyz[ramp, 0] - 30), 0)
    assert heights_of(xyz)[top, -1].max() < 0.5


def test_a_gentle_slope_has_no_wall_where_it_runs_on_across_a_gap():
    xyz = plane(200)
    xyz[:, 2] = 10 - 0.1 * np.abs(xyz[:, :2]).max(1)
    outside_the_gap = np.abs(np.abs(xyz[:, :2]).max(1) - 40) > 15
    assert heights_of(xyz[outside_the_gap])[:, -1].max() < 0.1


def test_false_returns_below_the_ground_do_not_lift_the_rest():
    xyz = plane(120)
    xyz[:12, 2] = -20
    assert heights_of(xyz)[12:, 1:] == pytest.approx(0)


def test_parts_in_any_order_give_the_whole_grid():
    xyz = plane(150, slope=0.3)
    first, second = MinHeightGrid(2.0), MinHeightGrid(2.0)
    first.add(xyz[9000:])
    second.add(xyz[:9000])
    first.merge(second)
    assert np.array_equal(first.heights(xyz), heights_of(xyz, None))
    assert first.footprint()[1].sum() == len(xyz)


def test_a_point_has_the_same_values_in_any_patch():
    """The only way onto a plateau is a ramp 400 m from the patch, and a region's edge crosses it."""
    xyz = np.random.default_rng(0).uniform((100, -60, 0), (700, 60, 0), (60_000, 3))
    plateau = np.abs(xyz[:, 1]) < 20
    xyz[plateau, 2] = np.clip(0.1 * (xyz[plateau, 0] - 110), 0, 6)
    grid, whole = MinHeightGrid(2.0), heights_of(xyz, None)
    grid.add(xyz)
    for x in (450, 512, 680):
        patch = np.abs(xyz[:, 0] - x) < 15
        assert np.array_equal(grid.heights(xyz[patch]), whole[patch])
    assert whole[plateau & (np.abs(xyz[:, 0] - 450) < 15), HEIGHTS].max() < 0.5
    assert whole[plateau & (xyz[:, 0] > 200), HEIGHTS - 1].min() == pytest.approx(6)


def test_points_added_later_change_the_heights_and_the_density():
    xyz, grid = plane(40), MinHeightGrid(2.0)
    grid.add(xyz)
    assert (grid.heights(xyz)[:, : HEIGHTS + 1].max(), grid.density) == (0, 1)
    grid.add(xyz - (0, 0, 1))
    assert (grid.heights(xyz)[:, :HEIGHTS].min(), grid.density) == (1, pytest.approx(2, rel=0.05))


@pytest.mark.parametrize("density", [0.1, 0.5, 3, 40])
def test_the_density_is_that_of_the_covered_area(density):
    side = np.sqrt(80_000 / density)
    xyz, grid = np.random.default_rng(1).uniform(0, side, (80_000, 3)), MinHeightGrid(2.0)
    grid.add(xyz[(xyz[:, 0] < side / 2) | (xyz[:, 1] < side / 2)])
    assert grid.density == pytest.approx(density, rel=0.1)
