import json
import pickle
import re
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import google_crc32c
import numpy as np
import pytest

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.scene import COLUMNS, Box, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import CHUNK_POINTS, fingerprint
from fractalgen.generator.io.shards.writer import write_shards
from fractalgen.generator.support.errors import FractalgenError

ROOT = Path(__file__).parents[4]
CORNER = np.array([500_000.0, 5_400_000.0, 300.0])
DATA_FILES = {"zarr": "0000000-0000002.zarr/c.0.0.0", "hdf5": "0000000-0000002.h5"}
INDEX = "0000000-0000002.jsonl"


def tile(count, seed=0, side=100.0):
    """Points on a millimetre grid, with every column; ``instance`` is the row number."""
    rng = np.random.default_rng(seed)
    xyz = CORNER + np.round(rng.random((count, 3)) * [side, side, 20], 3)
    columns = {name: (rng.random(count) * 255).astype(kind) for name, kind in COLUMNS.items()}
    columns["instance"] = np.arange(count, dtype=np.uint32)
    codes = rng.choice(np.array([1, 2, 300, 65535], np.uint16), count)
    return Scene(xyz=xyz, codes=codes, columns=columns, name=f"tile é\n{seed}", label=seed or None)


def store(out, splits, **options):
    return write_shards(out, splits, source={}, classes=ClassMap.parse("ground=2 other=1"), **options)


def assert_same_points(read, scene):
    read = read.take(np.argsort(read.columns["instance"]))
    np.testing.assert_allclose(read.xyz, scene.xyz, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(read.codes, scene.codes, strict=True)
    for name, column in read.columns.items():
        np.testing.assert_array_equal(column, scene.columns[name], strict=True)


SCENES = [tile(count, seed) for seed, count in enumerate([20_000, 0, 1, CHUNK_POINTS, CHUNK_POINTS + 1, 0])]


@pytest.fixture(params=["zarr", "hdf5"])
def shards(request, tmp_path):
    splits = {"train": [SCENES[:3], SCENES[3:4]], "val": [SCENES[4:5], SCENES[5:]]}
    return store(tmp_path / "set", splits, format=request.param)


def test_scenes_come_back_with_every_column_name_and_label(shards):
    assert shards.manifest.columns == tuple(COLUMNS)
    assert shards.manifest.splits == {"train": range(4), "val": range(4, 6)}
    for read, scene in zip(shards, SCENES, strict=True):
        assert_same_points(read, scene)
        assert (read.name, read.label) == (scene.name, scene.label)


def test_a_box_gives_exactly_the_points_inside(shards):
    whole, rng = shards.read(0), np.random.default_rng(0)
    corners = [
        whole.xyz[rng.integers(len(whole), size=2), :2] for _ in range(30)
    ]  # edges pass through points
    for box in [Box(0, 0, 1, 1), *(Box(*pair.min(axis=0), *pair.max(axis=0)) for pair in corners)]:
        read = shards.read(0, box, ["instance"])
        assert list(read.columns) == ["instance"]
        np.testing.assert_array_equal(
            read.columns["instance"], whole.columns["instance"][box.holds(whole.xyz)]
        )


def test_the_index_describes_each_chunk(shards):
    info = shards.info(0)
    assert info.points == info.chunk_points.sum() == 20_000
    for number, counts in enumerate(info.code_counts):
        chunk = shards.read_chunk(0, number)
        np.testing.assert_array_equal(info.chunk_bounds[number], [chunk.xyz.min(0), chunk.xyz.max(0)])
        assert counts.tolist() == [(chunk.codes == code).sum() for code in info.codes]
    codes, counts = np.unique(SCENES[4].codes, return_counts=True)
    assert shards.code_counts("val") == dict(zip(codes, counts, strict=True))
    assert sum(shards.code_counts().values()) == sum(map(len, SCENES))


def test_chunks_stay_compact_beside_strays_far_away(tmp_path):
    scene = tile(50 * CHUNK_POINTS)
    scene.xyz[:3] += [[2e6, 0, 0], [-2e6, 40e3, 0], [0, -3e3, 9e3]]
    shards = store(tmp_path, {"train": [[scene]]})
    assert_same_points(shards.read(0), scene)
    scene.xyz[:2] = CORNER + np.array([[20e3, 0, 0], [-30e3, 40e3, 0]])
    bounds = store(tmp_path / ".nearer", {"train": [[scene]]}).info(0).chunk_bounds
    areas = np.ptp(bounds, axis=1)[:, :2].prod(axis=1)
    assert np.sort(areas)[:-3].sum() < 2 * 100**2


@pytest.mark.parametrize("bad", [np.nan, np.inf, 0.0])
def test_a_point_that_cannot_be_stored_is_named(tmp_path, bad):
    scene = replace(tile(100), name="a.laz")
    scene.xyz[7, 1] = bad
    with pytest.raises(FractalgenError, match=r"a\.laz has a point at .* 2,147 km"):
        store(tmp_path, {"train": [[scene]]})


def test_plain_zarr_and_h5py_read_it_as_the_specification_says(shards):
    page = (ROOT / "shards/README.md").read_text(encoding="utf-8")
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], names)
    for index, scene in enumerate(shards):
        xyz, records = names["read_scene"](shards.folder.local, index)
        np.testing.assert_array_equal(xyz, scene.xyz)
        np.testing.assert_array_equal(records["code"], scene.codes)
        for name, column in scene.columns.items():
            np.testing.assert_array_equal(records[name], column, strict=True)


