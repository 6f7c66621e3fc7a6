"""The processes that ``torchrun`` starts; without it, a group of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

from fractalgen.trainer.models.device import choose_device, computing_on

_PATIENCE = timedelta(hours=2)
"""The others wait while the first converts a data set."""


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """The leader alone writes files and notices."""
        return self.rank == 0

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum over all ranks."""
        if self.size > 1:
            tensor = tensor.to(self.device)
            distributed.all_reduce(tensor)
        return tensor


@contextmanager
def joined(device: str | None) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        with computing_on(chosen := choose_device(device)):
            yield ProcessGroup(chosen)
        return
    on_gpus = device != "cpu" and torch.cuda.is_available()
    chosen = choose_device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else device)
    with computing_on(chosen):
        distributed.init_process_group("nccl" if on_gpus else "gloo", timeout=_PATIENCE)
        try:
            yield ProcessGroup(chosen, distributed.get_rank(), distributed.get_world_size())
        except BaseException:
            if not on_gpus:  # NCCL would wait here for the other ranks, which torchrun stops once this exits
                distributed.destroy_process_group()
            raise
        distributed.destroy_process_group()
