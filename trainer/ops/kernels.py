"""Which device's kernels serve a tensor."""

import importlib
from types import ModuleType

from torch import Tensor

CHANNEL_MULTIPLE = 16
"""The fused kernels work on rows of whole multiples of this many channels."""


def kernels(tensor: Tensor) -> ModuleType:
    return importlib.import_module(f"fractalgen.trainer.ops.{tensor.device.type}")
