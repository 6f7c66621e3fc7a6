import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from fractalgen import cli
from fractalgen.generator.build import build
from fractalgen.generator.io.formats import las
from fractalgen.generator.recipes import make_assets, make_scene
from fractalgen.generator.support.console import showing_notices

SUBURB = {"width": 40.0, "density": 3.0, "land_use": "suburb"}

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


@pytest.fixture(scope="session")
def survey_shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survey")
    build(folder, scenes=6, recipe="survey", config=SUBURB, workers=1)
    return folder


@pytest.fixture(scope="session")
def labelled_tiles(tmp_path_factory):
    """A user's folder of small LAZ tiles: three for training, and one each for validation and test."""
    folder = tmp_path_factory.mktemp("tiles")
    classes = make_assets("survey", 7, SUBURB).classes
    for index, split in enumerate(["train", "train", "train", "val", "test"]):
        (folder / split).mkdir(exist_ok=True)
        las.write_scene(folder / split / f"tile_{index}.laz", make_scene("survey", index, 7, SUBURB), classes)
    return folder


@pytest.fixture(scope="session")
def command():
    """Runs ``fractalgen`` and checks its exit code."""

    def run(*words, fails=False):
        result = CliRunner().invoke(cli.main, [str(word) for word in words], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run
