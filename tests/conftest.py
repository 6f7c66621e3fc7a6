import os
from pathlib import Path

import pytest

from fractalgen.generator.support.console import showing_notices

if "PYTEST_XDIST_WORKER" in os.environ:  # OpenMP's threads spin while they wait, and would starve other tests
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRACTALGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _notices_on_standard_error():
    with showing_notices():
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public tiles; tests that need it skip without it."""
    folder = os.environ.get("FRACTALGEN_TEST_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FRACTALGEN_TEST_DATA names no folder")
    return Path(folder).resolve()
