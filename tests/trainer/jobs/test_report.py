"""Reports on small made-up deliveries, in which each fault is planted and known."""

import json
import os
import re
import shutil
import subprocess
import sys

import laspy
import numpy as np
import pyproj
import pytest
from scipy.interpolate import LinearNDInterpolator

from fractalgen.generator import FractalgenError
from fractalgen.trainer import report
from fractalgen.trainer.delivery.report import page
from fractalgen.trainer.evaluation.compare import compare

CORNER = np.array([500_000.0, 5_000_000.0, 0.0])
UTM = "EPSG:32632"


class Land:
    """A square of rolling ground at 4 points/m2. Its coordinates are relative to ``CORNER``."""

    def __init__(self, west=0, side=100, slope=0.1):
        rng = np.random.default_rng(west)
        self.x, self.y = rng.uniform(0, side, (2, 4 * side**2)) + np.array([[west], [0]])
        self.z = 200 + slope * self.x + np.sin(self.y / 9) + rng.normal(0, 0.02, len(self.x))
        self.codes = np.full(len(self.x), 2, np.uint8)

    def near(self, x, y, half):
        return (np.abs(self.x - x) < half) & (np.abs(self.y - y) < half)

    def nearest(self, x, y):
        return np.hypot(self.x - x, self.y - y).argmin()

    def write(self, path, crs=UTM, unit=1.0, kept=slice(None), **dimensions):
        header = laspy.LasHeader(version="1.4", point_format=6)
        header.offsets, header.scales = CORNER / unit, np.full(3, 0.001)
        if crs:
            header.add_crs(pyproj.CRS(crs))
        if "confidence" in dimensions:
            header.add_extra_dim(laspy.ExtraBytesParams("confidence", np.float32))
        las = laspy.LasData(header)
        las.x, las.y, las.z = (np.column_stack([self.x, self.y, self.z]) + CORNER)[kept].T / unit
        for name, values in {"classification": self.codes, **dimensions}.items():
            las[name] = values[kept]
        path.parent.mkdir(parents=True, exist_ok=True)
        las.write(path)


@pytest.fixture
def tiles(tmp_path):
    return tmp_path / "tiles"


@pytest.fixture
def run(tiles, tmp_path):
    return lambda **options: report(tiles, tmp_path / "out", **options)


def found(result):
    return [(p["kind"], round(p["x"] - CORNER[0]), round(p["y"] - CORNER[1])) for p in result.places]


def near(kind, x, y, within=2):
    return (kind, pytest.approx(x, abs=within), pytest.approx(y, abs=within))


@pytest.mark.parametrize("slope", [0.1, 1.2])
def test_clean_tiles_have_true_figures_and_no_places(run, tiles, slope):
    for west in (0, 100):
        land = Land(west, slope=slope)
        house = land.near(west + 50, 50, 15)
        land.z[house], land.codes[house] = land.z[house].max() + 4, 6
        land.z[land.y > 80] += 3  # a terrace
        land.z += np.maximum(12 - np.hypot(land.x - 20, land.y - 20), 0)  # a steep hill
        land.write(tiles / f"{west}.laz")
    figures = run().figures
    assert (figures["places"], figures["notices"], figures["failures"]) == ([], [], [])
    summary = figures["summary"]
    assert (summary["points"], summary["void_area"], list(summary["classes"])) == (80_000, 0, ["2", "6"])
    assert (summary["area"], summary["pulse_density"]) == pytest.approx((20_000, 4), rel=0.02)


@pytest.mark.parametrize("slope", [0.1, 0.8])
def test_single_points_and_whole_roofs_are_found_and_ranked(run, tiles, slope):
    land = Land(slope=slope)
    land.z[land.nearest(20, 20)] += 8
    land.z[land.nearest(80, 15)] -= 4
    land.z[land.near(60, 70, 15)] += 10
    land.write(tiles / "a.laz")
    result = run()
    assert found(result) == [near("spike", 60, 70), near("spike", 20, 20), near("pit", 80, 15)]
    assert [place["size"] for place in result.places] == pytest.approx([10, 8, 4], abs=1)
    assert result.places[0]["area"] == pytest.approx(900, rel=0.1)


