"""Each published data set, on a miniature of each layout with its quirks."""

import laspy
import numpy as np
import pytest

from fractalgen.generator.convert import cached
from fractalgen.generator.datasets import demo
from fractalgen.generator.support.errors import FractalgenError

DALES = ("train/5080_54435", "train/5145_54340", "test/5080_54400")


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())


def rows(count, *more):
    return "".join(" ".join(map(str, [n % 7, n // 7, n % 3, *more])) + "\n" for n in range(count))


@pytest.fixture
def save_ply(write_ply):
    def save(path, element, text, **fields):
        fields = {axis: np.arange(18, dtype="f4") * 3 for axis in "xyz"} | fields
        path.parent.mkdir(parents=True, exist_ok=True)
        points = np.rec.fromarrays(list(fields.values()), names=list(fields))
        write_ply(path, {element: points}, "ascii" if text else "binary_little_endian")

    return save


@pytest.mark.parametrize("name", ["dales", "opengf", "s3dis", "arch", "modelnet"])
def test_without_the_data_the_error_says_where_to_get_it_and_where_to_put_it(data, name):
    with pytest.raises(FractalgenError, match=rf"{data}.*https://"):
        cached(name, data)


@pytest.mark.parametrize("layouts", [["las"], ["ply"], ["objects"], ["las", "ply", "objects"]], ids="+".join)
def test_dales(data, tile, save_ply, names, capsys, layouts):
    codes = np.arange(18, dtype="i4") % 9
    for name in DALES:
        if "las" in layouts:
            tile(f"dales_las/{name}.las", codes=codes, points=18)
        if "ply" in layouts:
            save_ply(data / f"dales_ply/{name}.ply", "vertex", True, **{"class": codes})
        if "objects" in layouts:
            fields = {"intensity": codes, "sem_class": codes, "ins_class": codes + 100}
            save_ply(data / f"DALESObjects/{name}_new.ply", "testing", False, **fields)
    shards = cached("dales", data)
    assert names(shards) == {"train": ["5080_54435"], "val": ["5145_54340"], "test": ["5080_54400"]}
    assert shards.code_counts("test") == dict.fromkeys(range(9), 2)
    assert shards.manifest.classes.indices(np.arange(9)).tolist() == list(range(-1, 8))
    assert shards.manifest.columns == (("instance", "intensity") if layouts == ["objects"] else ())
    assert "3 of its 40 scenes" in capsys.readouterr().err
    merged = cached("dales", data, classes="ground=1 roof=8 plants=2").manifest.classes
    assert [entry.asprs for entry in merged] == [2, 6, 5]


@pytest.mark.parametrize("training", ["Training", "Train"])
def test_opengf(data, tile, names, training):
    for name in (f"{training}/Metropolis/S1/S1_1", "Validation/S1_v", "Test/T1", "Test/T2"):
        tile(f"OpenGF/{name}.laz", codes=(0, 1, 2))
    shards = cached("opengf", data)
    assert names(shards) == {"train": ["S1_1"], "val": ["S1_v"], "test": ["T1", "T2"]}
    assert shards.code_counts("test") == {0: 400, 1: 400, 2: 400}
    assert shards.manifest.classes.indices(np.arange(3)).tolist() == [0, 0, 1]
    scoring = shards.manifest.scoring
    assert (scoring.outliers, scoring.terrain_rmse, shards.manifest.asprs_codes) == ((0,), True, False)


def test_s3dis(data, names, capsys):
    for room in ("Area_1/office_1", "Area_5/hallway_6"):
        for name in ("wall_1", "stairs_1", "clutter_12"):
            save(data / "v1.2" / room / f"Annotations/{name}.txt", rows(50, 10, 20, 30))
        save(data / "v1.2" / room / f"{room.partition('/')[2]}.txt", rows(150, 10, 20, 30))
    damaged = "1 2 3 10\x1003 20 30\n"
    save(data / "v1.2/Area_5/hallway_6/Annotations/ceiling_1.txt", damaged + rows(9, 1, 2, 3) + damaged)
    shards = cached("s3dis", data)
    assert names(shards) == {
        "train": ["Area_1/office_1"],
        "val": ["Area_1/office_1"],
        "test": ["Area_5/hallway_6"],
    }
    assert shards.code_counts("test") == {0: 9, 2: 50, 12: 100}
    assert len(set(shards.read(2).columns["instance"])) == 4
    assert set(shards.read(0).columns["blue"]) == {30}
    assert "ceiling_1.txt: dropped 2 as damaged: line 1, 11" in capsys.readouterr().err


def test_s3dis_refuses_a_file_of_bad_rows_and_two_copies(data):
    save(data / "a/Area_1/office_1/Annotations/wall_1.txt", rows(50))
    with pytest.raises(FractalgenError, match="should have 6 values"):
        cached("s3dis", data)
    save(data / "b/Area_1/office_1/Annotations/wall_1.txt", rows(50))
    with pytest.raises(FractalgenError, match="Area_1/office_1 2 times"):
        cached("s3dis", data)


def test_arch(data, names):
    save(data / "Training/8_SMV_chapel_28.txt", rows(70, 9, 8, 7, "5.000000", 0, 0.6, 0.8))
    save(data / "Test/B_SMV_chapel_27to35.txt", rows(9, 9, 8, 7, 9, 0, 0, 1) + rows(9, 9, 8, 7, 0, 0, 0, 1))
    shards = cached("arch", data)
    assert names(shards)["test"] == ["B_SMV_chapel_27to35"]
    assert shards.code_counts() == {0: 9, 5: 70, 9: 9}
    assert shards.manifest.columns == ("red", "green", "blue", "nx", "ny", "nz")
    assert list(shards.manifest.scoring.left_out) == shards.manifest.classes.names[9:] == ["other"]


def test_modelnet(data, names):
    mesh = "OFF{gap}4 2 0\n0 0 0\n{side} 0 0\n0 {side} 0\n0 0 {side}\n3 0 1 2\n3 0 1 3\n"
    for name in ("bed", "chair"):
        save(data / f"{name}/train/{name}_0001.off", mesh.format(gap="", side=900))
        save(data / f"{name}/train/{name}_0002.off", mesh.format(gap="\n", side=0.01).replace("\n", "\r\n"))
    save(data / "chair/test/chair_0003.off", mesh.format(gap="\n", side=1))
    shards = cached("modelnet", data)
    assert (shards.manifest.scale, shards.manifest.classes.names) == ("objects", ["bed", "chair"])
    assert names(shards)["val"] == ["bed_0002", "chair_0002"]
    assert [scene.label for scene in shards] == [0, 1, 0, 1, 1]
    assert [np.ptp(scene.xyz, axis=0).max() for scene in shards] == pytest.approx([2] * 5, abs=0.002)


def test_the_demo_writes_its_own_tiles_once(data, names, monkeypatch):
    monkeypatch.setattr(demo, "TILES", {"train": 1, "val": 1, "test": 1})
    shards = cached("demo", data)
    assert names(shards) == {"train": ["tile_0"], "val": ["tile_1"], "test": ["tile_2"]}
    assert {2, 5, 6} <= set(laspy.read(data / "test/tile_2.laz").classification)
    assert cached("demo", data).manifest.source == shards.manifest.source
