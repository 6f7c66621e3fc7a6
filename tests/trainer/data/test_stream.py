import pickle
import shutil
from types import SimpleNamespace

import pytest
import torch

from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.data import stream as module
from fractalgen.trainer.data.crops import Crops
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.data.stream import Stream


@pytest.fixture
def stream(survey_shards):
    shards = Shards(survey_shards)
    crops = Crops(
        shards=shards,
        scenes=range(len(shards)),
        classes=shards.manifest.classes,
        spec=ModelSpec(points=1000),
        columns=("return_number", "number_of_returns"),
        heights=True,
        seed=0,
        balance=0.5,
    )
    return Stream(crops=crops, batch=2, micro_batch=2)


@pytest.mark.parametrize(
    ("cores", "ranks", "room", "workers"),
    [(64, 1, 1000, 12), (16, 4, 1000, 3), (1, 1, 1000, 1), (64, 1, 8, 2), (64, 2, 8, 1), (64, 1, 2, 0)],
)
def test_a_gpus_workers_fit_its_share_of_the_cores_and_of_shared_memory(
    stream, monkeypatch, caplog, tmp_path, cores, ranks, room, workers
):
    """``room`` is in batches."""
    batch, started = stream[0], []
    size = sum(tensor.nbytes for tensor in (batch.points.xyz, batch.labels, *batch.columns.values()))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    monkeypatch.setattr(module, "local_workers", lambda _: cores)
    monkeypatch.setattr(module, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=room * size))
    monkeypatch.setattr(module, "DataLoader", lambda *_, num_workers, **__: started.append(num_workers) or [])
    list(stream.batches(range(1), torch.device("cuda")))
    assert started == [workers]
    assert ("--shm-size" in caplog.text) == (room < 1000)


def test_a_stream_fits_in_a_pipe_so_that_workers_start_together(stream):
    assert stream.crops.class_counts.any()
    assert len(pickle.dumps(stream)) < 2**16
