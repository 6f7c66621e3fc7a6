import json
import shutil
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
import rasterio
import torch
from distributed import LocalCluster

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import files, ply
from fractalgen.generator.io.scene import concatenate
from fractalgen.generator.recipes import survey
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import locked
from fractalgen.trainer.delivery.inputs import InputFile
from fractalgen.trainer.delivery.output_folder import STATE
from fractalgen.trainer.inference import neighbours, pipeline
from fractalgen.trainer.jobs.predict import classify, predict
from fractalgen.trainer.weights.format import Weights

CORNER = np.array([700_000.0, 6_600_000.0, 120.0])
RETURNS = ("return_number", "number_of_returns")
FOOT = 0.3048


@pytest.fixture(scope="module")
def scene():
    config = survey.Config(density=4.0, width=80.0, slope=8.0, hall_length=20.0)
    made = survey.scene(survey.prepare(config, 1), 0)
    made = made.take(made.codes != survey.CLASSES.names.index("noise"))
    return replace(made, xyz=made.xyz.round(2) + CORNER)


@pytest.fixture(scope="module")
def expected(scene):
    return classify(scene.xyz, **{name: scene.columns[name] for name in RETURNS})


def write(path, scene, crs=2154, point_format=6, **fields):
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.offsets, header.scales = np.zeros(3), np.full(3, 0.01)
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.x, las.y, las.z = scene.xyz.T
    for name, values in {**{name: scene.columns[name] for name in RETURNS}, **fields}.items():
        las[name] = values
    path.parent.mkdir(exist_ok=True)
    las.write(path)
    return path


def codes_of(path):
    return concatenate(list(files.read_parts(path))).codes


def classified(path, **options):
    report = predict([path], path.parent / "out", **options)
    assert report.failures == []
    return codes_of(path.parent / "out" / path.name)


def with_points(scene, xyz):
    return concatenate([scene, replace(scene.take(np.arange(len(xyz))), xyz=np.array(xyz, float))])


def small(scene):
    return scene.take(np.abs(scene.xyz - CORNER)[:, :2].max(axis=1) < 15)


