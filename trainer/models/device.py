"""Choosing the device and the number type to compute in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import psutil
import torch

from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.models import backbone_class
from fractalgen.trainer.models.gpu_check import faulty_kernels
from fractalgen.trainer.models.gpu_support import hidden_on_purpose, unseen_gpu, unsupported_gpu
from fractalgen.trainer.ops.kernels import backend

Precision = Literal["auto", "bf16", "fp32"]

_CPU_MICRO_BATCH_POINTS = 160_000
"""A larger micro-batch is no faster on a CPU."""
_OR_THE_CPU = ". To work on the CPU, give --device cpu"


def choose_device(name: str | None, classifier: ModelSpec | None = None) -> torch.device:
    """The named device, or by default a GPU if there is one that works.

    A GPU that cannot be used is an error if it was named, and otherwise a warning, and the CPU does the work.

    Args:
        classifier: A model that will classify there, whose kernels are checked first.
    """
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    known = ["cpu", *["cuda"] * bool(gpus), *gpus]
    if name == "cpu" or (not name and not gpus and hidden_on_purpose()):
        return torch.device("cpu")
    problem = unseen_gpu() if not name or name.startswith("cuda") else None
    if name and name not in known and not problem:
        raise FractalgenError(f"there is no device {name!r} here; choose from {', '.join(known)}")
    device = torch.device((name or "cuda") if gpus else "cpu")
    if gpus and not (problem := unsupported_gpu(device)):
        backend("cuda")  # a missing Triton is reported before any work
        if classifier:
            with computing_on(device):
                problem = faulty_kernels(classifier, device, choose_dtype(device), training=False)
    if problem and name:
        raise FractalgenError(problem + _OR_THE_CPU)
    if problem:
        warn(f"working on the CPU, because {problem}")
    return torch.device("cpu") if problem else device


def check_training(spec: ModelSpec, device: torch.device, dtype: torch.dtype) -> None:
    """Stop if the model's kernels are faulty on this GPU, since a run sized for it is too long for a CPU."""
    if device.type == "cuda" and (problem := faulty_kernels(spec, device, dtype, training=True)):
        raise FractalgenError(problem + _OR_THE_CPU)


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """Make a GPU the current one, where Triton launches, and sum bfloat16 products in float32 on it."""
    if device.type != "cuda":
        yield
        return
    matmul = torch.backends.cuda.matmul
    before = matmul.allow_bf16_reduced_precision_reduction
    matmul.allow_bf16_reduced_precision_reduction = False
    try:
        with torch.cuda.device(device):
            yield
    finally:
        matmul.allow_bf16_reduced_precision_reduction = before


def choose_dtype(device: torch.device, precision: Precision = "auto") -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is many times slower than float32."""
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    elif precision == "auto":
        precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def crops_that_fit(spec: ModelSpec, device: torch.device) -> int:
    """How many full crops a micro-batch may hold, in half of the device's memory."""
    total = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
    points = total // 2 // backbone_class(spec.name).training_bytes
    return max((points if device.type == "cuda" else min(points, _CPU_MICRO_BATCH_POINTS)) // spec.points, 1)
