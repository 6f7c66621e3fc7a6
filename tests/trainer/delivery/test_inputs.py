import pytest

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.inputs import list_inputs


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_outputs_keep_their_places_and_earlier_outputs_are_no_inputs(tmp_path):
    touch(tmp_path, "a.LAZ", "north/a.laz", "b.copc.laz", "out/a.LAZ")
    files = list_inputs([tmp_path, tmp_path / "a.LAZ"], tmp_path / "out", products=["dtm"])
    assert [file.outputs for file in files] == [
        ["a.LAZ", "a.tif"],
        ["b.laz", "b.tif"],
        ["north/a.laz", "north/a.tif"],
    ]


@pytest.mark.parametrize(
    ("names", "out", "message"),
    [
        (["x/a.laz"], "x", "is an input"),
        (["x/a.laz", "y/A.laz"], "out", "would both give"),
        (["x/a.laz", "x/a.las"], "out", r"would both give .*a\.tif"),
    ],
)
def test_an_output_on_an_input_or_on_another_output_is_refused(tmp_path, names, out, message):
    touch(tmp_path, *names)
    with pytest.raises(FractalgenError, match=message):
        list_inputs([tmp_path / name for name in names], tmp_path / out, products=["dtm"])
