import errno
import shutil
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.io.shards import Shards, writer
from fractalgen.generator.support.errors import FractalgenError


def parts(seed, count=3, points=3000):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        columns = {"intensity": rng.integers(9, size=points, dtype=np.uint16)}
        codes = rng.integers(1, 3 + seed, size=points, dtype=np.uint16)
        yield Scene(xyz=rng.random((points, 3)) * 50, codes=codes, columns=columns, name=f"{seed}.laz")


def write(out, splits, **options):
    options = {"source": {"dataset": "las"}, "classes": ClassMap.parse("ground=2")} | options
    return writer.write_shards(out, splits, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


A, B, C = (partial(parts, seed) for seed in range(3))


def test_a_scene_in_parts_keeps_every_point(tmp_path):
    read, whole = write(tmp_path, {"train": [[A]]}).read(0), concatenate(list(A()))
    expected = np.column_stack([np.rint(whole.xyz * 1000), whole.codes, whole.columns["intensity"]])
    found = np.column_stack([np.rint(read.xyz * 1000), read.codes, read.columns["intensity"]])
    assert sorted(found.tolist()) == sorted(expected.tolist())
    assert read.name == "0.laz"


def test_the_digest_follows_content_and_order_but_not_format_or_shard_size(tmp_path):
    digest = write(tmp_path / "a", {"train": [[A, B], [C]]}).digest
    assert write(tmp_path / "b", {"train": [[A], [B, C]]}, format="hdf5").digest == digest
    assert write(tmp_path / "c", {"train": [[B, A], [C]]}).digest != digest
    changed = list(C())
    changed[1].columns["intensity"][5] += 1
    assert write(tmp_path / "d", {"train": [[A, B], [lambda: changed]]}).digest != digest


def test_codes_are_counted_for_each_split(tmp_path):
    shards = write(tmp_path, {"train": [[A]], "val": [], "test": [[B]]})
    assert [list(shards.code_counts(split)) for split in shards.manifest.splits] == [[1, 2], [], [1, 2, 3]]
    assert sum(shards.code_counts().values()) == 18_000


def test_only_columns_that_every_scene_has_are_offered(tmp_path):
    plain = next(A())
    coloured = replace(
        plain, columns={**plain.columns, "red": np.ones(len(plain), np.uint8), "x": plain.codes}
    )
    shards = write(tmp_path, {"train": [[coloured], [plain]]})
    assert shards.manifest.columns == tuple(shards.read(0).columns) == ("intensity",)


def test_a_tile_in_parts_is_never_held_as_floats(tmp_path):
    write(tmp_path / "warm", {"train": [[A]]})
    tracemalloc.start()
    write(tmp_path / "tile", {"train": [[partial(parts, 0, 100, 20_000)]]}, columns=["intensity"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / 2e6 < 36  # bytes a point; as float64 the coordinates alone take 24, and sorting 8 more


def test_after_a_full_disk_only_the_missing_shards_are_written(tmp_path, monkeypatch):
    made, write_bytes = [], Path.write_bytes

    def source(seed):
        made.append(seed)
        return parts(seed)

    def fill_up(path, content):
        write_bytes(path, content if len(made) < 2 else content[:10])
        if len(made) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    splits = {"train": [[partial(source, seed)] for seed in range(3)]}
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(FractalgenError, match="No space left on device; free some space"):
            write(tmp_path / "set", splits)
    assert not list((tmp_path / "set").glob(".*draft"))
    with pytest.raises(FractalgenError, match="unfinished"):
        Shards(tmp_path / "set")
    digest = write(tmp_path / "set", splits).digest
    assert made == [0, 1, 1, 2]
    assert digest == write(tmp_path / "fresh", splits).digest


def test_too_little_disk_is_reported_before_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5e6))
    with pytest.raises(FractalgenError, match=r"need about 20 MB and .* has 5 MB free"):
        write(tmp_path, {"train": [[A]]}, expected_bytes=20e6)
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]


def test_other_work_is_refused_and_left_alone_but_a_readme_is_not_work(tmp_path):
    (tmp_path / "README.md").write_text("the format")
    (tmp_path / "survey.laz").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(FractalgenError, match=r"other work, such as survey\.laz"):
        write(tmp_path, {"train": [[A]]})
    with pytest.raises(FractalgenError, match="is a file"):
        write(tmp_path / "survey.laz", {"train": [[A]]})
    assert contents(tmp_path) == before
    (tmp_path / "survey.laz").unlink()
    assert len(write(tmp_path, {"train": [[A]]})) == 1


def test_other_shards_are_refused_and_left_alone(tmp_path, monkeypatch):
    write(tmp_path, {"train": [[A]]})
    before = contents(tmp_path)
    with pytest.raises(FractalgenError, match="made with dataset 'las', not 'dales'"):
        write(tmp_path, {"train": [[A]]}, source={"dataset": "dales"})
    for splits, options in [
        ({"train": [[A, B]]}, {}),
        ({"val": [[A]]}, {}),
        ({"train": [[A]]}, {"resolution": 1}),
    ]:
        with pytest.raises(FractalgenError, match="holds other scenes"):
            write(tmp_path, splits, **options)
    monkeypatch.setattr(writer, "program", lambda: "99.0")
    with pytest.raises(FractalgenError, match=r"made with fractalgen .*, not '99\.0'"):
        write(tmp_path, {"train": [[A]]})
    assert contents(tmp_path) == before
