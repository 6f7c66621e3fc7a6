import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public tiles; tests that need it skip without it."""
    folder = os.environ.get("FRACTALGEN_TEST_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FRACTALGEN_TEST_DATA names no folder")
    return Path(folder).resolve()