def cut_in_four(folder, scene, overlap=0.0):
    """The rows of each tile, by its name."""
    x, y, _ = (scene.xyz - CORNER).T
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    held = [(a * (x - 0.005) > -overlap) & (b * (y - 0.005) > -overlap) for a, b in signs]
    return {write(folder / f"{i}.laz", scene.take(rows)).name: rows for i, rows in enumerate(held)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_file_gets_the_classes_of_its_array_and_they_are_mostly_right(tmp_path, scene, expected):
    report = predict([write(tmp_path / "a.laz", scene)], tmp_path / "out")
    codes = codes_of(tmp_path / "out/a.laz")
    assert np.mean(codes == expected) > 0.999
    assert np.mean((codes == 2) == (scene.codes == survey.CLASSES.names.index("ground"))) > 0.85
    assert report.counts == dict(zip(*np.unique(codes, return_counts=True), strict=True))
    assert f"{report.counts[2]:,}" in next(line for line in str(report).splitlines() if "ground" in line)
    assert sorted(path.name for path in (tmp_path / "out" / STATE).iterdir()) == [".lock", "receipts"]


@pytest.mark.parametrize(
    ("factors", "crs", "units"),
    [
        ((FOOT, FOOT, FOOT), 2994, None),
        ((1, 1, FOOT), "EPSG:2991+8228", None),
        ((FOOT, FOOT, 1), None, "ft,m"),
    ],
)
def test_feet_far_away_and_shuffled_give_the_same_classes(tmp_path, scene, expected, factors, crs, units):
    order = np.random.default_rng(0).permutation(len(scene))
    moved = replace(scene, xyz=(scene.xyz + np.array([-3210.37, -5e6 + 0.21, 777.77])) / factors).take(order)
    assert np.mean(classified(write(tmp_path / "a.laz", moved, crs), units=units) == expected[order]) >= 0.99


def test_outliers_become_noise_and_disturb_nothing(tmp_path, scene, expected):
    outliers = [scene.xyz[0] + [0, 0, 1000], scene.xyz[9] - [0, 0, 300], [0, 0, 0], [0, 0, 0]]
    codes = classified(write(tmp_path / "a.laz", with_points(scene, outliers)))
    assert codes[len(scene) :].tolist() == [18, 7, 7, 7]
    assert np.mean(codes[: len(scene)] == expected) > 0.999


def test_noise_withheld_points_and_foreign_codes_stay(tmp_path, scene, expected):
    count, noisy = len(scene), with_points(scene, scene.xyz[::50] - [0, 0, 4])
    given, withheld = np.full(len(noisy), 7), np.zeros(len(noisy), bool)
    given[:count], given[:count:100], given[count::2], withheld[count::2] = 6, 10, 1, True
    codes = classified(
        write(tmp_path / "a.laz", noisy, point_format=1, classification=given, withheld=withheld)
    )
    assert np.array_equal(codes[given != 6], given[given != 6])
    assert np.mean((codes[:count] == expected)[given[:count] == 6]) > 0.999
    report = predict([tmp_path / "a.laz"], tmp_path / "out")
    assert report.kept == {
        "withheld": withheld.sum(),
        "code 7 (noise)": np.sum(given == 7),
        "code 10 (the model writes no such class)": np.sum(given == 10),
    }
    assert f"{np.sum(given != 6):,} points kept their input class" in str(report)
    assert 10 not in classified(tmp_path / "a.laz", keep="none")


@pytest.mark.parametrize("overlap", [0.0, 10.0])
@pytest.mark.parametrize("together", [0, neighbours.GROUP_POINTS])
def test_tiles_leave_no_seam_in_classes_or_terrain(tmp_path, scene, expected, monkeypatch, overlap, together):
    monkeypatch.setattr(neighbours, "GROUP_POINTS", together)
    tiles = cut_in_four(tmp_path / "in", scene, overlap)
    predict([tmp_path / "in"], tmp_path / "out", dtm=1.0)
    predict([write(tmp_path / "whole.laz", scene)], tmp_path / "out", dtm=1.0)
    seam = np.abs(scene.xyz - CORNER)[:, :2].min(axis=1) < 3
    for name, rows in tiles.items():
        assert np.mean((codes_of(tmp_path / "out" / name) == expected[rows])[seam[rows]]) >= 0.99
        with (
            rasterio.open(tmp_path / f"out/{name[0]}.tif") as part,
            rasterio.open(tmp_path / "out/whole.tif") as whole,
        ):
            assert part.crs.to_epsg() == 2154
            misses = part.read(1) - whole.read(1, window=whole.window(*part.bounds))
            assert np.median(np.abs(misses)) < 0.001
            assert np.sqrt(np.mean(misses**2)) < 0.2


def test_two_runs_a_full_disk_and_a_cluster_give_the_same_bytes(tmp_path, scene, monkeypatch):
    cut_in_four(tmp_path / "in", small(scene))
    monkeypatch.setattr(neighbours, "GROUP_POINTS", 0.8 * len(small(scene)))
    decoded, parts = [], InputFile.parts
    monkeypatch.setattr(InputFile, "parts", lambda self, folder: decoded.append(1) or parts(self, folder))

    def run(name, **options):
        decoded.clear()
        assert (
            len(predict([tmp_path / "in"], tmp_path / name, hag=True, dtm=1.0, chm=1.0, **options).written)
            == 4
        )
        return contents(tmp_path / name)

    first = run("first")
    assert len(decoded) == 4
    monkeypatch.setattr(pipeline, "KEPT_BYTES", 0)
    assert run("cramped") == first
    assert 4 < len(decoded) <= 16
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **settings) as cluster:
        assert run("spread", scheduler=cluster.scheduler_address) == first


