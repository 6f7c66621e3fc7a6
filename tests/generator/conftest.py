import laspy
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FRACTALGEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def tile(data):
    """Writes a LAS tile of random points under ``data``. A dimension is a value or a function of xyz."""

    def write(
        name, codes=(2, 6), points=600, size=(50, 50, 10), corner=(500_000, 5_000_000, 0), **dimensions
    ):
        rng = np.random.default_rng(list(name.encode()))
        xyz = (rng.random((points, 3)) * size).round(2)
        las = laspy.create(point_format=7)
        las.header.offsets = corner
        las.x, las.y, las.z = (xyz + corner).T
        dimensions["classification"] = codes if callable(codes) else np.resize(codes, points)
        for dimension, value in dimensions.items():
            las[dimension] = np.resize(value(xyz) if callable(value) else value, points)
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        las.write(data / name)
        return data / name

    return write


@pytest.fixture
def names():
    """The names of a shard set's scenes, by split."""
    return lambda shards: {
        split: [shards.info(index).name for index in scenes]
        for split, scenes in shards.manifest.splits.items()
    }
