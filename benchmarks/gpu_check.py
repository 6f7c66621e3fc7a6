"""Run the CUDA tests and benchmarks within ten minutes, and print the tables for docs/gpu.md.

make gpu-check
python benchmarks/gpu_check.py --rehearse

A stage that runs out of time is stopped, and keeps the rows that it has printed. The exit status is 1 unless
every stage finishes and passes. A rehearsal runs the same stages on the CPU at tiny sizes.
"""

import argparse
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from fractalgen.generator.support.cluster import local_workers
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.models import BACKBONES
from fractalgen.trainer.models.device import choose_device
from fractalgen.trainer.models.gpu_support import first_card

ROOT = Path(__file__).parents[1]
FIRST = (BACKBONES[0], "kpconv", "point-transformer")
"""The default model, and those of the papers."""
MOST_TEST_PROCESSES = 6
"""Each holds a CUDA context."""


class Stage(NamedTuple):
    """``words`` follow ``python``. ``due`` is the share of the time by which the stage must end."""

    title: str
    due: float
    words: tuple[object, ...]


def stages(shards: Path, rehearse: bool) -> list[Stage]:
    """The tests, during which the shards are built, and then the benchmarks."""
    tests = (
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "tests/trainer/ops",
        "tests/trainer/models/test_gpu_check.py",
    )
    backbones = ("benchmarks/backbones.py", "--shards", shards, "--task", "training")
    first, others = FIRST, [name for name in BACKBONES if name not in FIRST]
    if rehearse:
        tests += ("-k", "test_both_devices")
        backbones += ("--device", "cpu", "--steps", 1, "--batch", 1, "--points", 500)
        first, others = first[:1], others[:1]
    else:
        processes = min(local_workers(None), MOST_TEST_PROCESSES)
        tests += ("-n", processes, "-k", "cuda and not interpreted and not compiles and not launches")
        backbones += ("--device", "cuda", "--steps", 80)  # well beyond what the loaders prefetch
    points = 50_000 if rehearse else 20_000_000
    return [
        Stage("Tests", 0.45, tests),
        Stage("Training", 0.72, (*backbones, "--reference-steps", 1, "--model", *first)),
        Stage("Predict", 0.87, ("benchmarks/predict.py", "speed", "--alone", "--points", points)),
        Stage("Training, other backbones", 1.0, (*backbones, "--reference-steps", 0, "--model", *others)),
    ]


def start(*words: object) -> psutil.Popen:
    return psutil.Popen([sys.executable, *map(str, words)], cwd=ROOT)


def finish(process: psutil.Popen, deadline: float) -> str:
    """Wait for a process, or end it and its workers at the deadline."""
    try:
        return "failed" if process.wait(max(deadline - time.monotonic(), 0)) else "passed"
    except psutil.TimeoutExpired:
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        return "out of time"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--rehearse", action="store_true")
    options, started = parser.parse_args(), time.monotonic()
    try:
        device = choose_device("cpu" if options.rehearse else "cuda")
    except FractalgenError as error:
        raise SystemExit(f"{error}; --rehearse needs no GPU") from error
    card, where = first_card(), "The CPU" if options.rehearse else torch.cuda.get_device_name(device)
    print(
        f"{where}, driver {card and card.driver}, torch {torch.__version__}, Triton {version('triton')}, "
        f"{local_workers(None)} cores",
        flush=True,
    )
    outcomes = {}
    with tempfile.TemporaryDirectory() as scratch:
        shards = Path(scratch, "shards")
        (tests, *benchmarks), seconds = stages(shards, options.rehearse), 60 * options.minutes
        scenes = 2 if options.rehearse else 64
        building = start("-m", "fractalgen.cli", "build", "--scenes", scenes, "--out", shards)
        outcomes[tests.title] = finish(start(*tests.words), started + tests.due * seconds)
        outcomes["Scenes"] = finish(building, started + benchmarks[0].due * seconds)
        for stage in benchmarks:
            print(f"\n### {stage.title}\n", flush=True)
            outcomes[stage.title] = finish(start(*stage.words), started + stage.due * seconds)
    print("\n| Stage | Result |\n|---|---|", *(f"| {a} | {b} |" for a, b in outcomes.items()), sep="\n")
    print(f"\n{(time.monotonic() - started) / 60:.1f} minutes")
    raise SystemExit(set(outcomes.values()) != {"passed"})


if __name__ == "__main__":
    main()
