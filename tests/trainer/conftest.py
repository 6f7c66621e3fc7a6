import pytest
from click.testing import CliRunner

from fractalgen import cli
from fractalgen.generator.build import build
from fractalgen.generator.io.formats import las
from fractalgen.generator.recipes import make_assets, make_scene

SUBURB = {"width": 40.0, "density": 3.0, "land_use": "suburb"}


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
