"""Time the category search beside plain NumPy, which applies the same rule to the same candidates.

python benchmarks/categories.py --categories 1000
"""

import argparse
import os
import time

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.shapes.categories import Rule, candidates, search
from fractalgen.generator.shapes.ifs import DIVERGED
from fractalgen.generator.support.randomness import uniform


def numpy_search(rule: Rule, count: int, seed: int) -> list[int]:
    """The orbit seeds of the first ``count`` categories, with a whole batch of orbits stepping at once."""
    found: list[int] = []
    batch = 0
    while len(found) < count:
        maps, seeds = candidates(rule, seed, batch)
        found += seeds[passes(rule, maps, seeds)].tolist()
        batch += 1
    return found[:count]


@np.errstate(all="ignore")
def passes(rule: Rule, maps: NDArray[np.float64], seeds: NDArray[np.int64]) -> NDArray[np.bool_]:
    weights = np.abs(np.linalg.det(maps[..., :3])).cumsum(axis=1)
    shares, rows = weights[:, :-1] / weights[:, -1:], np.arange(len(maps))
    orbits, points = np.empty((rule.iterations, len(maps), 3)), np.zeros((len(maps), 3))
    for step in range(rule.iterations):
        draws = uniform.py_func(seeds, step)
        chosen = maps[rows, (draws[:, None] >= shares).sum(axis=1)]
        orbits[step] = points = np.einsum("nij,nj->ni", chosen[..., :3], points) + chosen[..., 3]
    low, high = orbits.min(axis=0).min(axis=1), orbits.max(axis=0).max(axis=1)
    variances = orbits.var(axis=0).min(axis=1) * (2 / (high - low)) ** 2
    return (variances > rule.variance) & (np.maximum(-low, high) < DIVERGED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--categories", type=int, default=1000)
    count, rule = parser.parse_args().categories, Rule()
    search(rule, 1, seed=0)  # compiles

    start = time.perf_counter()
    expected = numpy_search(rule, count, seed=0)
    baseline = time.perf_counter() - start
    print(f"{count:,} categories\n{'NumPy, 1 thread':28}{baseline:8.2f} s")
    for threads in sorted({1, os.cpu_count() or 1}):
        start = time.perf_counter()
        table = search(rule, count, seed=0, threads=threads)
        seconds = time.perf_counter() - start
        if table.seeds.tolist() != expected:
            raise SystemExit(f"with {threads} threads the table differs from the baseline's")
        name = f"fractalgen, {threads} thread{'s' * (threads > 1)}"
        print(f"{name:28}{seconds:8.2f} s{baseline / seconds:8.1f}x, the same table")


if __name__ == "__main__":
    main()
