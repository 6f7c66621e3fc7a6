"""Choosing the device and the number type to compute in."""

import ctypes
import platform
from typing import Literal

import psutil
import torch

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.ops.kernels import backend

Precision = Literal["auto", "bf16", "fp32"]

_TRAINING_BYTES_A_POINT = {"kpconv-lite": 8_000, "point-transformer": 12_000, "pointnet2": 12_000}
_MOST_BYTES_A_POINT = 32_000
"""About twice what a pass keeps in bfloat16, so that float32 fits too."""
_CPU_PASS_POINTS = 160_000
"""A larger pass is no faster on a CPU."""
_GLIBC_TRIM_THRESHOLD, _GLIBC_MMAP_THRESHOLD = -1, -3


def choose_device(name: str | None) -> torch.device:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    known = [
        "cpu",
        *["cuda"] * torch.cuda.is_available(),
        *(f"cuda:{i}" for i in range(torch.cuda.device_count())),
    ]
    if name not in known:
        raise FractalgenError(f"there is no device {name!r} here; choose from {', '.join(known)}")
    if name == "cpu":
        _keep_freed_memory()
        return torch.device(name)
    backend("cuda")  # a missing Triton is met before any work
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False  # gradients sum over many rows
    if name != "cuda":
        torch.cuda.set_device(name)
    return torch.device(name)


def choose_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is many times slower than float32."""
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    elif precision == "auto":
        precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def crops_that_fit(spec: ModelSpec, device: torch.device) -> int:
    """How many full crops one training pass may take, in half of the device's memory."""
    total = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
    points = total // 2 // _TRAINING_BYTES_A_POINT.get(spec.name, _MOST_BYTES_A_POINT)
    return max((points if device.type == "cuda" else min(points, _CPU_PASS_POINTS)) // spec.points, 1)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back at every step, and faulting them in again costs a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        allocator = ctypes.CDLL(None)
        allocator.mallopt(_GLIBC_MMAP_THRESHOLD, 2**28)
        allocator.mallopt(_GLIBC_TRIM_THRESHOLD, 2**29)
