import shutil

import laspy
import numpy as np
import pytest

from fractalgen.trainer.delivery.inputs import InputFile
from fractalgen.trainer.jobs.predict import predict


def before_each_copy(monkeypatch, action):
    copy = InputFile.copy
    monkeypatch.setattr(InputFile, "copy", lambda *arguments: (action(), copy(*arguments)))


@pytest.mark.parametrize("name", ["a.csv", "a.las", "a.tif"])
@pytest.mark.parametrize("edit", [lambda data: data + b"checked on Monday\n", lambda data: data[:40]])
def test_a_changed_output_is_kept_whether_or_not_it_can_be_read(tmp_path, write_las, field, name, edit):
    np.savetxt(tmp_path / "a.csv", field(), "%.2f", ",", header="X,Y,Z", comments="")
    path = tmp_path / "a.csv" if name == "a.csv" else write_las(tmp_path / "a.las", field())
    predict(path, tmp_path / "out", dtm=1)
    output = tmp_path / "out" / name
    output.write_bytes(edited := edit(output.read_bytes()))
    [failure] = predict(path, tmp_path / "out", dtm=2).failures
    assert f"{output} was edited" in failure
    assert output.read_bytes() == edited


@pytest.mark.parametrize("earlier", [False, True])
def test_a_file_that_appears_or_changes_during_the_run_is_kept(
    tmp_path, write_las, field, monkeypatch, earlier
):
    path, output = write_las(tmp_path / "a.las", field()), tmp_path / "out/a.las"
    if earlier:
        predict(path, tmp_path / "out")
    before_each_copy(monkeypatch, lambda: output.write_text("mine"))
    report = predict(path, tmp_path / "out", hag=True)
    assert (report.written, len(report.failures), output.read_text()) == ([], 1, "mine")


@pytest.mark.parametrize(("folder", "west"), [("second", 1000.0), ("first", 9000.0)])
def test_another_sites_file_of_the_same_name_replaces_nothing(tmp_path, write_las, field, folder, west):
    predict(write_las(tmp_path / "first/a.las", field()), tmp_path / "out")
    first = (tmp_path / "out/a.las").read_bytes()
    other = write_las(tmp_path / folder / "a.las", field(west, height=300))
    assert "was made from other points" in predict(other, tmp_path / "out").failures[0]
    assert (tmp_path / "out/a.las").read_bytes() == first
    (tmp_path / "out/a.las").unlink()
    assert predict(other, tmp_path / "out").written


def test_a_moved_input_is_still_the_same_file(tmp_path, write_las, field):
    predict(write_las(tmp_path / "first/a.las", field()), tmp_path / "out")
    shutil.move(tmp_path / "first", tmp_path / "second")
    assert predict(tmp_path / "second", tmp_path / "out").skipped
    assert predict(tmp_path / "second", tmp_path / "out", hag=True).written


def test_an_input_that_is_sorted_anew_during_the_run_fails(tmp_path, write_las, field, monkeypatch):
    path = write_las(tmp_path / "a.las", field())
    before_each_copy(monkeypatch, lambda: write_las(path, laspy.read(path).xyz[::-1]))
    assert "changed while it was classified" in predict(path, tmp_path / "out").failures[0]
    assert not (tmp_path / "out/a.las").exists()
