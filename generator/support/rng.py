"""Random draws for laying out a scene."""

import math
import random
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

Option = TypeVar("Option")


class Rng:
    """One scene's random numbers: quick single draws, and a NumPy generator for arrays."""

    def __init__(self, *key: int) -> None:
        self.arrays = np.random.default_rng(key)
        self._draw = random.Random(self.seed()).random

    def seed(self) -> int:
        """A seed for a compiled kernel."""
        return int(self.arrays.integers(2**31))

    def chance(self, probability: float) -> bool:
        return self._draw() < probability

    def uniform(self, low: float, high: float) -> float:
        return low + (high - low) * self._draw()

    def log_uniform(self, low: float, high: float) -> float:
        """As likely in one octave as in any other."""
        return low * (high / low) ** self._draw()

    def around(self, reach: float) -> float:
        return reach * (2 * self._draw() - 1)

    def count(self, low: int, high: int) -> int:
        """A whole number from ``low`` to ``high``, both included."""
        return low + int((high - low + 1) * self._draw())

    def about(self, mean: float) -> int:
        """A whole number from 0 to about twice ``mean``."""
        return int(2 * mean * self._draw() + self._draw())

    def sign(self) -> int:
        return 1 if self._draw() < 0.5 else -1

    def angle(self) -> float:
        return math.tau * self._draw()

    def choice(self, weights: Mapping[Option, float]) -> Option:
        left = self._draw() * sum(weights.values())
        for option, weight in weights.items():
            if (left := left - weight) < 0:
                return option
        return option
