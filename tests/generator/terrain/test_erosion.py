import numpy as np
import pytest
from scipy import ndimage

from fractalgen.generator.terrain.erosion import hydraulic_erosion, thermal_erosion
from fractalgen.generator.terrain.fbm import fbm


def steepest(height, cell):
    straight = [np.diff(height, axis=0), np.diff(height, axis=1)]
    diagonal = [(height[1:, 1:] - height[:-1, :-1]) / 2**0.5, (height[1:, :-1] - height[:-1, 1:]) / 2**0.5]
    return np.degrees(np.arctan(max(np.abs(step).max() for step in straight + diagonal) / cell))


def hillside(seed):
    """A rough slope that falls towards row 0."""
    return 0.2 * np.arange(64)[:, None] + 0.3 * fbm(np.random.default_rng(seed), 64, 0.7)


@pytest.mark.parametrize("seed", range(4))
def test_water_cuts_long_narrow_valleys(seed):
    before = hillside(seed)
    after = hydraulic_erosion(before, 1.0)
    cut = before - after
    channels = cut > np.median(cut, axis=1, keepdims=True) + 0.15
    pieces, _ = ndimage.label(channels, np.ones((3, 3)))
    assert channels.mean() < 0.25
    assert max(rows.stop - rows.start for rows, _ in ndimage.find_objects(pieces)) > 20
    across = [np.abs(np.diff(height[1:-1, 1:-1], 2, axis=1)).mean() for height in (before, after)]
    assert across[1] > 1.5 * across[0]


def test_a_closed_basin_keeps_all_its_sediment_and_gains_it_at_the_bottom():
    y, x = np.indices((41, 51))
    radius = np.hypot(x - 25, y - 20)
    before = 0.5 * radius + np.random.default_rng(0).normal(0, 0.1, radius.shape)
    before[[0, -1]] = before[:, [0, -1]] = 30
    change = hydraulic_erosion(before, 1.0, settling=0) - before
    assert np.abs(change).sum() > 100
    assert change.sum() == pytest.approx(0, abs=0.01)


def test_sediment_from_the_slopes_fills_a_hollow_below_them():
    before = hillside(0)
    before[10:16, 20:44] -= 3
    change = hydraulic_erosion(before, 1.0) - before
    assert change[10:16, 20:44].mean() > 1
    assert change[30:60].mean() < -0.05


def test_more_settling_carries_less_over_the_border():
    before = hillside(1)
    lost = [(before - hydraulic_erosion(before, 1.0, settling=settling)).sum() for settling in (0, 0.5, 1)]
    assert lost[0] > lost[1] > lost[2] > 0


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (3, 3), (17, 40)])
@pytest.mark.parametrize("strength", [0.1, 10])
def test_water_keeps_the_border_and_the_input_and_digs_no_pit(shape, strength):
    before = np.random.default_rng(0).normal(100, 5, shape).astype(np.float32)
    kept = before.copy()
    after = hydraulic_erosion(before, 2.0, strength=strength)
    assert np.array_equal(before, kept)
    assert np.array_equal(after[[0, -1]], before[[0, -1]])
    assert np.array_equal(after[:, [0, -1]], before[:, [0, -1]])
    assert after.min() >= before.min()


def test_a_grid_with_a_hole_is_refused():
    with pytest.raises(ValueError, match="not finite"):
        hydraulic_erosion(np.full((8, 8), np.nan), 1.0)


def test_level_ground_stays_level():
    assert (hydraulic_erosion(np.full((8, 8), 3.0), 1.0) == 3).all()


@pytest.mark.parametrize(("talus", "cell"), [(20, 0.5), (35, 1.0), (50, 2.0)])
def test_slopes_slump_to_the_talus_angle_and_keep_their_mass(talus, cell):
    before = 6 * cell * fbm(np.random.default_rng(talus), 40, 0.5)[:, :32]
    after = thermal_erosion(before, cell, talus=talus, steps=1000)
    assert steepest(before, cell) > 70
    assert steepest(after, cell) == pytest.approx(talus, abs=0.1)
    assert after.mean(dtype=float) == pytest.approx(before.mean(dtype=float), abs=1e-5)


def test_gentle_slopes_do_not_slump():
    before = fbm(np.random.default_rng(0), 32, 1.0)
    assert np.array_equal(thermal_erosion(before, 10.0), before)
