"""The processes that ``torchrun`` starts; without it, a group of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

from fractalgen.trainer.models.device import choose_device, computing_on

_TIMEOUT = timedelta(hours=2)
"""The other ranks wait while the first converts a data set."""


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Only the main process writes files and notices."""
        return self.rank == 0

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum over all ranks."""
        if self.size > 1:
            tensor = tensor.to(self.device)
            distributed.all_reduce(tensor)
        return tensor


@contextmanager
def single_process(device: str | None) -> Iterator[ProcessGroup]:
    """A group of one. On leaving, torch's random state and settings are as they were."""
    chosen = choose_device(device)
    gpus = [chosen] if chosen.type == "cuda" else []
    with computing_on(chosen), torch.random.fork_rng(gpus):
        yield ProcessGroup(chosen)


@contextmanager
def process_group(device: str | None) -> Iterator[ProcessGroup]:
    """All the processes that ``torchrun`` started, or else ``single_process``."""
    several = int(os.environ.get("WORLD_SIZE", 1)) > 1
    on_gpus = several and device != "cpu" and torch.cuda.is_available()
    with single_process(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else device) as alone:
        if not several:
            yield alone
            return
        distributed.init_process_group("nccl" if on_gpus else "gloo", timeout=_TIMEOUT)
        try:
            yield ProcessGroup(alone.device, distributed.get_rank(), distributed.get_world_size())
        except BaseException:
            if not on_gpus:  # NCCL would wait here for the other ranks, which torchrun stops once this exits
                distributed.destroy_process_group()
            raise
        distributed.destroy_process_group()
