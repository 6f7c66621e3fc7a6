"""Time each backbone's training and inference, beside the same model on the reference operations.

python benchmarks/backbones.py --device cuda --model kpconv point-transformer --preset paper --recipe paper

Each figure comes from a fresh process and includes reading the shards. Memory is the peak beyond what that
process held after a step on tiny crops, so it leaves out the libraries, the weights and the optimiser.
The reference operations are plain torch, with SciPy's k-d tree on the host for neighbours.
"""

import argparse
import multiprocessing
import platform
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import count, cycle, islice, zip_longest
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import psutil
import torch

from fractalgen.generator.build import build
from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.data.crops import Crops
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.data.stream import Stream
from fractalgen.trainer.features import columns_read, needs_heights
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.models import BACKBONES, backbone
from fractalgen.trainer.models.allocator import keep_freed_memory
from fractalgen.trainer.models.device import (
    Precision,
    choose_device,
    choose_dtype,
    computing_on,
    crops_that_fit,
)
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.ops import reference
from fractalgen.trainer.training.config import TrainConfig, settings
from fractalgen.trainer.training.optimisers import Optimisers
from fractalgen.trainer.weights.format import Weights

WARM_STEPS = 2
TINY_CROP = 200
POLL_SECONDS = 0.005
COLUMNS = {
    **{"backbone": 17, "task": 9, "points/s": 10, "MiB": 6},
    **{"reference": 10, "its MiB": 7, "speed": 6, "memory": 6},
}


class Result(NamedTuple):
    points_a_second: float
    peak_bytes: int


class Peak:
    """The most memory used since this was made, beyond what was used then."""

    def __init__(self, device: torch.device) -> None:
        self._on_gpu, self._process = device.type == "cuda", psutil.Process()
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        self._start = self._most = self._used()
        if not self._on_gpu:
            threading.Thread(target=self._watch, daemon=True).start()

    def bytes(self) -> int:
        return max(self._most, self._used()) - self._start

    def _used(self) -> int:
        return torch.cuda.max_memory_allocated() if self._on_gpu else self._process.memory_info().rss

    def _watch(self) -> None:
        while True:
            self._most = max(self._most, self._used())
            time.sleep(POLL_SECONDS)


def training(shards: Shards, model: Supervised, config: TrainConfig, device: torch.device) -> Iterator[int]:
    """The points of each step, once it is done. The first has tiny crops."""
    optimisers, rng = Optimisers(model.to(device), config, model.dtype), np.random.default_rng(0)
    for spec, steps in ((replace(config.model, points=TINY_CROP), 1), (config.model, config.steps)):
        crops = Crops(
            shards=shards,
            scenes=shards.manifest.splits["train"],
            classes=shards.manifest.classes,
            spec=spec,
            columns=columns_read(spec.features),
            heights=needs_heights(spec.features),
            seed=0,
            balance=config.balance,
        )
        micro_batch = config.micro_batch or crops_that_fit(spec, device)
        stream = Stream(crops=crops, batch=config.batch, micro_batch=micro_batch)
        batches = stream.batches(range(steps), device, None if steps > 1 else 0)
        for step in range(steps):
            points = 0
            for batch in islice(batches, stream.micro_batches):
                model(batch, rng).loss.backward()
                points += sum(batch.sizes)
            optimisers.clip().item()  # the loop waits for the device here too
            optimisers.step(step)
            yield points


def inference(shards: Shards, model: Supervised, config: TrainConfig, device: torch.device) -> Iterator[int]:
    """The points of each scene, once it is classified; margins do not count. The first is a tiny piece."""
    classes = shards.manifest.classes
    weights = Weights(
        spec=config.model, tensors=model.state_dict(), classes=classes, rows=tuple(range(len(classes)))
    )
    classifier = Classifier(weights, device, config.precision)
    for turn, index in zip(count(), cycle(range(len(shards)))):
        scene, grid = shards.read(index), MinHeightGrid(classifier.grid_cell)
        read = partial(shards.read, index)
        if not turn:
            scene = scene.take(np.arange(TINY_CROP))
            read = lambda box, tiny=scene: tiny.take(np.flatnonzero(box.holds(tiny.xyz)))  # noqa: E731
        grid.add(scene.xyz)
        yield sum(len(block) for block, _ in classifier.blocks(read, grid, grid, grid.density))