def test_heights_confidence_and_terrain_are_in_the_files_units_and_agree(tmp_path, scene):
    write(tmp_path / "a.laz", replace(scene, xyz=(scene.xyz - [0, 5e6, 0]) / FOOT), 2994)
    codes = classified(tmp_path / "a.laz", hag=True, confidence=True, dtm=2.0)
    las = laspy.read(tmp_path / "out/a.laz")
    metres = las["HeightAboveGround"] * FOOT
    assert np.median(np.abs(metres[codes == 2])) < 0.1
    plants = np.isin(codes, [3, 4, 5])
    assert np.mean(codes[plants] == 3 + np.digitize(metres[plants], [0.5, 2])) > 0.999
    assert 0 <= las["confidence"].min() < 0.7 < np.median(las["confidence"]) <= las["confidence"].max() <= 1
    with rasterio.open(tmp_path / "out/a.tif") as model:
        rows, columns = np.array(rasterio.transform.rowcol(model.transform, *las.xyz.T[:2]), int)
        under = model.read(1)[rows, columns]
        assert model.res == (2, 2)
    assert np.median(np.abs(las.z - las["HeightAboveGround"] - under)) < 0.3


def test_ply_and_text_get_the_same_classes_and_metres_are_said(tmp_path, scene, capsys):
    scene = replace(small(scene), columns={}, codes=np.full(len(small(scene)), 999, np.uint16))
    ply.write_scene(tmp_path / "a.ply", scene, survey.CLASSES)
    np.savetxt(tmp_path / "b.csv", scene.xyz, "%.2f", ",", header="X,Y,Z", comments="")
    predict([tmp_path], tmp_path / "out")
    assert "metres are assumed" in capsys.readouterr().err
    for name in ("a.ply", "b.csv"):
        assert np.mean(codes_of(tmp_path / "out" / name) == classify(scene.xyz)) > 0.999


def test_a_batch_goes_on_past_bad_files(tmp_path, scene):
    whole = write(tmp_path / "in/good.laz", small(scene)).read_bytes()
    write(tmp_path / "in/none.laz", scene.take(np.arange(0)))
    write(tmp_path / "in/tiny.las", scene.take(np.zeros(2, int)), crs=None)
    write(tmp_path / "in/hidden.las", scene.take(np.arange(3)), withheld=np.ones(3, bool))
    for name, data in {"cut.laz": whole[:-3000], "empty.las": b"", "junk.laz": b"junk" * 99}.items():
        (tmp_path / "in" / name).write_bytes(data)
    report = predict([tmp_path / "in", tmp_path / "missing.laz"], tmp_path / "out", hag=True, confidence=True)
    assert sorted(contents(tmp_path / "out")) == ["good.laz", "hidden.las", "none.laz", "tiny.las"]
    for failure, name in zip(
        report.failures, ["cut.laz", "empty.las", "junk.laz", "missing.laz"], strict=True
    ):
        assert name in failure
        assert "\n" not in failure


def test_wrong_header_bounds_and_duplicates_change_nothing(tmp_path, scene, expected):
    data = bytearray(write(tmp_path / "a.las", concatenate([scene, scene])).read_bytes())
    data[179:227] = bytes(48)
    (tmp_path / "a.las").write_bytes(data)
    first, second = classified(tmp_path / "a.las").reshape(2, -1)
    assert np.array_equal(first, second)
    assert np.mean(first == expected) >= 0.99


@pytest.mark.parametrize(("pulses", "width", "repeats"), [(0.1, 400.0, 1), (50.0, 20.0, 20)])
def test_ground_is_found_from_a_tenth_to_a_thousand_points_a_square_metre(pulses, width, repeats):
    made = survey.scene(survey.prepare(survey.Config(density=pulses, width=width, slope=8.0), 1), 0)
    made = concatenate([made] * repeats)
    jitter = np.random.default_rng(0).normal(0, [0.05, 0.05, 0.005], made.xyz.shape)
    codes = classify(made.xyz + jitter, **{name: made.columns[name] for name in RETURNS})
    assert np.mean((codes == 2) == (made.codes == survey.CLASSES.names.index("ground"))) > 0.75


