"""The batches of a run, as a pure function of the seed, the step and the rank."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch.utils.data import DataLoader, Dataset

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.crops import Crops


@dataclass(frozen=True, kw_only=True, eq=False)
class Stream(Dataset):
    """Each step takes the next ``batch`` crops, deals them to the ranks, and cuts a rank's into passes."""

    crops: Crops
    batch: int
    micro_batch: int
    rank: int = 0
    ranks: int = 1

    @property
    def passes(self) -> int:
        """Forward and backward passes of this rank in a step."""
        return -(-len(range(self.rank, self.batch, self.ranks)) // self.micro_batch)

    def __getitem__(self, item: int) -> Batch | FractalgenError:
        """An error is returned, since the loader would raise it again with a traceback in its message."""
        step, part = divmod(item, self.passes)
        numbers = range(step * self.batch, (step + 1) * self.batch)[self.rank :: self.ranks][
            part :: self.passes
        ]
        try:
            return Batch.of([self.crops[number] for number in numbers])
        except FractalgenError as error:
            return error

    def batches(self, steps: range, device: torch.device, workers: int) -> Iterator[Batch]:
        """``passes`` batches for each step, on the device, read ahead by so many processes."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=range(steps.start * self.passes, steps.stop * self.passes),
            num_workers=workers,
            multiprocessing_context="spawn" if workers else None,
            pin_memory=device.type == "cuda",
        )
        for batch in loader:
            if isinstance(batch, FractalgenError):
                raise batch
            yield batch.to(device)
