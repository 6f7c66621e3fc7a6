"""Which device's kernels serve a tensor."""

import importlib
from functools import cache
from subprocess import CalledProcessError
from types import ModuleType

from torch import Tensor

from fractalgen.generator.support.errors import FractalgenError

CHANNEL_MULTIPLE = 16
"""The fused kernels work on rows of whole multiples of this many channels."""


def kernels(tensor: Tensor) -> ModuleType:
    return backend(tensor.device.type)


@cache
def backend(device_type: str) -> ModuleType:
    if device_type == "cuda":
        _start_triton()
    return importlib.import_module(f"fractalgen.trainer.ops.{device_type}")


def _start_triton() -> None:
    """Triton builds its link to the driver with a C compiler, the first time it is used."""
    try:
        runtime = importlib.import_module("triton.runtime")
    except ImportError as error:
        raise FractalgenError(
            "CUDA needs Triton, which does not import: run `pip install triton` "
            "(`triton-windows` on Windows), or use --device cpu"
        ) from error
    try:
        runtime.driver.active.get_current_target()
    except (RuntimeError, OSError, AssertionError, ImportError, CalledProcessError) as error:
        cause = "the C compiler failed" if isinstance(error, CalledProcessError) else str(error)
        raise FractalgenError(
            f"Triton cannot start on CUDA ({' '.join(cause.split())}): it needs the NVIDIA driver, a C "
            "compiler and Python's headers (`apt install gcc python3-dev`); install them, or use --device cpu"
        ) from error