def test_noise_and_withheld_points_are_counted_and_make_no_places(run, tiles):
    land = Land()
    land.z[:3] += [-50, 900, 20]
    land.codes[:2] = 7, 18
    land.write(tiles / "a.laz", withheld=np.arange(len(land.z)) == 2)
    summary = run().figures["summary"]
    assert (summary["places"], summary["withheld"], summary["classes"]) == (
        0,
        1,
        {"2": 39_998, "7": 1, "18": 1},
    )


def test_gaps_low_buildings_low_confidence_and_outliers(run, tiles):
    land = Land(side=150)
    land.codes[land.near(30, 30, 20)] = 5
    land.codes[land.near(110, 30, 6)] = 6
    bird = land.nearest(30, 120)
    land.z[bird], land.codes[bird] = 900, 1
    confidence = np.where(land.near(110, 110, 12), 0.5, np.where(land.x < 60, 0, 0.99))
    land.write(tiles / "a.laz", confidence=confidence)
    expected = [
        ("gap", 30, 30),
        ("low_building", 110, 30),
        ("low_confidence", 110, 110),
        ("outlier", 30, 120),
    ]
    assert sorted(found(run())) == [near(*place, within=4) for place in expected]


def test_a_strip_without_points_is_a_void_and_a_concave_outline_is_not(run, tiles):
    land = Land()
    land.write(tiles / "corner.laz", kept=(land.x < 40) | (land.y < 40))
    land.write(tiles / "strip.laz", kept=np.abs(land.x - 50) > 10)
    corner, strip = run().figures["tiles"]
    assert (corner["area"], corner["void_area"]) == (pytest.approx(6400, rel=0.03), 0)
    assert strip["void_area"] == pytest.approx(2000, rel=0.25)


def test_a_distant_point_does_not_stretch_its_tile(run, tiles):
    land = Land()
    land.x[0] += 80_000
    land.write(tiles / "a.laz")
    result = run()
    assert result.figures["tiles"][0]["bounds"] == pytest.approx(
        [500_000, 5_000_000, 500_100, 5_000_100], abs=1
    )
    assert [place["kind"] for place in result.places] == ["outlier"]


def test_a_step_between_tiles_is_one_place_on_their_edge(run, tiles):
    for west in (0, 100, 200):
        land = Land(west, slope=0.5)
        land.z += 0.3 * (west == 200)
        land.write(tiles / f"{west}.laz")
    land.z += 50
    land.write(tiles / "same_grid.laz", crs="EPSG:32633")
    (place,) = run().places
    assert (place["kind"], place["tile"], "100.laz" in place["description"]) == ("step", "200.laz", True)
    assert (place["x"], place["size"]) == (pytest.approx(500_200, abs=1), pytest.approx(0.3, abs=0.04))


@pytest.mark.parametrize(("crs", "unit"), [(UTM, 1.0), ("EPSG:2264", 1200 / 3937), (None, 1.0)])
def test_places_are_in_wgs_84_or_else_say_that_they_are_not(run, tiles, tmp_path, crs, unit):
    land = Land()
    land.z[spike := land.nearest(50, 50)] += 8
    land.write(tiles / "a.laz", crs, unit)
    result, review = run(), json.loads((tmp_path / "out/review.geojson").read_text(encoding="utf-8"))
    place = (CORNER[:2] + np.array([land.x[spike], land.y[spike]])) / unit
    expected = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*place) if crs else place
    (feature,) = review["features"]
    assert feature["geometry"]["coordinates"] == pytest.approx(expected, abs=1e-6 if crs else 0.01)
    assert feature["properties"]["size"] == pytest.approx(8, abs=0.2)
    assert ("not in WGS 84" in review["description"]) == (crs is None)
    assert any("not in WGS 84" in notice for notice in result.figures["notices"]) == (crs is None)


