"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fractalgen.generator.support.console import progress, say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.stream import Stream
from fractalgen.trainer.objectives.objective import Objective
from fractalgen.trainer.training.config import TrainConfig
from fractalgen.trainer.training.distributed import ProcessGroup
from fractalgen.trainer.training.optimisers import Optimisers
from fractalgen.trainer.training.run import Checkpoint, Log
from fractalgen.trainer.weights.format import WEIGHTS, Weights, load_strictly

CHECKPOINT_SECONDS = 60.0
_LOG_STEPS = 10
LEAST_GAIN = 0.1
"""A validation that raises the best mIoU by less counts towards ``patience``."""
_AUGMENTING = 2
"""Keeps these random streams apart from those that choose the crops."""
_NOTE = "loss {loss:.3f}, accuracy {accuracy:.1f}, {points_per_second:,.0f} points/s"


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    """A run, ready to start or to continue.

    Attributes:
        weights: Describes the model; its tensors are filled in when it is saved.
        validate: Gives the mIoU of some weights, alike on all ranks. Without it, the last are kept.
        tuning: Whether a trained head is kept. The initial weights are then validated too, and BatchNorm
            statistics are frozen, because statistics from a few tiles generalise poorly.
    """

    objective: Objective
    stream: Stream
    config: TrainConfig
    group: ProcessGroup
    out: Path
    weights: Weights
    validate: Callable[[Weights], float] | None = None
    tuning: bool = False
    _average: dict[str, Tensor] = field(default_factory=dict)

    def run(self) -> float | None:
        """Train to the last step, and return the best validation mIoU, if there is validation."""
        config, group = self.config, self.group
        self.objective.to(group.device).train()
        optimisers = Optimisers(self.objective, config, self.objective.dtype)
        first, best, stale = self._resume(optimisers)
        if group.all_reduce(torch.tensor([first, first**2])).tolist() != [
            first * group.size,
            first**2 * group.size,
        ]:
            raise FractalgenError(f"the processes see different checkpoints in {self.out}; share that folder")
        if first >= config.steps or self._converged(stale):
            self._say(f"{self.out} has finished its {first:,} steps")
            return best
        model = DistributedDataParallel(self.objective) if group.size > 1 else self.objective
        batches = self.stream.batches(range(first, config.steps), group.device, config.workers)
        validations = {
            math.ceil(config.steps * (i + 1) / config.validations) for i in range(config.validations)
        }

        with ExitStack() as stack:
            log = stack.enter_context(closing(Log(self.out, first))) if group.is_main else None
            advance = (
                stack.enter_context(progress("training", config.steps, first)) if group.is_main else None
            )
            if self.tuning and not first:
                best = self._validate(0, best, log)
            meter, note, saved = _Meter(), "", time.monotonic()
            for done in range(first + 1, config.steps + 1):
                started = time.perf_counter()
                self._freeze_batch_norm(done)
                sums = self._gradient(model, batches, done - 1)
                sums = torch.cat([group.all_reduce(sums), optimisers.clip()[None]])
                optimisers.step(done - 1)  # before the host waits; a bad step is never saved
                loss, accuracy, points, norm = sums.tolist()
                if not math.isfinite(loss + norm):
                    raise FractalgenError(
                        f"the loss is not finite at step {done:,}; {self.out} keeps the last good "
                        f"checkpoint, and a new run needs a --lr below {config.lr}"
                    )
                self._add_to_average(done)
                meter.add(loss, accuracy, points, time.perf_counter() - started)

                if done % _LOG_STEPS == 0 or done == config.steps:
                    means = meter.recent()
                    note = _NOTE.format(**means)
                    if log:
                        log.add(done, lr=optimisers.learning_rate(done - 1), **means)
                    if done == (first // _LOG_STEPS + 3) * _LOG_STEPS:
                        left = (config.steps - done) * points / means["points_per_second"]
                        self._say(f"expected time: {timedelta(seconds=round(left))} more")
                if done in validations:
                    earlier, best = best, self._validate(done, best, log)
                    gained = best is None or earlier is None or best > earlier + LEAST_GAIN
                    stale = 0 if gained else stale + 1
                due = done in validations or time.monotonic() - saved > CHECKPOINT_SECONDS
                if group.is_main and due:
                    self._save(done, best, stale, optimisers)
                    saved = time.monotonic()
                if advance:
                    advance(note=note)
                if self._converged(stale):
                    self._say(f"converged: no gain in the last {stale} validations")
                    break
        self._say(f"trained at {meter.speed:,.0f} input points a second, loading included")
        self._say(f"wrote {self.out / WEIGHTS}" + ("" if best is None else f", with {best:.2f} mIoU on val"))
        return best

    def _converged(self, stale: int) -> bool:
        return 0 < self.config.patience <= stale

    def _add_to_average(self, step: int) -> None:
        count: float = step - round((1 - self.config.average) * self.config.steps)
        if self.config.smoothing:
            count = min(step, 1 / (1 - self.config.smoothing))
        if count > 0:
            for name, tensor in self.objective.state_dict().items():
                if count > 1 and tensor.is_floating_point():
                    self._average[name].lerp_(tensor, 1 / count)
                else:
                    self._average[name] = tensor.clone()

    def _freeze_batch_norm(self, step: int) -> None:
        late = step > (1 - self.objective.backbone.frozen_share) * self.config.steps
        if late or self.tuning:
            for module in self.objective.modules():
                if isinstance(module, nn.BatchNorm1d):
                    module.eval()

    def _gradient(self, model: nn.Module, batches: Iterator[Batch], step: int) -> Tensor:
        """Accumulate a step's gradient. Returns this rank's share of the loss, accuracy and points."""
        sums = torch.zeros(3, device=self.group.device)
        for part in range(self.stream.micro_batches):
            batch = next(batches)
            first = self.stream.places(part)[0]  # whichever rank holds these crops draws the same numbers
            rng = np.random.default_rng([self.config.seed, step, 0, first, _AUGMENTING])
            _seed_dropout(int(rng.integers(2**63)), self.group.device)
            share = len(batch.sizes) / self.config.batch
            with _explaining_out_of_memory(self.stream), ExitStack() as stack:
                if isinstance(model, DistributedDataParallel) and part + 1 < self.stream.micro_batches:
                    stack.enter_context(model.no_sync())
                loss, accuracy = model(batch, rng)
                (loss * (share * self.group.size)).backward()
            sums[:2] += torch.stack([loss.detach(), accuracy]) * share
            sums[2] += sum(batch.sizes)
        return sums

    def _resume(self, optimisers: Optimisers) -> tuple[int, float | None, int]:
        checkpoint = Checkpoint.load(self.out)
        if checkpoint is None:
            return 0, None, 0
        load_strictly(self.objective, checkpoint.model, f"the run in {self.out}")
        optimisers.restore(checkpoint.optimiser)
        self._average.update({name: t.to(self.group.device) for name, t in checkpoint.average.items()})
        if checkpoint.step < self.config.steps and not self._converged(checkpoint.stale):
            self._say(f"continuing from step {checkpoint.step:,}")
        return checkpoint.step, checkpoint.best, checkpoint.stale

    def _snapshot(self, step: int, **facts: float) -> Weights:
        provenance = {**self.weights.provenance, "step": step, **facts}
        return replace(
            self.weights, tensors=self._average or self.objective.state_dict(), provenance=provenance
        )

    def _validate(self, step: int, best: float | None, log: Log | None) -> float | None:
        """Keep the weights if they are the best so far, and return the best score."""
        if self.validate is None:
            return None
        if self.group.size > 1:  # each rank has its own BatchNorm statistics, and the first's are kept
            for buffer in self.objective.buffers():
                torch.distributed.broadcast(buffer, 0)
        miou = self.validate(self._snapshot(step))
        self._say(f"step {step:,}: {miou:.2f} mIoU on val")
        if log:
            log.add(step, val_miou=miou)
        if best is not None and miou <= best:
            return best
        if self.group.is_main:
            self._snapshot(step, val_miou=miou).save(self.out / WEIGHTS)
        return miou

    def _save(self, step: int, best: float | None, stale: int, optimisers: Optimisers) -> None:
        if self.validate is None:
            self._snapshot(step).save(self.out / WEIGHTS)
        Checkpoint(
            step=step,
            best=best,
            stale=stale,
            model=self.objective.state_dict(),
            optimiser=optimisers.state(),
            average=self._average,
        ).save(self.out)

    def _say(self, notice: str) -> None:
        if self.group.is_main:
            say(notice)


def _seed_dropout(seed: int, device: torch.device) -> None:
    """``torch.manual_seed`` would also seed the GPUs that this run does not use."""
    (torch.cuda.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed)(seed)


@contextmanager
def _explaining_out_of_memory(stream: Stream) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FractalgenError(
            f"the GPU has too little memory for {stream.micro_batch} crops at once; "
            "set a lower micro_batch in a --config file, and the run continues"
        ) from error


class _Meter:
    """Means over the steps since it was last read, and the speed of the whole run."""

    def __init__(self) -> None:
        self._recent: list[tuple[float, ...]] = []
        self._points = self._seconds = 0.0

    def add(self, loss: float, accuracy: float, points: float, seconds: float) -> None:
        self._recent.append((loss, accuracy, points, seconds))
        self._points, self._seconds = self._points + points, self._seconds + seconds

    def recent(self) -> dict[str, float]:
        loss, accuracy, points, seconds = np.mean(self._recent, 0).tolist()
        self._recent.clear()
        return {"loss": loss, "accuracy": 100 * accuracy, "points_per_second": points / seconds}

    @property
    def speed(self) -> float:
        return self._points / self._seconds