def test_copies_and_threads_read_the_same(shards):
    copy = pickle.loads(pickle.dumps(shards))
    with ThreadPoolExecutor(4) as pool:
        for read in pool.map(copy.read, [0] * 16):
            assert_same_points(read, SCENES[0])


def test_what_is_not_there_is_refused_with_the_choices(shards, tmp_path):
    for call, message in [
        (lambda: shards.read(6), "no scene 6; choose from 0 to 5"),
        (lambda: shards.read(-1), "no scene -1"),
        (lambda: shards.read(0, columns=["gps"]), "no column 'gps'"),
        (lambda: shards.code_counts("test"), "no split 'test'; choose from train, val"),
        (lambda: Shards(tmp_path / "nothing"), "holds no shards"),
        (lambda: Shards(tmp_path / "set" / INDEX), "holds no shards"),
        (lambda: Shards("nonsense://bucket"), "cannot open nonsense://bucket"),
    ]:
        with pytest.raises(FractalgenError, match=message):
            call()


def test_no_flipped_bit_escapes_verification_or_changes_a_read(shards):
    rng, folder = np.random.default_rng(0), shards.folder.local
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and "0-0000002" in str(path)):
        sound = path.read_bytes()
        for place in [0, len(sound) - 1, *rng.integers(len(sound), size=25)]:
            content = bytearray(sound)
            content[place] ^= 1 << rng.integers(8)
            path.write_bytes(content)
            assert [Path(error.file) for error in shards.damage()] == [path]
            try:
                assert_same_points(Shards(folder).read(0), SCENES[0])
            except FractalgenError as error:
                assert path.name in str(error)  # noqa: PT017
        path.write_bytes(sound)
    assert shards.damage() == []