@pytest.mark.parametrize(("crs", "unit"), [(UTM, 1.0), ("EPSG:2264", 1200 / 3937)])
def test_check_points_are_measured_on_the_triangulation_of_all_ground(run, tiles, tmp_path, crs, unit):
    lands, rng = [Land(0), Land(100)], np.random.default_rng(1)
    for index, land in enumerate(lands):
        crowns = (land.y > 50) & (rng.random(len(land.y)) < 0.7)
        land.z[crowns], land.codes[crowns] = land.z[crowns] + 15, 5
        land.write(tiles / f"{index}.laz", crs, unit)
    ground = np.hstack([np.array([land.x, land.y, land.z])[:, land.codes == 2] for land in lands]).T
    xy = np.column_stack([np.linspace(20, 180, 41), np.where(np.arange(41) % 2, 75, 25)])  # one on the seam
    errors = rng.normal(0.03, 0.1, len(xy))
    xyz = (
        np.column_stack([xy, LinearNDInterpolator(ground[:, :2], ground[:, 2])(xy) - errors]) + CORNER
    ) / unit
    rows = [f"p{index},{x},{y},{z}" for index, (x, y, z) in enumerate(xyz)]
    (table := tiles / "points.csv").write_text("\n".join(["name,e,n,z", *rows, "far,1,2,3"]))
    checked = run(checkpoints=table).figures["checkpoints"]
    assert [point["error"] for point in checked["points"][:-1]] == pytest.approx(errors, abs=0.002)
    assert checked["points"][-1]["not_measured"] == "outside the delivery"
    assert (checked["open"]["count"], checked["vegetated"]["count"]) == (21, 20)
    assert checked["open"]["rmse_z"] == pytest.approx(np.sqrt(np.mean(errors[::2] ** 2)), abs=0.001)
    assert checked["vegetated"]["percentile_95"] == pytest.approx(
        np.percentile(abs(errors[1::2]), 95), abs=0.002
    )


def test_check_points_in_other_coordinates_or_units_are_not_passed_over(run, tiles, tmp_path):
    Land().write(tiles / "a.laz")
    (table := tmp_path / "points.csv").write_text("x,y,z\n5000050,500050,200\n")
    assert "no check point lies in the delivery" in run(checkpoints=table).failures[0]
    table.write_text("x,y,z (ft)\n500050,5000050,672\n")
    with pytest.raises(FractalgenError, match="in feet"):
        run(checkpoints=table)


def test_a_reference_for_some_tiles_gives_the_scores_of_evaluate(run, tiles):
    for west in (0, 100, 200):
        land = Land(west)
        land.codes[land.y > 60], land.codes[land.y > 90] = 5, 0
        if west < 200:
            land.write(tiles / "truth" / f"{west}.laz", kept=slice(None, -1 if west else None))
        land.codes[land.y > 55], land.codes[land.y < 3] = 4, 9
        land.write(tiles / f"{west}.laz")
    result = run(reference=tiles / "truth")
    scores, expected = (
        result.figures["reference"],
        compare({tiles / "truth/0.laz": tiles / "0.laz"}, "ground=2 vegetation=5,4,3"),
    )
    assert (scores["class_map"], scores["tiles"]) == ("ground=2 vegetation=5,4,3", 1)
    assert (scores["miou"], scores["confusion"]) == (expected.miou, expected.matrix[:, :-1].tolist())
    assert [tile["points"] for tile in result.figures["tiles"]] == [40_000] * 3
    assert ["100.laz ends after" in failure for failure in result.failures] == [True]
    assert result.page.read_text(encoding="utf-8").count('"errors":"') == 1


def test_odd_files_are_named_and_the_rest_go_on(run, tiles):
    land = Land(side=30)
    for name, kept in (("good", slice(None)), ("empty", slice(0)), ("one", slice(1)), ("cut", slice(None))):
        land.write(tiles / f"{name}.laz", kept=kept)
    (tiles / "cut.laz").write_bytes((tiles / "cut.laz").read_bytes()[:-999])
    land.codes[:] = 7
    land.write(tiles / "noise.laz")
    (tiles / "text.csv").write_text("x,y,z,class\n1,1,1,2\n5,1,1,2\n1,9,1,2\n3,3,9,1\n")
    result = run()
    assert ["cut.laz" in failure for failure in result.failures] == [True]
    assert [tile.get("points") for tile in result.figures["tiles"]] == [None, 0, 3600, 3600, 1, 4]
    assert result.figures["notices"][:2] == [
        "There are no points in empty.laz.",
        "There is no ground (class 2) in noise.laz.",
    ]


