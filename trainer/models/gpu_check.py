"""Checking a model's kernels against the CPU, on their first use with a GPU, driver and libraries."""

import hashlib
import os
import threading
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fractalgen.generator.io.scene import COLUMNS
from fractalgen.generator.support.console import say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer import ops
from fractalgen.trainer.data.batch import GRID_HEIGHTS, Batch, Crop
from fractalgen.trainer.data.min_height_grid import FIELDS
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features.inputs import Inputs
from fractalgen.trainer.models import backbone
from fractalgen.trainer.models.gpu_support import first_card
from fractalgen.trainer.ops import reference

SWITCH = "FRACTALGEN_GPU_CHECK"

_CROPS = (700, 300, 450, 550)
"""The points of each crop in the check."""
_WIDTH_CELLS = 48
_TOLERANCES = {"outputs": 0.03, "gradients": 0.3}
"""The greatest relative errors. Those of sound kernels are a quarter of these at most."""
_PASSED = "fractalgen-check-passed"
_lock = threading.Lock()


def faulty_kernels(
    spec: ModelSpec, device: torch.device, dtype: torch.dtype, *, training: bool
) -> str | None:
    """What is wrong with this model's kernels on the GPU. A pass is remembered in Triton's cache.

    Args:
        training: Whether the backward pass is checked too.
    """
    if os.environ.get(SWITCH) == "0":
        return None
    name = torch.cuda.get_device_name(device)
    facts = (name, first_card(), _libraries(), spec.name, spec.features, dtype, training)
    key = hashlib.sha256(repr(facts).encode()).hexdigest()
    with _lock:
        record = import_module("triton.runtime.cache").get_cache_manager(key)
        if record.get_file(_PASSED):
            return None
        say(f"compiling the kernels of {spec.name} for the {name}, and checking them; later runs skip this")
        if found := disagreement(spec, device, dtype, training=training):
            return (
                f"{spec.name} fails its check on the {name} with torch {torch.__version__}: {found}; try "
                f"another version of torch, or set {SWITCH}=0 to use it all the same"
            )
        record.put(repr(facts), _PASSED, binary=False)
    return None


def disagreement(spec: ModelSpec, device: torch.device, dtype: torch.dtype, *, training: bool) -> str | None:
    """How a model on the device departs from the plain operations on the CPU, in float32 and in ``dtype``.

    BatchNorm uses the batch's statistics in float32, since the deep layers count for little without them. In
    bfloat16 they would magnify rounding until it hid a fault, so there it uses the running ones.
    """
    run = partial(_results, spec, _small_batch(spec), training=training)
    for kind in dict.fromkeys((torch.float32, dtype)):
        batch_statistics = kind == torch.float32
        with reference.injected():
            expected = run(torch.device("cpu"), torch.float32, batch_statistics)
        try:
            found = run(device, kind, batch_statistics)
        except torch.OutOfMemoryError as error:
            raise FractalgenError(f"{device} has no free memory; choose another --device") from error
        except Exception as error:  # Triton's compiler, ptxas and the driver each raise types of their own
            return f"{type(error).__name__} ({' '.join(str(error).split())[-200:]})"
        for name, right in expected.items():
            if not (off := float((found[name] - right).norm() / right.norm())) <= _TOLERANCES[name]:
                return f"its {name} in {str(kind).removeprefix('torch.')} differ from the CPU's by {off:.0%}"
    return None


def _results(
    spec: ModelSpec,
    batch: Batch,
    device: torch.device,
    dtype: torch.dtype,
    batch_statistics: bool,
    training: bool,
) -> dict[str, Tensor]:
    """The outputs of seeded weights, and in training their gradients."""
    with torch.random.fork_rng([]), torch.inference_mode(False):
        torch.default_generator.manual_seed(0)
        model = backbone(spec).to(device)
        for module in model.modules():
            module.training = batch_statistics and isinstance(module, nn.BatchNorm1d)
        with torch.set_grad_enabled(training):
            features, penalty = model(Inputs(batch.to(device), spec, dtype))
            results = {"outputs": features.detach().float().cpu()}
            if training:
                wanted = torch.randn(features.shape[1]).to(device)
                ((features.float() - wanted).square().mean() + penalty).backward()
                gradients = [
                    tensor.grad.flatten() for tensor in model.parameters() if tensor.grad is not None
                ]
                results["gradients"] = torch.cat(gradients).cpu()
    return results


def _small_batch(spec: ModelSpec) -> Batch:
    """Rough slopes, with every column that a feature can read."""
    random, width, crops = np.random.default_rng(0), _WIDTH_CELLS * spec.cell, []
    for size in _CROPS:
        xyz = random.uniform(0, 1, (size, 3)) * (width, width, width / 24)
        xyz[:, 2] += xyz[:, 0] * random.uniform(0, 0.5)
        columns = {name: random.integers(1, 4, size).astype(np.float32) for name in COLUMNS}
        columns[GRID_HEIGHTS] = random.uniform(0, 4 * spec.cell, (size, FIELDS)).astype(np.float32)
        crops.append(Crop(xyz.astype(np.float32), columns, np.zeros(size, np.int32), size / width**2))
    return Batch.of(crops)


def _libraries() -> tuple[str, ...]:
    """The versions of torch and Triton, and a hash of the kernels' source."""
    source = b"".join(path.read_bytes() for path in sorted(Path(ops.__file__).parent.glob("cuda/*.py")))
    return torch.__version__, import_module("triton").__version__, hashlib.sha256(source).hexdigest()