@pytest.mark.parametrize("harm", ["missing", "cut", "emptied", "zeroed"])
@pytest.mark.parametrize("part", ["points", "index"])
def test_a_damaged_file_is_named_and_never_read_as_zeros(shards, part, harm):
    name = INDEX if part == "index" else DATA_FILES[shards.manifest.format]
    path = shards.folder.local / name
    content = path.read_bytes()
    path.unlink()
    if harm != "missing":
        path.write_bytes(
            {"cut": content[: len(content) // 2], "emptied": b"", "zeroed": bytes(len(content))}[harm]
        )
    with pytest.raises(FractalgenError, match=f"{name} .*fractalgen build"):
        shards.read(0)
    assert_same_points(shards.read(3), SCENES[3])


def test_a_box_reads_only_the_chunks_that_it_touches(shards):
    path = shards.folder.local / DATA_FILES[shards.manifest.format]
    with path.open("r+b") as file:
        file.seek(shards.info(0).chunk_bytes[-1, 0] + 100)
        file.write(bytes(100))
    x, y, _ = shards.read_chunk(0, 0).xyz[0]
    assert len(shards.read(0, Box(x, y, x + 5, y + 5))) > 0
    with pytest.raises(FractalgenError, match="fails its checksum"):
        shards.read(0)


def test_a_shard_of_another_set_is_not_taken_for_its_own(tmp_path):
    for seed in (0, 1):
        write_shards(
            tmp_path / str(seed), {"train": [[tile(9, seed)]]}, source={"seed": seed}, classes=ClassMap(())
        )
    shutil.copytree(
        tmp_path / "1", tmp_path / "0", ignore=shutil.ignore_patterns("manifest*"), dirs_exist_ok=True
    )
    with pytest.raises(FractalgenError, match="belongs to other shards"):
        Shards(tmp_path / "0").read(0)


def rewrite_manifest(folder, *, seal=True, **changes):
    table = json.loads((folder / "manifest.json").read_text())
    checksum = table.pop("checksum")
    table |= changes
    (folder / "manifest.json").write_text(
        json.dumps(table | {"checksum": fingerprint(table) if seal else checksum})
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2, "seal": False}, "shard format 2.*upgrade fractalgen"),
        ({"resolution": 0.01, "seal": False}, "damaged.*checksum"),
        ({"boundaries": [0, 10**15]}, "number of scenes is 1000000000000000"),
        ({"boundaries": [0, 5, 2, 6]}, "a shard is"),
        ({"boundaries": []}, "damaged"),
        ({"splits": {"train": [0, 10**18]}}, "a split is"),
        ({"stored_columns": ["x" * 9]}, "a column is"),
        ({"totals": {"points": 10**20, "columns": [], "code_counts": {}}}, "number of points"),
        ({"totals": None}, "unfinished"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(tmp_path, changes, message):
    store(tmp_path, {"train": [[tile(9)] * 6]})
    rewrite_manifest(tmp_path, **changes)
    with pytest.raises(FractalgenError, match=message):
        Shards(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"chunks": [[10**12, 0, 0, 0, 0, 0, 0, 0]]},
        {"chunks": [[10**30, 0, 0, 0, 0, 0, 0, 0]]},
        {"bytes": [[0, 10**12]]},
        {"bytes": [[-1, 10]]},
        {"counts": [[10**9, 2, 9]]},
        {"chunks": [[CHUNK_POINTS] + [0] * 7] * 70_000, "bytes": [[0, 1]] * 70_000},
    ],
)
def test_an_index_that_claims_absurd_counts_is_refused_in_little_memory(tmp_path, changes):
    shards, path = store(tmp_path, {"train": [[tile(9)]]}), tmp_path / "0000000-0000000.jsonl"
    header, scene, _ = path.read_text().splitlines()
    text = f"{header}\n{json.dumps(json.loads(scene) | changes)}\n".encode()
    path.write_bytes(text + b"%d\n" % google_crc32c.value(text))
    tracemalloc.start()
    with pytest.raises(FractalgenError, match="jsonl is malformed"):
        shards.read(0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6


def frozen_scenes():
    """What the frozen shards were written from, by arithmetic that no library version changes."""
    rows = np.arange(4200)
    xyz = CORNER + np.stack([rows % 70 * 0.25, rows // 70 * 0.125, rows % 7 * -0.001], axis=1)
    columns = {name: (rows // 70 + place).astype(kind) for place, (name, kind) in enumerate(COLUMNS.items())}
    columns["instance"] = rows.astype(np.uint32)
    grid = Scene(xyz=xyz, codes=(1 + rows // 4000).astype(np.uint16), columns=columns, name="grid")
    return [grid, replace(grid.take(rows[:3]), name="three", label=1)]


@pytest.mark.parametrize("format", ["zarr", "hdf5"])
def test_frozen_shards_of_version_1_still_open(format):
    shards = Shards(ROOT / "tests/fixtures/shards" / format)
    assert shards.damage() == []
    assert shards.digest == "f91deaaa125465ae97d87066b467503d88a3188a8f26b1656ef3fcd07e937f85"
    assert (str(shards.manifest.classes), shards.manifest.columns) == ("ground=2 other=1", tuple(COLUMNS))
    for read, scene in zip(shards, frozen_scenes(), strict=True):
        assert_same_points(read, scene)
        assert (read.name, read.label) == (scene.name, scene.label)
