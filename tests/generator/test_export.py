import errno
import json
import re
from pathlib import Path

import laspy
import numpy as np
import pytest

from fractalgen.generator.export import export, export_set
from fractalgen.generator.io.classes import ClassMap, PointClass
from fractalgen.generator.io.formats.layouts import write_arrays
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.writer import write_shards
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

CLASSES = ClassMap(
    (PointClass(name="ground", codes=(0,), asprs=2), PointClass(name="a", codes=(900,), asprs=6))
)


@pytest.fixture
def shards(tmp_path):
    xyz = np.array([[0.001, 0, 0], [1, 2, 3], [4, 5, 6]]) + np.array([500_000, 5_000_000, 0])
    columns = {"instance": np.array([0, 70_000, 3], np.uint32)}
    scene = Scene(xyz=xyz, codes=np.array([0, 900, 5], np.uint16), columns=columns)
    write_shards(tmp_path / "shards", {"train": [[scene]]}, source={}, classes=CLASSES)
    return tmp_path / "shards"


def read_ply(path):
    head, body = path.read_bytes().split(b"end_header\n")
    kinds = {"double": "<f8", "ushort": "<u2", "uint": "<u4"}
    assert head.startswith(b"ply\nformat binary_little_endian 1.0\nelement vertex 3\n")
    return np.frombuffer(
        body, [(name, kinds[kind]) for kind, name in re.findall(r"property (.*) (.*)", head.decode())]
    )


@pytest.mark.parametrize("name", ["new/scene.LAZ", "scene.las", "scene.ply"])
def test_a_scene_has_asprs_classes_raw_codes_and_instances(shards, tmp_path, name):
    export(shards, 0, out := tmp_path / name)
    points, prefix = (read_ply(out), "scalar_") if "ply" in name else (laspy.read(out), "")
    order = np.argsort(points["x"])
    assert np.array(points["x"])[order] == pytest.approx([500_000.001, 500_001, 500_004], abs=1e-6)
    fields = [
        np.array(points[prefix + field])[order].tolist() for field in ("classification", "code", "instance")
    ]
    assert fields == [[2, 6, 0], [0, 900, 5], [0, 70_000, 3]]
    assert "ply" in name or points.header.are_points_compressed == ("LAZ" in name)


