import lzma
from pathlib import Path

import pytest

from fractalgen.trainer.weights.format import Weights


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="session")
def trained_v1_file(fixtures, tmp_path_factory):
    """A trained kpconv-lite of format version 1, whatever the shipped model is."""
    path = tmp_path_factory.mktemp("v1") / "weights.safetensors"
    path.write_bytes(lzma.decompress((fixtures / "trained-v1" / "weights.safetensors.xz").read_bytes()))
    return path


@pytest.fixture(scope="session")
def trained_v1(trained_v1_file):
    return Weights.load(trained_v1_file)