def test_a_finished_file_is_skipped_only_while_all_it_came_from_is_the_same(tmp_path, scene):
    west = small(scene).take(small(scene).xyz[:, 0] < CORNER[0])
    write(tmp_path / "in/a.laz", west)
    write(tmp_path / "in/far.laz", replace(west, xyz=west.xyz + 5000))

    def redone(**options):
        report = predict([tmp_path / "in"], tmp_path / "out", **options)
        assert report.counts.total() == sum(len(codes_of(path)) for path in (tmp_path / "in").iterdir())
        assert all(f"skipped {path}" in str(report) for path in report.skipped)
        return sorted(path.stem for path in report.written)

    assert redone() == ["a", "far"]
    assert redone() == []
    write(tmp_path / "in/far.laz", replace(west, xyz=west.xyz + 5001))
    assert redone() == ["far"]
    write(tmp_path / "in/beside.laz", replace(west, xyz=west.xyz + np.array([15, 0, 0])))
    assert redone() == ["a", "beside"]
    (tmp_path / "out/a.laz").unlink()
    assert redone() == ["a"]
    assert redone(keep="2") == ["a", "beside", "far"]
    replace(Weights.load("shipped"), provenance={"copy": True}).save(tmp_path / "other.safetensors")
    assert redone(keep="2", weights=tmp_path / "other.safetensors") == ["a", "beside", "far"]


def test_the_outputs_of_an_earlier_version_are_made_again(tmp_path, scene):
    path = write(tmp_path / "a.laz", small(scene))
    classified(path)
    record = tmp_path / "out" / STATE / "receipts/a.laz.json"
    earlier = {"format_version": 1, "settings": "0", "survey": {}, "lenders": [], "counts": {}}
    record.write_text(json.dumps(earlier | {"outputs": json.loads(record.read_text())["outputs"]}))
    assert predict(path, tmp_path / "out").written == [tmp_path / "out/a.laz"]


def test_the_terrain_follows_the_class_named_ground(tmp_path, scene):
    shipped = Weights.load("shipped")
    classes = ClassMap.parse("ground=1 vegetation=2 building=3")
    rows = tuple({1: 1, 0: 0, 3: 0}.get(row, 2) for row in shipped.rows)
    replace(shipped, classes=classes, rows=rows).save(tmp_path / "w.safetensors")
    codes = classified(write(tmp_path / "a.laz", scene), weights=tmp_path / "w.safetensors", hag=True)
    heights = laspy.read(tmp_path / "out/a.laz")["HeightAboveGround"]
    assert np.median(np.abs(heights[codes == 1])) < 0.1
    assert np.median(heights[codes == 2]) > 1


def test_other_work_in_the_output_folder_is_never_replaced(tmp_path, scene):
    path = write(tmp_path / "a.laz", small(scene))
    classified(path)
    shutil.copy(path, tmp_path / "out/a.laz")
    assert "was edited" in predict([path], tmp_path / "out", hag=True).failures[0]
    shutil.rmtree(tmp_path / "out" / STATE)
    assert "holds other work" in predict([path], tmp_path / "out").failures[0]
    assert (tmp_path / "out/a.laz").read_bytes() == path.read_bytes()
    with locked(Folder(tmp_path / "out" / STATE)), pytest.raises(FractalgenError, match="another process"):
        predict([path], tmp_path / "out")


def test_a_file_of_waveforms_goes_with_its_points(tmp_path, scene):
    (tmp_path / "a.wdp").write_bytes(b"samples")
    classified(write(tmp_path / "a.laz", small(scene), point_format=9))
    assert (tmp_path / "out/a.wdp").read_bytes() == b"samples"


