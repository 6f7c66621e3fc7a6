"""Every launch that the backbones make is compiled for an H100, which needs no GPU."""

import importlib
import pkgutil
import re
import subprocess
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from fractalgen.trainer.models import BACKBONES

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402

from fractalgen.trainer.ops import cuda  # noqa: E402
from fractalgen.trainer.ops.cuda.launch import Kernel  # noqa: E402

H100 = SimpleNamespace(
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
    get_current_device=lambda: "h100",
    get_current_stream=lambda _: None,
)


@pytest.fixture(scope="module")
def compile_launches(training_step, dry_run):
    """Gives the binary of each launch in a training step. Triton specialises it as it would on a GPU."""

    def run(*arguments, **options):
        binaries, launch = [], triton.JITFunction.run

        def compile_only(kernel, *arguments, **options):
            binaries.append(launch(kernel, *arguments, **options | {"warmup": True}))

        with mock.patch.object(triton.runtime.driver, "_active", H100), dry_run(compile_only):
            training_step(*arguments, **options)
        return {binary.hash: binary for binary in binaries}

    return run


@pytest.fixture(scope="module")
def binaries(compile_launches):
    compiled = {}
    for name in BACKBONES:
        for dtype in (torch.float32, torch.bfloat16):
            compiled |= compile_launches(name, (300, 333), dtype=dtype)
    return list(compiled.values())


def test_no_kernel_is_left_out(binaries):
    modules = [
        importlib.import_module(f"{cuda.__name__}.{m.name}") for m in pkgutil.iter_modules(cuda.__path__)
    ]
    written = {
        item.jitted for module in modules for item in vars(module).values() if isinstance(item, Kernel)
    }
    assert {binary.src.fn for binary in binaries} == written


def test_no_kernel_spills_registers_or_needs_much_shared_memory(binaries, tmp_path):
    for binary in binaries:
        (tmp_path / "cubin").write_bytes(binary.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", tmp_path / "cubin"]
        usage = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        assert re.search(r"STACK:0 .*LOCAL:0 ", usage), (binary.name, binary.src.constants, usage)
        assert binary.metadata.shared <= 48 * 1024, (binary.name, binary.src.constants)


def test_bfloat16_is_aggregated_on_tensor_cores_and_float32_is_never_cut_to_tf32(binaries):
    assert not any(".tf32" in binary.asm["ptx"] for binary in binaries)
    halves = [b for b in binaries if b.name == "_aggregate" and b.src.signature["values"] == "*bf16"]
    assert halves
    assert all("mma.sync" in binary.asm["ptx"] for binary in halves)


def test_other_point_counts_compile_nothing_new(compile_launches, binaries):
    known = {binary.hash for binary in binaries}
    for sizes in ((256, 256, 256, 256), (401,)):
        assert compile_launches("kpconv", sizes, dtype=torch.bfloat16).keys() <= known
