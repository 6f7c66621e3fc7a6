import pytest

from fractalgen.generator.support.atomic import TEMPORARY
from fractalgen.generator.support.claim import claim, difference
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder


def test_own_work_is_continued_without_its_temporary_files(tmp_path):
    with claim(Folder(tmp_path), "run.json", lambda: "mine") as earlier:
        assert earlier is None
        for name in ("run.json", f".1{TEMPORARY}", f".2{TEMPORARY}.laz"):
            (tmp_path / name).touch()
    with claim(Folder(tmp_path), "run.json", lambda: "mine") as earlier:
        assert (earlier, Folder(tmp_path).names()) == ("mine", {"run.json", ".lock"})


def test_other_work_is_refused_and_left_as_it_was(tmp_path):
    (tmp_path / "notes.txt").touch()
    with (
        pytest.raises(FractalgenError, match=r"such as notes\.txt"),
        claim(Folder(tmp_path), "run.json", str),
    ):
        pass
    assert Folder(tmp_path).names() == {"notes.txt"}


def test_the_first_setting_that_differs_is_named():
    assert difference({"a": 1, "b": {"c": 2}}, {"a": 1, "b": {"c": 3}}) == "b.c 2, not 3"
    assert difference({"a": 1}, {"a": 1, "new": 2}) == "new None, not 2"
    assert difference({"a": 1}, {"a": 1, "new": 2}, shared_only=True) is None
