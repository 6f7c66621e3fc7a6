import itertools
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from fractalgen.generator.convert import cached
from fractalgen.generator.convert.cache import _pins
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_hit_writes_nothing_even_with_other_classes(data, tile, cache):
    tile("a.laz")
    first = cached("las", data, classes="ground=2 other=6")
    before = written(cache) | written(data)
    second = cached("las", data, classes="roof=6")
    assert written(cache) | written(data) == before
    assert list(written(data)) == [data / "a.laz"]
    in_a_loader = [pickle.loads(pickle.dumps(shards)).manifest.classes.names for shards in (first, second)]
    assert in_a_loader == [["ground", "other"], ["roof"]]


def end_earlier_jobs():
    while _pins:
        _pins.popitem()[1].close()


def test_changed_files_and_options_replace_the_entry(data, tile, cache):
    tile("a.laz")
    digests = {cached("las", data).digest}
    tile("a.laz", codes=(2, 5))
    digests.add(cached("las", data).digest)
    tile("b.laz")
    digests.add(cached("las", data).digest)
    end_earlier_jobs()
    assert len(digests | {cached("las", data, units="ft").digest}) == 4
    assert len(list(cache.rglob("manifest.json"))) == 1


READER = """
import sys
from fractalgen.generator.convert import cached

shards = cached("las", sys.argv[1])
print("opened", flush=True)
input()
print(sum(map(len, shards)))
"""


def test_an_entry_stays_while_a_job_reads_it_and_goes_afterwards(data, tile, cache):
    tile("train/a.laz"), tile("val/b.laz")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", READER, data], **pipes) as job:
        assert job.stdout.readline() == "opened\n"
        tile("train/c.laz", points=100)
        assert cached("las", data).totals.points == 1300
        assert job.communicate("\n")[0] == "1200\n"
    end_earlier_jobs()
    cached("las", data, units="ft")
    assert len(list(cache.rglob("manifest.json"))) == 1


def test_an_entry_whose_times_changed_is_checked_in_place(data, tile, cache):
    cached("las", tile("a.laz"))
    next(cache.rglob("manifest.json")).touch()
    before = {path: time for path, time in written(cache).items() if "0000000" in str(path)}
    cached("las", data / "a.laz")
    assert before
    assert before.items() <= written(cache).items()


def test_the_entry_of_data_that_is_gone_is_deleted(data, tile, cache):
    cached("las", tile("old/a.laz").parent), cached("las", tile("kept/a.laz").parent)
    end_earlier_jobs()
    shutil.rmtree(data / "old")
    cached("las", tile("new/a.laz").parent)
    assert len(list((cache / "datasets").iterdir())) == 2


def test_the_loss_of_any_file_is_repaired(data, tile, cache):
    tile("a.laz")
    digest = cached("las", data).digest
    for path in written(cache):
        path.unlink()
        shards = cached("las", data)
        assert (shards.digest, any(shards.damage())) == (digest, False), path


def test_a_conversion_that_is_stopped_at_any_write_continues(data, tile, cache, monkeypatch):
    tile("a.laz", points=20_000, size=(5, 5, 3))
    expected, write = cached("las", data).manifest, Folder.write
    for last in itertools.count():
        shutil.rmtree(cache)

        def stopping(*arguments, writes=iter(range(last))):  # noqa: B008
            if next(writes, None) is None:
                raise KeyboardInterrupt
            write(*arguments)

        monkeypatch.setattr(Folder, "write", stopping)
        try:
            cached("las", data)
            break
        except KeyboardInterrupt:
            monkeypatch.setattr(Folder, "write", write)
            assert cached("las", data).manifest == expected
            assert not list(cache.rglob(".whole"))
    assert last > 10


def test_two_runs_at_once_share_one_conversion(data, tile, capsys):
    tile("a.laz", points=50_000)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: cached("las", data), range(2))
    assert first.digest == second.digest
    assert capsys.readouterr().err.count(f"converting {data}") == 1


def test_a_cache_that_cannot_be_written_names_the_remedy(data, tile, cache):
    cache.touch()
    with pytest.raises(FractalgenError, match="FRACTALGEN_CACHE"):
        cached("las", tile("a.laz"))
