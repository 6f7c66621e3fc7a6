"""Choosing a device, on made-up GPUs."""

import subprocess
from contextlib import nullcontext
from unittest import mock

import pytest
import torch

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.models import device, gpu_support
from fractalgen.trainer.models.device import check_training, choose_device


@pytest.fixture
def machine(monkeypatch):
    """Sets what the driver lists, the CUDA of this torch, and the capability of a GPU that it sees."""

    def make(driver="580.65.06", cuda="13.0", sees=None, visible=None):
        listed = subprocess.CompletedProcess([], 0, f"NVIDIA X1, {driver}\nNVIDIA X1, {driver}\n")
        run = mock.Mock(return_value=listed, side_effect=None if driver else FileNotFoundError)
        monkeypatch.setattr(gpu_support.subprocess, "run", run)
        monkeypatch.setattr(gpu_support, "first_card", gpu_support.first_card.__wrapped__)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(device, "backend", mock.Mock())
        monkeypatch.setattr(device, "computing_on", nullcontext)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        for name, value in {
            "is_available": bool(sees),
            "is_bf16_supported": True,
            "device_count": int(bool(sees)),
            "get_device_name": "NVIDIA X1",
            "get_device_capability": sees,
            "get_arch_list": ["sm_75", "sm_80", "sm_90", "sm_100"],
        }.items():
            monkeypatch.setattr(torch.cuda, name, mock.Mock(return_value=value))

    return make


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"cuda": None}, "is a CPU build and cannot use the NVIDIA X1; install a CUDA build"),
        ({"driver": "550.54.15"}, "needs driver 580, and the NVIDIA X1 has 550.54.15; update"),
        ({"visible": "7"}, "CUDA_VISIBLE_DEVICES='7'; correct"),
        ({"driver": "550.54.15", "cuda": "12.6"}, "CUDA does not start on the NVIDIA X1"),
        ({"sees": (7, 0)}, "capability 7.0, and Triton needs 8.0"),
        ({"sees": (12, 0)}, "capability 12.0, which torch .* has no code for; install"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_named_with_the_remedy(machine, caplog, facts, message):
    machine(**facts)
    assert (choose_device("cpu").type, caplog.text) == ("cpu", "")
    with pytest.raises(FractalgenError, match=f"{message}.*--device cpu$") as refusal:
        choose_device("cuda")
    assert choose_device(None).type == "cpu"
    assert caplog.messages == ["working on the CPU, because " + str(refusal.value).partition(". To work")[0]]


@pytest.mark.parametrize(
    ("facts", "chosen"),
    [
        ({"driver": None}, "cpu"),
        ({"visible": ""}, "cpu"),
        ({"sees": (8, 6)}, "cuda"),
        ({"sees": (9, 0)}, "cuda"),
    ],
)
def test_the_usual_machines_need_no_warning(machine, caplog, facts, chosen):
    machine(**facts)
    assert (choose_device(None).type, caplog.text) == (chosen, "")
    with pytest.raises(FractalgenError, match="no device 'tpu' here; choose from cpu"):
        choose_device("tpu")


def test_faulty_kernels_send_classification_to_the_cpu_and_stop_training(machine, monkeypatch, caplog):
    machine(sees=(9, 0))
    monkeypatch.setattr(device, "faulty_kernels", mock.Mock(return_value="it fails its check"))
    assert choose_device(None, ModelSpec()).type == "cpu"
    assert caplog.messages == ["working on the CPU, because it fails its check"]
    with pytest.raises(FractalgenError, match="fails its check"):
        choose_device("cuda:0", ModelSpec())
    with pytest.raises(FractalgenError, match="fails its check"):
        check_training(ModelSpec(), torch.device("cuda"), torch.bfloat16)
    check_training(ModelSpec(), torch.device("cpu"), torch.bfloat16)
