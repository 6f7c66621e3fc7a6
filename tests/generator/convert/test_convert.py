from contextlib import suppress

import pytest

from fractalgen.generator.convert import convert
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder


def test_workers_and_formats_give_the_same_scenes(data, tile, tmp_path):
    tile("a.laz", points=9000), tile("b.laz")
    alone = convert("las", data, tmp_path / "alone")
    assert convert("las", data, tmp_path / "dask", format="hdf5", workers=2).digest == alone.digest
    assert [path.name for path in (tmp_path / "dask").glob(".*")] == [".lock"]


def test_a_url_takes_the_shards(data, tile, tmp_path, monkeypatch):
    monkeypatch.setattr("fractalgen.generator.support.lock.RENEWAL_SECONDS", 0.01)
    tile("a.laz")
    shards = convert("las", data, f"memory://{tmp_path.name}")
    assert shards.code_counts() == {2: 300, 6: 300}
    assert ".whole" not in shards.folder.names()


@pytest.mark.parametrize("other", ["train/b.laz", "val/b.laz"])
def test_another_class_map_changes_only_the_manifest(data, tile, tmp_path, other):
    tile("train/a.laz"), tile(other)
    out = tmp_path / "out"
    convert("las", data, out)
    before = {path: path.stat().st_mtime_ns for path in out.glob("0*")}
    convert("las", data, out, classes="all=6,2")
    assert {path: path.stat().st_mtime_ns for path in out.glob("0*")} == before
    assert str(Shards(out).manifest.classes) == "all=6,2"


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_bad_row_is_named_and_the_same_command_works_once_it_is_corrected(data, tile, tmp_path, split):
    tile("train/a.laz", points=10)
    (data / split).mkdir(exist_ok=True)
    good = "x y z class\n" + "".join(f"{n} {n % 50} 1 2\n" for n in range(2000))
    (data / split / "b.txt").write_text(good + "1 2 three 2\n")
    with pytest.raises(FractalgenError, match=r"b\.txt, line 2002"):
        convert("las", data, tmp_path / "out")
    (data / split / "b.txt").write_text(good)
    assert convert("las", data, tmp_path / "out").totals.points == 2010


def test_finished_shards_of_other_files_and_other_work_are_left_alone(data, tile, tmp_path):
    tile("a.laz")
    digest = convert("las", data, tmp_path / "out").digest
    tile("b.laz")
    for out in (tmp_path / "out", data):
        with pytest.raises(FractalgenError, match=r"choose an(other| empty) folder"):
            convert("las", data, out)
    assert Shards(tmp_path / "out").digest == digest
    assert sorted(path.name for path in data.iterdir()) == ["a.laz", "b.laz"]


@pytest.mark.parametrize("other", ["train/b.laz", "val/b.laz"])
def test_a_set_that_is_stopped_at_any_write_is_unfinished_or_complete(
    data, tile, tmp_path, monkeypatch, other
):
    tile("train/a.laz", points=9000, size=(5, 5, 3)), tile(other, points=9000, size=(5, 5, 3))
    expected, write, seen = (
        convert("las", data, tmp_path / "whole", classes="roof=6").manifest,
        Folder.write,
        [],
    )

    def watching(*arguments):
        write(*arguments)
        with suppress(FractalgenError):
            seen.append(Shards(tmp_path / "out").manifest)

    monkeypatch.setattr(Folder, "write", watching)
    for _ in range(2):
        convert("las", data, tmp_path / "out", classes="roof=6")
    assert seen == [expected]
    assert (expected.scale, str(expected.classes)) == ("indoor", "roof=6")
