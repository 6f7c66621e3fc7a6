"""Time KPConv's neighbour pyramid on real crops, beside SciPy's k-d tree and torch in the same run.

python benchmarks/pyramid.py DATA/airborne/train
"""

import time
from contextlib import nullcontext
from pathlib import Path

import click
import numpy as np
import torch

from fractalgen.generator.io.formats import files
from fractalgen.generator.io.scene import concatenate
from fractalgen.trainer import ops
from fractalgen.trainer.models.allocator import keep_freed_memory
from fractalgen.trainer.models.device import choose_device
from fractalgen.trainer.models.kernel_points import kernel_points, pyramid
from fractalgen.trainer.ops import reference

CELL, LIMITS = 0.25, (14, 25, 35, 42, 44)


def crops(folder: Path, count: int, size: int) -> ops.Points:
    """The cells nearest to random centres, from the tiles that have enough, in turn."""
    rng, tiles = np.random.default_rng(0), []
    for path in files.point_files(folder):
        xyz = concatenate(list(files.read_parts(path))).xyz
        points = ops.Points(torch.tensor(xyz - xyz.min(0), dtype=torch.float32), torch.tensor([0, len(xyz)]))
        tiles.append(ops.subsample(points, CELL)[0].xyz)
    tiles = [tile for tile in tiles if len(tile) >= size]
    chosen = []
    for number in range(count):
        tile = tiles[number % len(tiles)]
        distances = (tile - tile[rng.integers(len(tile))])[:, :2].norm(dim=1)
        chosen.append(tile[distances.argsort()[:size].sort().values])
    return ops.Points(torch.cat(chosen), torch.arange(count + 1) * size)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--crops", "count", default=8)
@click.option("--points", default=40_000)
@click.option("--device", default="cpu")
def main(folder: Path, count: int, points: int, device: str) -> None:
    keep_freed_memory()
    where = choose_device(device)
    cloud = ops.Points(*(tensor.to(where) for tensor in crops(folder, count, points)))
    kernel = kernel_points().to(where)
    print(f"{count} crops of {points:,} points on {CELL} m cells; {where}, {torch.get_num_threads()} threads")
    for name, context in (("fractalgen", nullcontext), ("SciPy and torch", reference.injected)):
        seconds = []
        with context():
            for _ in range(4):
                started = time.perf_counter()
                pyramid(cloud, CELL, LIMITS, kernel)[-1].within.graph.index.cpu()
                seconds.append(time.perf_counter() - started)
        print(f"{name:16} {np.median(seconds[1:]):.3f} s")


if __name__ == "__main__":
    main()
