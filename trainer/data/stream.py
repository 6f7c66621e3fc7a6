"""The batches of a run, as a pure function of the seed, the step and the rank."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.utils.data import DataLoader, Dataset

from fractalgen.generator.support.cluster import spawning_quietly
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.crops import Crops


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

    def batches(self, steps: range, device: torch.device, workers: int) -> Iterator[Batch]:
        """The micro-batches of these steps, on the device, prefetched by ``workers`` processes."""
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