def measure(folder: Path, name: str, task: str, plain: bool, options: argparse.Namespace) -> Result | None:
    """None if the device's memory does not hold it."""
    keep_freed_memory()
    steps = options.reference_steps if plain and options.reference_steps else options.steps
    shards, device = Shards(folder), choose_device(options.device)
    config = settings(
        "pretrain",
        shards.manifest,
        device.type,
        None,
        model=name,
        preset=options.preset,
        config={"model": {"points": options.points} if options.points else {}},
        steps=WARM_STEPS + steps,
        batch=options.batch,
        micro_batch=options.micro_batch,
        precision=options.precision,
    )
    torch.manual_seed(0)
    dtype, rows = choose_dtype(device, config.precision), range(len(shards.manifest.classes))
    model = Supervised(backbone(config.model), config.augment, dtype, rows)
    clock = time.process_time if options.cpu_time else time.perf_counter
    work, warm, timed = (
        (training, WARM_STEPS, steps) if task == "training" else (inference, 1, options.classify)
    )
    try:
        with computing_on(device), reference.injected() if plain else nullcontext():
            turns = work(shards, model, config, device)
            next(turns)
            peak = Peak(device)
            sum(islice(turns, warm))
            started = clock()
            points = sum(islice(turns, timed))
            return Result(points / (clock() - started), peak.bytes())
    except torch.OutOfMemoryError:
        return None


def compare(folder: Path, name: str, task: str, options: argparse.Namespace) -> str:
    results = []
    for plain in (False,) if options.reference_steps == 0 else (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(process.submit(measure, folder, name, task, plain, options).result())
    cells = [name, task]
    for r in results:
        cells += [f"{r.points_a_second:,.0f}", f"{r.peak_bytes / 2**20:,.0f}"] if r else ["no memory", ""]
    if len(results) == 2 and (ours := results[0]) and (theirs := results[1]):
        cells.append(f"{ours.points_a_second / theirs.points_a_second:.1f}x")
        cells.append(f"{ours.peak_bytes / max(theirs.peak_bytes, 1):.2f}x")
    return row(cells)


def row(cells: list[str]) -> str:
    """A line of a Markdown table."""
    padded = (cell.rjust(width) for cell, width in zip_longest(cells, COLUMNS.values(), fillvalue=""))
    return f"| {' | '.join(padded)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    tasks = ("training", "inference")
    parser.add_argument("--device")
    parser.add_argument("--model", nargs="+", choices=BACKBONES, default=list(BACKBONES))
    parser.add_argument("--task", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--preset", help="as for pretrain")
    parser.add_argument("--precision", choices=get_args(Precision), default="auto")
    parser.add_argument("--shards", type=Path, help="in place of newly generated ones")
    parser.add_argument("--recipe", choices=("survey", "paper"), default="survey")
    parser.add_argument("--scenes", type=int, default=8, help="to generate")
    parser.add_argument("--steps", type=int, default=5, help="of training to time")
    parser.add_argument("--reference-steps", type=int, help="if not --steps; 0 leaves the reference out")
    parser.add_argument("--classify", type=int, default=1, help="scenes of inference to time")
    parser.add_argument("--batch", type=int, help="crops a step")
    parser.add_argument("--micro-batch", type=int, help="crops a pass")
    parser.add_argument("--points", type=int, help="the most in a crop")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with one thread")
    options = parser.parse_args()

    device = choose_device(options.device)
    processor = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else processor
    print(f"{where}, {torch.get_num_threads()} thread(s), {choose_dtype(device, options.precision)}")
    print(f"\n{row(list(COLUMNS))}\n{'|---' * len(COLUMNS)}|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.shards or Path(scratch, "shards")
        if not options.shards:
            build(folder, scenes=options.scenes, recipe=options.recipe)
        for name in options.model:
            for task in options.task:
                print(compare(folder, name, task, options), flush=True)


if __name__ == "__main__":
    main()
