"""What the numba kernels share: views of tensors, and their threads."""

import numba
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fractalgen.trainer.ops.cpu.lanes import WIDTH

CHUNK = 256
"""Rows that a thread takes at a time."""

serial = numba.njit(cache=True, nogil=True, error_model="numpy")
threaded = numba.njit(cache=True, nogil=True, error_model="numpy", parallel=True)
inlined = numba.njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]
"""For a helper of an inner loop. It cannot allocate, and in return counts no references to its arrays."""


def follow_torch_threads() -> None:
    """Give this thread's kernels as many threads as torch has.

    Starting numba's pool resets the OpenMP setting that the two share, so torch's is put back.
    """
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(threads)


def view(tensor: Tensor) -> NDArray:
    """A contiguous tensor's memory, with bfloat16 as uint16."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def in_lanes(values: Tensor) -> Tensor:
    """(n, c) values, contiguous, with zeros that fill each row to whole lanes."""
    spare = -values.shape[1] % WIDTH
    return (functional.pad(values, (0, spare)) if spare else values).contiguous()


follow_torch_threads()
