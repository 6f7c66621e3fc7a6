import numpy as np
import pytest

from fractalgen.generator.sensors.target import labelled
from fractalgen.generator.terrain.land import Land


@pytest.fixture
def hillside():
    """Bare land that rises to the east."""
    land = Land(60.0, 0.5)
    land.height += 0.2 * land.along(0.0)
    return land


@pytest.fixture
def ground(hillside):
    """Makes a new scene of 20,000 single returns from the hillside."""

    def make():
        x, y = np.random.default_rng(0).uniform(-30, 30, (2, 20_000))
        ones = np.ones(len(x), np.int64)
        return labelled(np.column_stack([x, y, hillside.levels(x, y)]), 0 * ones, ones, ones, 100 * ones)

    return make
