from contextlib import nullcontext
from unittest import mock

import pytest
import torch

from fractalgen.trainer.training import distributed as module
from fractalgen.trainer.training.distributed import ProcessGroup, process_group


@pytest.mark.parametrize(("gpus", "waits"), [(True, False), (False, True)])
def test_after_an_error_a_rank_does_not_wait_for_the_others_under_nccl(monkeypatch, gpus, waits):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus)
    monkeypatch.setattr(module, "single_process", lambda _: nullcontext(ProcessGroup(torch.device("cpu"))))
    monkeypatch.setattr(module, "distributed", backend := mock.Mock())
    with pytest.raises(KeyError), process_group(None):
        raise KeyError
    assert backend.destroy_process_group.called == waits
