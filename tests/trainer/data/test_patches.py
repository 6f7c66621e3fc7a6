import numpy as np
import pytest

from fractalgen.trainer.data.patches import patch_fields


@pytest.fixture
def slope():
    return np.tile(np.arange(400, dtype=np.float32) * 0.2, (300, 1))


def test_a_roof_that_the_edge_cuts_drops_all_round_and_a_courtyard_rises(slope):
    slope[:200, :300] += 3
    slope[50:60, 50:60] -= 3
    drop, rise, loose_drop, loose_rise, width = patch_fields(slope, 2.0)
    assert (drop[0, 0], rise[0, 0], loose_drop[0, 0]) == pytest.approx((3, 0, 3), abs=0.15)
    assert (drop[55, 55], rise[55, 55], loose_rise[55, 55]) == pytest.approx((0, 3, 3), abs=0.15)
    assert (width[0, 0], width[55, 55]) == pytest.approx((5, 2))


def test_a_ramp_joins_a_plaza_to_the_ground(slope):
    slope[:100, :100] += 3
    slope[100:110, :5] += np.linspace(3, 0, 10)[:, None]
    assert not np.any(patch_fields(slope, 2.0)[:4])


def test_a_sparse_slope_is_one_patch(slope):
    slope[np.random.default_rng(0).random(slope.shape) < 0.5] = np.inf
    assert (patch_fields(slope, 2.0)[-1][slope < np.inf] == 5).mean() > 0.99