def test_an_interrupted_copy_leaves_nothing(tmp_path, scene, monkeypatch):
    def interrupted(self, folder, target, *_):
        target.write_bytes(b"LASF")
        raise KeyboardInterrupt

    monkeypatch.setattr(InputFile, "copy", interrupted)
    with pytest.raises(KeyboardInterrupt):
        predict([write(tmp_path / "a.laz", small(scene))], tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").rglob("*") if path.is_file()] == [".lock"]


def test_a_code_that_a_format_cannot_hold_is_refused_before_any_work(tmp_path, scene):
    write(tmp_path / "in/a.laz", small(scene))
    write(tmp_path / "in/b.laz", small(scene), point_format=1)
    with pytest.raises(FractalgenError, match=r"b\.laz.*up to 31.*building is written as 64"):
        predict([tmp_path / "in"], tmp_path / "out", codes="building=64")
    assert not (tmp_path / "out").exists()


def test_a_model_that_needs_a_missing_feature_says_which(tmp_path, scene):
    shipped = Weights.load("shipped")
    stems = {name: tensor for name, tensor in shipped.tensors.items() if name.endswith(".by_feature.returns")}
    colours = {
        name.replace(".returns", ".colour"): torch.zeros_like(tensor) for name, tensor in stems.items()
    }
    spec = replace(shipped.spec, features=(*shipped.spec.features, "colour"))
    replace(shipped, spec=spec, tensors={**shipped.tensors, **colours}).save(tmp_path / "w.safetensors")
    black = write(tmp_path / "a.laz", small(scene), point_format=7)
    assert (
        "blue, green, red"
        in predict([black], tmp_path / "out", weights=tmp_path / "w.safetensors").failures[0]
    )
    with pytest.raises(FractalgenError, match="blue, green, red"):
        classify(scene.xyz, weights=tmp_path / "w.safetensors")


def test_a_model_without_ground_measures_heights_from_the_files_own(tmp_path, scene):
    shipped, ground = Weights.load("shipped"), scene.codes == survey.CLASSES.names.index("ground")
    rows = (0,) * len(shipped.rows)
    model = replace(shipped, classes=ClassMap.parse("tree=5"), rows=rows, trusted=("tree",))
    model.save(tmp_path / "w.safetensors")
    path = write(tmp_path / "a.laz", scene, classification=2 * ground)
    codes = classified(path, weights=tmp_path / "w.safetensors", keep=[2])
    assert np.array_equal(codes == 2, ground)
    assert set(codes[~ground]) == {3, 4, 5}


@pytest.mark.parametrize(
    ("xyz", "columns", "message"),
    [
        (np.zeros((4, 2)), {}, "shape of xyz"),
        ([[0, 0, 0], [0, 0, np.nan]], {}, "point 1 is not finite"),
        (np.zeros((4, 3)), {"returns": np.ones(4)}, "return_number"),
        (np.zeros((4, 3)), {"intensity": np.ones(3)}, "shape of intensity"),
        (np.zeros((4, 3)), {"red": np.full(4, 4000)}, "0 to 255"),
    ],
)
def test_a_bad_array_is_refused(xyz, columns, message):
    with pytest.raises(FractalgenError, match=message):
        classify(xyz, **columns)


def test_every_public_sample_is_classified_or_refused_for_its_reason(tmp_path, real_data):
    report = predict([real_data / "formats"], tmp_path)
    reasons = {
        "epsg_4326.las": "degrees",
        "test_epsg_4326x3.las": "degrees",
        "no_vertex.ply": "x, y and z",
        "utm17_3.txt": "line 5",
    }
    for failure, (name, reason) in zip(report.failures, reasons.items(), strict=True):
        assert name in failure
        assert reason in failure
    assert len(report.written) == len(files.point_files(real_data / "formats")) - len(reasons)
