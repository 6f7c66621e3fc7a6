import numpy as np
import pytest
import rasterio

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats.geotiff import Pixels
from fractalgen.generator.io.formats.raster_crs import raster_crs
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.units import Units
from fractalgen.trainer.delivery.rasters import GroupRasters, Raster
from fractalgen.trainer.inference import terrain
from fractalgen.trainer.inference.neighbours import Survey
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.inference.tile import Tile, origin_of


def follow(folder, xyz, codes, doubtful=False):
    """Heights above ground, and the terrain model with its pixels' x and y."""
    output_codes = OutputCodes.of(ClassMap.parse("ground=2 other=1"), ["ground"])
    tile = Tile([Scene(xyz=xyz, codes=codes)], folder, output_codes, cell=2.0)
    survey = Survey(origin=origin_of([tile.extent.lowest]), density=tile.count / tile.extent.area)
    ground = ((codes == 2) * np.where(doubtful, 0.6, 1)).astype(np.float32)
    blocks = [(Scene(xyz=xyz, codes=codes, columns={"row": np.arange(len(xyz))}), np.c_[ground, 1 - ground])]
    pixels = Pixels.over(tile.extent.bounds, 1.0)
    drawn = GroupRasters([("dtm", 1.0, pixels)], survey, np.zeros(0, np.uint8), folder)
    heights = terrain.label_tile(tile, survey, blocks, heights=True, on_block=drawn.add).heights
    drawn.write("dtm", Raster("a.tif", pixels, 1.0, raster_crs(None, 1.0)), Units(), folder / "a.tif")
    with rasterio.open(folder / "a.tif") as model:
        rows, columns = np.indices(model.shape) + 0.5
        return heights, model.read(1, masked=True), model.bounds.left + columns, model.bounds.top - rows


def scattered(side, density):
    return np.random.default_rng(0).uniform(0, side, (2, int(side**2 * density)))


@pytest.mark.parametrize(("side", "density"), [(100, 10), (400, 0.3)])
def test_a_slope_runs_on_under_a_building_and_across_blocks(tmp_path, monkeypatch, side, density):
    monkeypatch.setattr(terrain, "_BLOCK_CELLS", 60)
    x, y = scattered(side, density)
    roof = np.maximum(abs(x - side / 2), abs(y - side / 2)) < 15
    xyz = np.column_stack([x + 1000, y + 2000, 50 + 0.5 * x - 0.2 * y + 6 * roof])
    heights, model, east, north = follow(tmp_path, xyz, np.where(roof, 6, 2).astype(np.uint16))
    inside = np.maximum(abs(x - side / 2), abs(y - side / 2)) < 0.45 * side
    assert np.abs(heights - 6 * roof)[inside].max() < 0.25
    assert not model.mask.any()
    assert np.sqrt(np.mean((model - (50 + 0.5 * (east - 1000) - 0.2 * (north - 2000))) ** 2)) < 0.1


def test_false_ground_on_roofs_is_passed_over_and_a_terrace_is_not(tmp_path):
    x, y = scattered(100, 10)
    roofs = 5.0 * (np.maximum(abs(x - 25), abs(y - 50)) < 18) + 9 * (np.hypot(x - 25, y - 50) < 6)
    terraces = 3.0 * (x > 70) + 3 * (x > 72)
    codes = np.where((roofs == 0) | (np.sin(x) * np.sin(y) > 0.95), 2, 6).astype(np.uint16)
    heights, *_ = follow(tmp_path, np.column_stack([x, y, roofs + terraces]), codes)
    assert np.abs(heights - roofs)[(x < 69) | (abs(x - 71) < 0.2) | (x > 73)].max() < 1.5
    assert np.abs(heights - roofs)[x < 60].max() < 0.01


def test_a_steep_hill_with_little_ground_keeps_its_top(tmp_path):
    x, y = scattered(120, 8)
    xyz = np.column_stack([x, y, -0.8 * np.hypot(np.hypot(x - 60, y - 60), 5)])
    heights, *_ = follow(tmp_path, xyz, np.where(np.arange(len(x)) % 20, 5, 2).astype(np.uint16))
    assert np.abs(heights)[np.hypot(x - 60, y - 60) < 40].mean() < 0.2
    assert np.abs(heights)[np.hypot(x - 60, y - 60) < 3].max() < 1


def test_a_lake_between_hills_is_level(tmp_path):
    x, y = scattered(200, 2)
    shore = np.hypot(x - 100, y - 100) - 50
    xyz = np.column_stack([x, y, 10 + np.maximum(shore - 3, 0)])[shore > 0]
    _, model, east, north = follow(tmp_path, xyz, np.full(len(xyz), 2, np.uint16))
    assert np.abs(model.filled(0) - 10)[np.hypot(east - 100, north - 100) < 50].max() < 0.3


def test_no_terrain_is_invented_far_from_a_corridor(tmp_path):
    x, y = scattered(400, 3)
    xyz = np.column_stack([x, y, 0.1 * x])[abs(x - y) < 15]
    _, model, east, north = follow(tmp_path, xyz, np.full(len(xyz), 2, np.uint16))
    assert not model.mask[abs(east - north) < 15].any()
    assert model.mask[abs(east - north) > 200].all()


def test_without_ground_there_are_no_heights(tmp_path):
    xyz = np.column_stack([*scattered(20, 5), np.zeros(2000)])
    heights, model, *_ = follow(tmp_path, xyz, np.ones(len(xyz), np.uint16))
    assert np.isnan(heights).all()
    assert model.mask.all()
