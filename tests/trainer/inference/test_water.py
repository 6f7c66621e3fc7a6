import numpy as np
import pytest

from fractalgen.trainer.inference.water import find_water


@pytest.mark.parametrize(
    ("bank", "void", "is_water"), [(0.0, False, False), (0.5, False, True), (0.0, True, True)]
)
def test_a_wet_patch_is_a_level_field_without_rising_banks_or_a_void(bank, void, is_water):
    z, seen = np.full((60, 60), bank), np.ones((60, 60), np.bool_)
    wet = np.stack([np.full((60, 60), 255, np.int32), np.zeros((60, 60), np.int32)], 2)
    z[15:45, 15:45], wet[15:45, 15:45, 1] = 0, 255
    if void:
        seen[24:36, 24:36], wet[24:36, 24:36] = False, 0
    assert find_water(z, seen, wet, ~seen, 1.0).cells[17:23, 17:43].mean() == is_water