def test_only_what_changed_is_read_again(run, tiles, tmp_path):
    for west in (0, 100, 200):
        Land(west, side=30).write(tiles / f"{west}.laz")
    first, second = run(), run()
    assert (first.reused, second.reused, first.figures["tiles"]) == (0, 3, second.figures["tiles"])
    land = Land(100, side=30)
    land.z[land.nearest(115, 15)] += 5
    land.write(tiles / "100.laz")
    third = run()
    assert (third.reused, len(third.places)) == (2, 1)
    (table := tmp_path / "points.csv").write_text("x,y,z\n500215,5000015,222\n")
    assert run(checkpoints=table).reused == 2
    record = min((tmp_path / "out").rglob("*.npz"))
    record.write_bytes(record.read_bytes()[:-50])
    assert run().reused == 2
    assert run(units="m").reused == 0


def test_other_work_and_edited_outputs_are_never_replaced(run, tiles, tmp_path):
    Land(side=30).write(tiles / "a.laz")
    with pytest.raises(FractalgenError, match="holds other work"):
        report(tiles, tiles)
    run()
    (review := tmp_path / "out/review.geojson").write_text("my remarks")
    with pytest.raises(FractalgenError, match=r"review\.geojson was edited"):
        run()
    assert review.read_text() == "my remarks"
    review.unlink()
    assert (run().reused, review.exists()) == (1, True)


def test_the_pictures_share_a_fixed_number_of_bytes(run, tiles, monkeypatch):
    for west in range(0, 400, 100):
        Land(west).write(tiles / f"{west}.laz")

    def picture_bytes():
        pictures = re.findall(r'"UklGR[^"]+', run().page.read_text(encoding="utf-8"))
        assert len(pictures) == 12
        return sum(map(len, pictures)) * 3 / 4

    monkeypatch.setattr(page, "_EVERY_TILE_BYTES", room := int(picture_bytes() / 2))
    assert picture_bytes() < 1.05 * room


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_the_page_and_shows_names_as_text(run, tiles, tmp_path):
    name = "<img src=x> & {data} <!--<script>.laz"
    land = Land(side=30)
    land.z[land.nearest(15, 15)] += 5
    for path in (tiles / name, tiles / "other.laz", tmp_path / "truth" / name):
        land.write(path)
    (table := tmp_path / "points.csv").write_text("name,x,y,z\n</script><u>p</u>,500005,5000005,201\n")
    result = run(checkpoints=table, reference=tmp_path / "truth")
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync dump-dom"
    )
    flags += " disable-component-update" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run(
        ["chromium", *words, result.page.as_uri()], capture_output=True, check=True, timeout=120
    )
    shown = done.stdout.decode().partition("<main>")[2].partition("</main>")[0]
    assert re.findall(r'<section id="(\w+)"', shown) == [
        "map",
        "tile",
        "places",
        "checkpoints",
        "reference",
        "tiles",
    ]
    assert "Tile </span>&lt;img src=x&gt; &amp; {data} &lt;!--&lt;script&gt;.laz</h2>" in shown
    assert "&lt;/script&gt;&lt;u&gt;p&lt;/u&gt;" in shown
    assert not re.search("<img|<u>|undefined|NaN", shown)


def test_it_needs_no_torch():
    program = "import sys; from fractalgen.trainer import report; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_vendors_town_tiles_are_quiet(real_data, tmp_path):
    (tmp_path / "tiles").mkdir()
    for path in (real_data / "airborne/train").glob("fr_town_*"):
        shutil.copy(path, tmp_path / "tiles")
    summary = report(tmp_path / "tiles", tmp_path / "out").figures["summary"]
    assert (summary["tiles"], summary["places"]) == (6, 0)
