"""The batches of a run, as a pure function of the seed, the step and the rank."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

from fractalgen.generator.support.cluster import local_workers, spawning_quietly
from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.crops import Crops
from fractalgen.trainer.data.min_height_grid import FIELDS

_WORKERS_A_GPU = 12
_SHARED_MEMORY = Path("/dev/shm")
"""Where a loader's workers put their batches on Linux. One that finds it full dies of a bus error."""
_BATCHES_A_WORKER = 3
"""Two that it has prefetched, and one in use."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Stream(Dataset):
    """Each step takes the next ``batch`` crops, and splits them among the ranks and their micro-batches."""

    crops: Crops
    batch: int
    micro_batch: int
    rank: int = 0
    ranks: int = 1

    @property
    def micro_batches(self) -> int:
        """The number of micro-batches that this rank runs in a step."""
        return -(-len(range(self.rank, self.batch, self.ranks)) // self.micro_batch)

    def places(self, micro_batch: int) -> range:
        """Which of a step's crops one of this rank's micro-batches holds."""
        return range(self.rank + micro_batch * self.ranks, self.batch, self.ranks * self.micro_batches)

    def __getitem__(self, item: int) -> Batch | FractalgenError:
        """An error is returned, since the loader would raise it again with a traceback in its message."""
        step, part = divmod(item, self.micro_batches)
        numbers = [step * self.batch + place for place in self.places(part)]
        try:
            return Batch.of([self.crops[number] for number in numbers])
        except FractalgenError as error:
            return error

    def batches(self, steps: range, device: torch.device, workers: int | None = None) -> Iterator[Batch]:
        """The micro-batches of these steps, on the device, prefetched by ``workers`` processes.

        By default a CPU has none, and a GPU has as many as its share of the cores allows.
        """
        if workers is None:
            spare = local_workers(None) // _local_ranks() - 1
            workers = min(max(spare, 1), _WORKERS_A_GPU) if device.type == "cuda" else 0
        workers = self._within_shared_memory(workers)
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=range(steps.start * self.micro_batches, steps.stop * self.micro_batches),
            num_workers=workers,
            multiprocessing_context="spawn" if workers else None,
            pin_memory=device.type == "cuda",
        )
        with spawning_quietly():
            batches = iter(loader)
        for batch in batches:
            if isinstance(batch, FractalgenError):
                raise batch
            yield batch.to(device)

    def _within_shared_memory(self, workers: int) -> int:
        """As many of the workers as have room for their batches. Docker gives a container only 64 MB."""
        if not workers or not _SHARED_MEMORY.is_dir():
            return workers
        crops = self.crops
        numbers = 4 + len(crops.columns) + FIELDS * crops.heights  # with x, y, z and the label
        batch_bytes = 4 * numbers * crops.spec.points * len(self.places(0))
        needed, free = (
            _BATCHES_A_WORKER * batch_bytes * _local_ranks(),
            shutil.disk_usage(_SHARED_MEMORY).free,
        )
        if free < workers * needed and self.rank == 0:
            warn(
                f"loading with {free // needed} of {workers} workers, which can be slow: they need "
                f"{workers * needed / 1e6:,.0f} MB in {_SHARED_MEMORY}, and it has {free / 1e6:,.0f}; "
                "give Docker a larger --shm-size"
            )
        return min(workers, free // needed)


def _local_ranks() -> int:
    """The training processes that share this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))
