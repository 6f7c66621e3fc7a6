"""The terrain stage, driven by made-up probabilities."""

import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.scene import Scene
from fractalgen.trainer.inference import terrain
from fractalgen.trainer.inference.neighbours import Survey
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.tile import Tile, origin_of

CLASSES = ClassMap.parse("ground=2 vegetation=5 building=6 water=9 bridge=17 noise=7")
GROUND, PLANT, ROOF, WATER, DECK, NOISE = range(6)


def label(xyz, said, chance=None, *, classes=CLASSES, given=0, band=None, **options):
    """Label points that the network gives to the classes ``said``, but for their ``chance`` of the first."""
    rules = replace(OutputCodes.of(classes, classes.names, **options), ground_band=band)
    probabilities = np.eye(len(classes), dtype=np.float32)[np.broadcast_to(said, len(xyz))]
    if chance is not None:
        probabilities *= 1 - chance[:, None]
        probabilities[:, 0] += chance
    scene = Scene(xyz=xyz, codes=np.broadcast_to(given, len(xyz)).astype(np.uint16))
    blocks = []
    with tempfile.TemporaryDirectory() as folder:
        tile = Tile([scene], Path(folder), rules, cell=2.0)
        origin = origin_of([tile.extent.lowest])
        seen = tile.read(tile.classified_box(origin), origin)
        found = terrain.label_tile(
            tile,
            Survey(origin=origin, density=tile.count / tile.extent.area),
            [(seen, probabilities[seen.columns["row"]])],
            heights=True,
            on_block=blocks.append,
        )

    def dtm(x, y):
        xy, z = np.column_stack([x, y]) - origin[:2], np.full(len(x), np.nan)
        for box, surface, _ in blocks:
            inside = box.holds(xy) & surface.covers(xy)
            z[inside] = surface.at(xy[inside]) + origin[2]
        return z

    return SimpleNamespace(codes=found.codes, heights=found.heights, dtm=dtm)


def scattered(side, density):
    return np.random.default_rng(0).uniform(0, side, (2, int(side**2 * density)))


def square(x, y, middle, half):
    return np.maximum(abs(x - middle), abs(y - middle)) < half


def forest():
    """A steep hill where one point in twenty is ground, and some crowns and shrubs pass for it."""
    x, y = scattered(120, 8)
    index, rng = np.arange(len(x)), np.random.default_rng(1)
    above = np.where(index % 20, rng.uniform(3, 20, len(x)), 0)
    xyz = np.column_stack([x, y, above - 0.7 * np.hypot(np.hypot(x - 60, y - 60), 5)])
    return xyz, above, np.where(above == 0, 0.9, 0.7 * (index % 301 == 1))


@pytest.mark.parametrize(("side", "density"), [(100, 10), (400, 0.3)])
def test_a_slope_runs_on_under_a_building_and_across_blocks(monkeypatch, side, density):
    monkeypatch.setattr(terrain, "_BLOCK_CELLS", 60)
    x, y = scattered(side, density)
    roof, z = square(x, y, side / 2, 15), 50 + 0.5 * x - 0.2 * y
    found = label(np.column_stack([x + 1000, y + 2000, z + 6 * roof]), np.where(roof, ROOF, GROUND))
    assert np.abs(found.heights - 6 * roof)[square(x, y, side / 2, 0.45 * side)].max() < 0.25
    assert np.sqrt(np.mean((found.dtm(x + 1000, y + 2000) - z) ** 2)) < 0.1
    assert (found.codes == np.where(roof, 6, 2)).mean() > 0.999


@pytest.mark.parametrize("half", [8, 125])
def test_false_ground_on_a_roof_of_any_size_is_building(half):
    x, y = scattered(2 * half + 40, 2)
    roof = square(x, y, half + 20, half)
    chance = np.where(roof, np.where(np.sin(x / 3) * np.sin(y / 3) > -0.5, 0.9, 0.2), 1)
    found = label(np.column_stack([x, y, 5.0 * roof]), ROOF, chance)
    assert (found.codes == np.where(roof, 6, 2)).all()


def test_terraces_and_a_cliff_stay_ground():
    x, y = scattered(80, 6)
    z = 3.0 * (x > 20) + 3 * (x > 24) + 20 * (x > 50)
    assert (label(np.column_stack([x, y, z]), GROUND).codes == 2).mean() > 0.995


def test_doubtful_points_that_continue_an_embankment_are_ground():
    x, y = scattered(60, 6)
    z = np.maximum(3 - 0.5 * abs(x - 30), 0)
    found = label(np.column_stack([x, y, z]), PLANT, np.where(z > 1.5, 0.4, 1))
    assert (found.codes[z > 1.5] == 2).mean() > 0.8


def test_a_forested_hill_keeps_its_top_and_has_no_spikes_and_class_2_agrees_with_the_terrain():
    xyz, above, chance = forest()
    found = label(xyz, PLANT, chance)
    ground, inner = found.codes == 2, square(*xyz.T[:2], 60, 50)
    assert ground[above == 0].mean() > 0.98
    assert not ground[inner & (above > 0)].any()
    triangulated = LinearNDInterpolator(xyz[ground, :2], xyz[ground, 2])(xyz[inner, :2])
    assert np.sqrt(np.mean((triangulated - found.dtm(*xyz[inner, :2].T)) ** 2)) < 0.05


def test_order_shift_and_blocks_change_nothing(monkeypatch):
    xyz, _, chance = forest()
    codes, order = label(xyz, PLANT, chance).codes, np.random.default_rng(2).permutation(len(xyz))
    assert (label(xyz[order], PLANT, chance[order]).codes == codes[order]).all()
    monkeypatch.setattr(terrain, "_BLOCK_CELLS", 50)
    assert (label(xyz + np.array([5e5, 6e6, 300]), PLANT, chance).codes == codes).mean() > 0.9995


