"""Time ``build`` with one and two workers, and reading what it wrote, beside plain Zarr.

python benchmarks/build.py --recipe paper --scenes 10000

The baseline makes the same scenes in one process and stores each as a Zarr group of float32 coordinates and
integer columns, with zarr's default codec. It runs on at most ``--baseline-scenes`` scenes.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import zarr

from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import ASSETS, MANIFEST
from fractalgen.generator.recipes import recipe_named

READS = 300
POLL_SECONDS = 0.1


def timed_build(out: Path, *options: object) -> tuple[float, float, int]:
    """The command's seconds, those after the plan was written, and the peak bytes of its largest process."""
    command = [
        sys.executable,
        "-c",
        "from fractalgen.cli import main; main()",
        "build",
        "--out",
        out,
        *options,
    ]
    start, planned, peak = time.perf_counter(), 0.0, 0
    process = psutil.Popen(list(map(str, command)), stderr=subprocess.PIPE)
    members, starting = [process], True
    while process.poll() is None:
        time.sleep(POLL_SECONDS)
        if not planned and (out / MANIFEST).exists():
            planned = time.perf_counter()
        with suppress(psutil.NoSuchProcess):
            if starting:  # looking for workers is slow, and they are all there once a shard is written
                starting = not any(out.glob("*.jsonl"))
                members = [process, *process.children(recursive=True)]
            peak = max(peak, *(member.memory_info().rss for member in members))
    if process.returncode:
        raise SystemExit(process.stderr.read().decode())
    end = time.perf_counter()
    return end - start, end - (planned or end), peak


def points_a_second(read: Callable[[int], int], scenes: int) -> float:
    read(0)
    start = time.process_time()
    points = sum(map(read, np.random.default_rng(0).integers(scenes, size=READS).tolist()))
    return points / (time.process_time() - start)


def bytes_in(folder: Path) -> int:
    """Every file but the recipe's assets, whose size does not depend on the scenes."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and path.name != ASSETS)


def baseline(out: Path, recipe: str, scenes: int) -> None:
    maker = recipe_named(recipe)
    assets, points = maker.prepare(maker.Config(), 0), 0
    maker.scene(assets, 0)
    start = time.perf_counter()
    for index in range(scenes):
        scene = maker.scene(assets, index)
        arrays = {"xyz": scene.xyz.astype(np.float32), "codes": scene.codes, **scene.columns}
        zarr.save_group(out / str(index), **arrays)
        points += len(scene)
    rate = scenes / (time.perf_counter() - start)

    def read(index: int) -> int:
        group = zarr.open_group(out / str(index), mode="r")
        return max(len(group[name][:]) for name in arrays)

    print(
        f"plain Zarr, 1 process: {rate:,.1f} scenes/s, {bytes_in(out) / points:.2f} bytes a point, "
        f"reads {points_a_second(read, scenes) / 1e6:.1f}M points/s"
    )


def reading(shards: Shards) -> str:
    def quarter(index: int) -> int:
        bounds = shards.info(index).chunk_bounds
        low, high = bounds[:, 0, :2].min(axis=0), bounds[:, 1, :2].max(axis=0)
        return len(shards.read(index, Box(*(3 * low + high) / 4, *(low + 3 * high) / 4)))

    whole = points_a_second(lambda index: len(shards.read(index)), len(shards))
    boxes = points_a_second(quarter, len(shards))
    return (
        f"reads {whole / 1e6:.1f}M points/s in whole scenes and {boxes / 1e6:.1f}M in their middle quarters"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", choices=("paper", "survey"), default="paper")
    parser.add_argument("--scenes", type=int, default=1000)
    parser.add_argument("--format", choices=("zarr", "hdf5"), default="zarr")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--baseline-scenes", type=int, default=200)
    options = parser.parse_args()
    shared = ("--recipe", options.recipe, "--format", options.format)

    with tempfile.TemporaryDirectory() as scratch:
        timed_build(Path(scratch, "warm"), *shared, "--scenes", 1)  # fills numba's cache
        print(f"{options.scenes:,} {options.recipe} scenes; rates leave out the recipe's preparation")
        baseline(Path(scratch, "plain"), options.recipe, min(options.scenes, options.baseline_scenes))
        rates = []
        for workers in options.workers:
            out = Path(scratch, f"workers-{workers}")
            seconds, making, peak = timed_build(
                out, *shared, "--scenes", options.scenes, "--workers", workers
            )
            shards = Shards(out)
            rates.append(options.scenes / max(making, POLL_SECONDS))
            print(
                f"{options.format}, {workers} worker(s): {seconds:.1f} s in all, {rates[-1]:,.1f} scenes/s "
                f"({rates[-1] / rates[0]:.2f}x), peak {peak / 2**20:,.0f} MiB a process, "
                f"digest {shards.digest[:12]}"
            )
        points = shards.totals.points
        print(f"{points:,} points, {bytes_in(out) / points:.2f} bytes a point, {reading(shards)}")


if __name__ == "__main__":
    main()