@pytest.mark.parametrize(
    ("scene", "name", "message"),
    [(1, "a.laz", "no scene 1"), (0, "a.obj", "suffix"), (0, "mine.laz", "exists")],
)
def test_a_refusal_leaves_the_folder_as_it_was(shards, tmp_path, scene, name, message):
    (tmp_path / "mine.laz").write_text("mine")
    with pytest.raises(FractalgenError, match=message):
        export(shards, scene, tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.*")} == {"mine.laz": "mine"}


NAMES = ["../../up", "A/b:*?.npy", "a/B:*?.npy", "é" * 300, ""]


def tile(name, points=50):
    random = np.random.default_rng(len(name))
    columns = {
        "instance": random.integers(0, 3, points).astype(np.uint32),
        "intensity": random.integers(0, 256, points).astype(np.uint16),
        **{colour: random.integers(0, 256, points).astype(np.uint8) for colour in ("red", "green", "blue")},
    }
    xyz = random.uniform(0, 100, (points, 3)) + np.array([500_000, 5_000_000, 0])
    codes = random.choice(np.array([0, 900, 5], np.uint16), points)
    return Scene(xyz=xyz, codes=codes, columns=columns, name=name)


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Awkward names, an unlisted code, and a scene that is read in two parts."""
    folder = tmp_path_factory.mktemp("export") / "tiles"
    splits = {"train": [[tile(name)] for name in NAMES], "val": [[tile("v", 270_000)]], "test": [[tile("t")]]}
    write_shards(folder, splits, source={}, classes=CLASSES)
    return Shards(folder)


def index(out):
    return [json.loads(line) for line in (out / "scenes.jsonl").read_text().splitlines()]


def contents(out):
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}


def test_pointcept_gets_a_folder_of_arrays_for_each_scene(tiles, tmp_path):
    export_set(tiles, out := tmp_path / "a" / "b", layout="pointcept")
    assert sorted(tmp_path.rglob("coord.npy")) == sorted(out.glob("*/*/coord.npy"))
    assert len({record["path"].lower() for record in index(out)}) == len(tiles)
    for record, scene in zip(index(out), tiles, strict=True):
        assert re.fullmatch(r"(train|val|test)/\d{7}[\w-]{0,80}", record["path"], re.ASCII)
        arrays = {path.stem: np.load(path) for path in (out / record["path"]).iterdir()}
        assert {name: (array.dtype.name, array.shape[1:]) for name, array in arrays.items()} == {
            **{"coord": ("float32", (3,)), "strength": ("float32", (1,)), "color": ("uint8", (3,))},
            **{"segment": ("int32", ()), "instance": ("int32", ())},
        }
        assert record["name"] == scene.name
        assert np.abs(arrays["coord"] + record["origin"] - scene.xyz).max() < 1e-4
        assert arrays["segment"].tolist() == [{0: 0, 900: 1, 5: -1}[code] for code in scene.codes.tolist()]
        assert np.array_equal(arrays["instance"] + 1, scene.columns["instance"])
        assert np.array_equal(arrays["color"][:, 1], scene.columns["green"])
        brightest = np.quantile(scene.columns["intensity"], 0.99, method="inverted_cdf")
        assert np.allclose(arrays["strength"][:, 0], (scene.columns["intensity"] / brightest).clip(max=1))


def test_open3d_ml_gets_a_table_for_each_scene_and_no_label_among_a_test_files_features(tiles, tmp_path):
    export_set(tiles, tmp_path, layout="open3d-ml")
    described = json.loads((tmp_path / "fractalgen-export.json").read_text())
    assert (described["classes"], described["unlabelled"]) == ({"1": "ground", "2": "a"}, 0)
    assert described["features"] == ["intensity", "red", "green", "blue"]
    for record, scene in zip(index(tmp_path), tiles, strict=True):
        table, tested = np.load(tmp_path / record["path"]), record["path"].startswith("test/")
        labels = (
            np.load(tmp_path / record["path"].replace("test/", "test_labels/")) if tested else table[:, 3]
        )
        assert (table.dtype, table.shape) == (np.float32, (len(scene), 7 if tested else 8))
        assert np.abs(table[:, :3] + record["origin"] - scene.xyz).max() < 1e-4
        assert labels.tolist() == [{0: 1, 900: 2, 5: 0}[code] for code in scene.codes.tolist()]
        assert np.array_equal(table[:, -1], scene.columns["blue"])


@pytest.mark.parametrize("layout", ["pointcept", "open3d-ml"])
def test_a_full_disk_leaves_whole_scenes_and_the_next_run_adds_the_rest(tiles, tmp_path, layout, monkeypatch):
    def until_the_disk_is_full(folder, parts, rows):
        write_arrays(folder, parts, rows)
        if rows > 1000:
            raise OSError(errno.ENOSPC, "No space left on device")

    export_set(tiles, tmp_path / "whole", layout=layout)
    with monkeypatch.context() as patch:
        patch.setattr("fractalgen.generator.export.write_arrays", until_the_disk_is_full)
        with pytest.raises(FractalgenError, match=r"val/0000005_v.*free some space"):
            export_set(tiles, tmp_path / "cut", layout=layout)
    written = {path: path.stat().st_ino for path in (tmp_path / "cut").rglob("*.npy")}
    assert {path.relative_to(tmp_path / "cut").parts[0] for path in written} == {"train"}
    export_set(tiles, tmp_path / "cut", layout=layout)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")
    assert written == {path: path.stat().st_ino for path in written}


def test_workers_write_the_same_files(tiles, tmp_path, command):
    for workers in (1, 2):
        out = tmp_path / str(workers)
        command("export", tiles.folder, "--layout", "pointcept", "--out", out, "--workers", workers)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_a_folder_of_other_work_is_left_as_it_was(tiles, shards, tmp_path):
    export_set(shards, tmp_path / "earlier", layout="pointcept")
    (tmp_path / "mine" / "train").mkdir(parents=True)
    before = contents(tmp_path)
    for source, name, layout, message in [
        (shards, "mine", "pointcept", "other work, such as train"),
        (shards, "shards", "pointcept", "other work"),
        (shards, "earlier", "open3d-ml", "another export, with layout 'pointcept'"),
        (tiles, "earlier", "pointcept", "another export, with other digest"),
    ]:
        with pytest.raises(FractalgenError, match=message):
            export_set(source, tmp_path / name, layout=layout)
    assert contents(tmp_path) == before


def test_a_set_that_cannot_fit_is_refused_before_any_work(tiles, tmp_path, monkeypatch):
    monkeypatch.setattr(Folder, "free_bytes", lambda _: 1e6)
    with pytest.raises(FractalgenError, match="free some space"):
        export_set(tiles, tmp_path, layout="pointcept")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("words", [[], ["--scene", 0, "--layout", "pointcept"]])
def test_the_command_takes_a_scene_or_a_layout(shards, tmp_path, command, words):
    assert "either --scene" in command("export", shards, "--out", tmp_path / "a", *words, fails=True).output


def test_the_pytorch_geometric_loader_of_the_docs_reads_shards(shards, tmp_path, monkeypatch):
    pytest.importorskip("torch_geometric")
    page = (Path(__file__).parents[2] / "docs/export.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    batch = names["batch"]
    assert (batch.pos.shape, batch.batch.shape) == ((4096, 3), (4096,))
    assert set(zip(batch.pos[:, 2].tolist(), batch.y.tolist(), strict=True)) == {(0, 0), (3, 1), (6, -1)}