def test_false_echoes_are_low_noise_and_a_cloud_is_high_noise():
    x, y = scattered(60, 8)
    index = np.arange(len(x))
    echo, cloud = (index % 500 == 0) | square(x, y, 15, 1), (index % 2 == 1) & square(x, y, 40, 10)
    found = label(
        np.column_stack([x, y, np.select([cloud, echo], [150.0, -4.0])]), np.where(cloud, PLANT, GROUND)
    )
    assert (found.codes == np.select([cloud, echo], [18, 7], 2)).all()
    assert np.abs(found.dtm(x, y)).max() < 0.01


def test_both_layers_of_mismatched_strips_are_ground():
    x, y = scattered(40, 10)
    assert (label(np.column_stack([x, y, 0.3 * (np.arange(len(x)) % 2)]), GROUND).codes == 2).all()


def test_kept_ground_is_final_and_is_the_terrain():
    x, y = scattered(60, 6)
    mound = square(x, y, 30, 5)
    vendor = np.arange(len(x)) % 3 == 0
    xyz = np.column_stack([x, y, 4.0 * mound])
    found = label(xyz, np.where(mound, ROOF, GROUND), given=np.where(vendor, 2, 1), keep="2")
    assert ((found.codes == 2) == vendor).all()
    assert (found.codes[~vendor & ~mound] == 1).all()
    assert np.abs(found.heights[square(x, y, 30, 3)]).max() < 0.2


@pytest.mark.parametrize("returns", [0, 0.3])
def test_a_lake_between_hills_is_level_and_filled(returns):
    x, y = scattered(200, 2)
    shore, rng = np.hypot(x - 100, y - 100) - 50, np.random.default_rng(1)
    z = np.where(shore < 0, rng.normal(9.9, 0.05, len(x)), 10 + np.maximum(shore - 3, 0) / 2)
    seen = (shore > 0) | (rng.random(len(x)) < returns)
    found = label(np.column_stack([x, y, z])[seen], np.where(shore < 0, WATER, GROUND)[seen])
    surface = found.dtm(x, y)[shore < -4]
    assert np.quantile(surface, 0.99) == np.quantile(surface, 0.01) == pytest.approx(9.95, abs=0.1)
    assert (found.codes == np.where(shore < 0, 9, 2)[seen]).mean() > 0.999


def test_water_that_would_run_off_is_ground():
    x, y = scattered(80, 4)
    xyz = np.column_stack([x, y, -0.5 * np.maximum(np.hypot(x - 40, y - 40) - 15, 0)])
    assert (label(xyz, np.where(xyz[:, 2] == 0, WATER, GROUND)).codes == 2).all()


def test_a_deck_meets_the_ground_and_is_left_out_of_the_terrain():
    x, y = scattered(100, 6)
    z = np.minimum(abs(x - 30) - 15, 0).clip(-6)
    deck, roof = (z < 0) & (abs(y - 50) < 4), square(x, y, 75, 8)
    said = np.select([roof & (x > 76), roof | deck], [ROOF, DECK], GROUND)
    found = label(np.column_stack([x, y, np.where(deck, 0, z) + 6 * roof]), said)
    assert (found.codes[deck & (z < -2)] == 17).all()
    assert (found.codes[roof] == 6).all()
    assert found.dtm([30], [50]) == pytest.approx(-6, abs=0.1)


def test_a_field_and_a_speck_in_a_crown_are_no_buildings():
    x, y = scattered(80, 8)
    field, crown, speck = square(x, y, 20, 10), square(x, y, 60, 6), square(x, y, 60, 0.8)
    found = label(
        np.column_stack([x, y, 12.0 * crown]), np.select([field | speck, crown], [ROOF, PLANT], GROUND)
    )
    assert (found.codes == np.where(crown, 5, 2)).all()


def test_a_learned_band_divides_ground_from_low_plants():
    x, y = scattered(40, 20)
    z = np.tile([0, 0, 0, 0, 0, 0, 0.2, 0.45], len(x) // 8)
    found = label(np.column_stack([x, y, z]), np.where(z == 0.2, PLANT, GROUND), band=0.25)
    assert (found.codes == np.where(z > 0.3, 3, 2)).mean() > 0.98


@pytest.mark.parametrize("classes", ["floor=1 wall=2 table=7", "roof=6 tree=64 rest=1"])
def test_rooms_and_models_without_ground_pass_through(classes):
    parsed, rng = ClassMap.parse(classes), np.random.default_rng(0)
    said = rng.integers(0, 3, 5000)
    codes = label(rng.uniform(0, 8, (5000, 3)), said, classes=parsed).codes
    assert (np.where(codes == 18, 7, codes) == np.take([entry.asprs for entry in parsed], said)).all()


def test_the_terrain_ends_a_few_metres_outside_a_bent_corridor():
    x, y = scattered(200, 3)
    beyond = np.minimum(x, y) - 30
    z = label(np.column_stack([x, y, 0.1 * x])[beyond < 0], GROUND).dtm(x, y)
    assert not np.isnan(z[beyond < 0]).any()
    assert np.isnan(z[beyond > 5]).all()


def test_without_ground_there_are_no_heights():
    xyz = np.column_stack([*scattered(20, 5), np.zeros(2000)])
    found = label(xyz, PLANT)
    assert np.isnan(found.heights).all()
    assert np.isnan(found.dtm(*xyz.T[:2])).all()
    assert (found.codes == 5).all()
