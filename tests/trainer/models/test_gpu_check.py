"""The first-use check. Without a GPU, the CPU's fast kernels stand in for those that it checks."""

from functools import partial
from unittest import mock

import pytest
import torch

from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.models import BACKBONES, backbone_class, gpu_check
from fractalgen.trainer.models.gpu_check import disagreement, faulty_kernels
from fractalgen.trainer.models.gpu_support import Card
from fractalgen.trainer.ops import cpu

CPU, LITE = torch.device("cpu"), ModelSpec(name="kpconv-lite")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", BACKBONES)
def test_sound_kernels_pass_and_no_random_number_is_used_up(name, device):
    spec, state = (
        ModelSpec(name=name, **backbone_class(name).defaults["indoor"]._asdict()),
        torch.get_rng_state(),
    )
    assert disagreement(spec, torch.device(device), torch.bfloat16, training=True) is None
    assert torch.equal(torch.get_rng_state(), state)


def test_a_wrong_kernel_is_found_in_the_pass_and_the_type_that_it_spoils():
    check, add, combine = partial(disagreement, LITE, CPU, torch.bfloat16), cpu.add, cpu.combine
    with mock.patch.object(cpu, "add", lambda values, lists: add(values, lists).roll(1, 0)):
        assert "outputs in float32 differ" in check(training=False)
    with mock.patch.object(cpu, "combine", lambda a, *rest: combine(a, *rest) * (a.dtype == torch.float32)):
        assert check(training=False) is None
        assert "gradients in bfloat16 differ" in check(training=True)
    with mock.patch.object(cpu, "search", side_effect=RuntimeError("ptxas\n  failed")):
        assert check(training=False) == "RuntimeError (ptxas failed)"


def test_only_a_pass_is_remembered_and_only_for_that_driver(monkeypatch, tmp_path):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "X1")
    monkeypatch.setattr(gpu_check, "first_card", lambda: Card("X1", "580.1"))
    monkeypatch.setattr(gpu_check, "disagreement", mock.Mock(side_effect=["it differs", None, "it differs"]))
    check = partial(faulty_kernels, LITE, CPU, torch.bfloat16, training=False)
    assert "fails its check on the X1" in check()
    assert [check(), check()] == [None, None]
    monkeypatch.setattr(gpu_check, "first_card", lambda: Card("X1", "590.1"))
    assert "it differs" in check()
    monkeypatch.setenv("FRACTALGEN_GPU_CHECK", "0")
    assert check() is None
