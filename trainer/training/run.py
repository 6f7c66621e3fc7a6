"""The folder of a training run: its settings, checkpoint, weights and logs."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from fractalgen.generator.support.claim import claim, difference
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.weights.format import read_tensors, write_tensors

SETTINGS = "run.json"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.jsonl"

_WHOLE_SET = ("scenes", "points", "digest")


@dataclass(frozen=True, kw_only=True, eq=False)
class Checkpoint:
    """All that a run needs to go on after ``step`` steps.

    Attributes:
        best: Its best validation mIoU so far.
        stale: The validations since the last one with a gain.
    """

    step: int
    best: float | None
    stale: int = 0
    model: Mapping[str, Tensor]
    optimiser: Mapping[str, Tensor]
    average: Mapping[str, Tensor]

    @classmethod
    def load(cls, run: Path) -> "Checkpoint | None":
        if not (run / CHECKPOINT).exists():
            return None
        tensors, header = read_tensors(run / CHECKPOINT, "checkpoint")
        parts: dict[str, dict[str, Tensor]] = {"model": {}, "optimiser": {}, "average": {}}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        return cls(step=header["step"], best=header["best"], stale=header.get("stale", 0), **parts)

    def save(self, run: Path) -> None:
        parts = {"model": self.model, "optimiser": self.optimiser, "average": self.average}
        tensors = {
            f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()
        }
        header = {"step": self.step, "best": self.best, "stale": self.stale}
        write_tensors(run / CHECKPOINT, "checkpoint", tensors, header)


def stored_settings(run: Path) -> dict[str, Any] | None:
    """The identity of the run in a folder; None if there is none."""
    try:
        return dict(json.loads((run / SETTINGS).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (TypeError, ValueError) as error:
        raise FractalgenError(f"{run / SETTINGS} is not a run's settings; choose another --out") from error


@contextmanager
def claimed(run: Path, identity: Mapping[str, Any]) -> Iterator[None]:
    """Hold a folder that is new, or that holds the run which ``identity`` describes."""
    text = json.dumps(identity, indent=2)

    def check() -> None:
        before = stored_settings(run) or {}
        if "training_digest" in before.get("data", {}):  # the test split may then change
            before["data"] = {key: value for key, value in before["data"].items() if key not in _WHOLE_SET}
        if differs := difference(before, json.loads(text), shared_only=True):
            raise FractalgenError(
                f"{run} holds a run with {differs}; "
                "give the same options to continue it, or choose another --out"
            )

    with claim(Folder(run), SETTINGS, check):
        Folder(run).write(SETTINGS, text.encode())
        yield


class Log:
    """Metrics as JSON Lines and for TensorBoard. What a killed run logged after its checkpoint is dropped."""

    def __init__(self, run: Path, step: int) -> None:
        self._path = run / METRICS
        lines = self._path.read_text().splitlines(keepends=True) if step and self._path.exists() else []
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
        Folder(run).write(METRICS, "".join(kept).encode())
        self._board = SummaryWriter(str(run / "tensorboard"), purge_step=step + 1 if step else 0)

    def add(self, step: int, **values: float) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        self._board.close()
