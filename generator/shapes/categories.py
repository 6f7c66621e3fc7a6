"""The category table: random iterated function systems whose orbits spread along all three axes."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from numba import njit
from numpy.typing import NDArray

from fractalgen.generator.shapes.ifs import determinants, play, thresholds
from fractalgen.generator.support.config import require
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.randomness import SEEDS

_BATCH = 1024
"""Candidates that come from one random stream. Changing it changes every table."""

_PATIENCE = 20 * _BATCH
"""The search is refused once this many candidates in a row have failed."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How candidates are drawn and accepted."""

    maps: tuple[int, int] = (2, 7)
    iterations: int = 4000
    variance: float = 0.05

    def __post_init__(self) -> None:
        rule = "a low and a high count from 2 to 32"
        require(2 <= self.maps[0] <= self.maps[1] <= 32, "ifs.maps", self.maps, rule)
        require(10 <= self.iterations <= 10**6, "ifs.iterations", self.iterations, "from 10 to 1,000,000")
        require(0 <= self.variance < 1, "ifs.variance", self.variance, "from 0 to below 1")


class Categories(NamedTuple):
    """One row a category, whose shape is ``(orbit - centre) * scale``.

    Attributes:
        maps: (c, k, 3, 4) float64; a system with fewer than k maps ends in zeros.
        shares: (c, k) float64, the running sum of the maps' probabilities.
        seeds: (c,) int64. Acceptance holds for this orbit, and not for every orbit of the maps.
        centres: (c, 3) float64.
        scales: (c,) float64.
    """

    maps: NDArray[np.float64]
    shares: NDArray[np.float64]
    seeds: NDArray[np.int64]
    centres: NDArray[np.float64]
    scales: NDArray[np.float64]


def search(rule: Rule, count: int, seed: int, threads: int | None = None) -> Categories:
    """The first ``count`` candidates that pass, whatever the number of threads (by default, numba's)."""
    threads = threads or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    batches = itertools.count()
    passed: list[Categories] = []
    found = failed = 0
    with ThreadPoolExecutor(threads) as pool:
        while True:
            for batch in pool.map(partial(_passing, rule, seed), itertools.islice(batches, 2 * threads)):
                passed.append(batch)
                found += len(batch.seeds)
                failed = 0 if len(batch.seeds) else failed + _BATCH
                if found >= count:
                    return Categories(*(np.concatenate(rows)[:count] for rows in zip(*passed, strict=True)))
                if failed >= _PATIENCE:
                    raise FractalgenError(
                        f"ifs.variance is {rule.variance} and {failed:,} shapes in a row fell short; lower it"
                    )


def candidates(rule: Rule, seed: int, batch: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """A batch of random systems: (n, k, 3, 4) maps, with zeros for the unused ones, and (n,) orbit seeds."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, batch)))
    maps = rng.uniform(-1, 1, (_BATCH, rule.maps[1], 3, 4))
    maps[np.arange(rule.maps[1]) >= rng.integers(*rule.maps, (_BATCH, 1), endpoint=True)] = 0
    return maps, rng.integers(SEEDS, size=_BATCH)


def _passing(rule: Rule, seed: int, batch: int) -> Categories:
    maps, seeds = candidates(rule, seed, batch)
    shares = thresholds(determinants(maps))
    centres, scales, variances = np.zeros((_BATCH, 3)), np.zeros(_BATCH), np.zeros(_BATCH)
    _measure(maps, shares, seeds, np.empty((rule.iterations, 3)), centres, scales, variances)
    return Categories._make(
        rows[variances > rule.variance] for rows in (maps, shares, seeds, centres, scales)
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _measure(
    maps: NDArray,
    shares: NDArray,
    seeds: NDArray,
    orbit: NDArray,
    centres: NDArray,
    scales: NDArray,
    variances: NDArray,
) -> None:
    """Each orbit's mean, the scale that fits it into [-1, 1], and then its least variance on an axis."""
    count = len(orbit)
    for system in range(len(maps)):
        if not play(maps[system], shares[system], seeds[system], orbit):
            continue
        low = high = orbit[0, 0]
        x = y = z = xx = yy = zz = 0.0
        for step in range(count):
            a, b, c = orbit[step, 0], orbit[step, 1], orbit[step, 2]
            low, high = min(low, min(a, b, c)), max(high, max(a, b, c))
            x, y, z, xx, yy, zz = x + a, y + b, z + c, xx + a * a, yy + b * b, zz + c * c
        x, y, z, scale = x / count, y / count, z / count, 2 / (high - low)
        centres[system, 0], centres[system, 1], centres[system, 2], scales[system] = x, y, z, scale
        variances[system] = min(xx / count - x * x, yy / count - y * y, zz / count - z * z) * scale * scale
