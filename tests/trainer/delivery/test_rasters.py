import numpy as np
import pyproj
import pytest
import rasterio

from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference import neighbours
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.jobs.predict import predict

TREE, HOUSE, FLOCK, LAWN = (1015, 2015), (1045, 2015), (1015, 2045), (1045, 2045)
FOOT = 0.3048


@pytest.fixture
def garden(field, monkeypatch):
    """Points whose classes the network is made to tell by their heights."""
    xyz = field(side=60, density=8)
    hit = np.random.default_rng(1).random(len(xyz))
    for place, height, share in ((TREE, 15, 0.7), (HOUSE, 6, 1), (FLOCK, 12, 0.05)):
        rows = (np.hypot(*(xyz[:, :2] - place).T) < 6) & (hit < share)
        xyz[rows, 2] += height

    def blocks(self, read, *_):
        scene = read(Box(-1e3, -1e3, 1e3, 1e3))
        names = {2: "ground", 5: "vegetation", 6: "building", 18: "noise"}
        heights = scene.xyz[:, 2] - 0.02 * scene.xyz[:, 0]
        found = np.array([2, 6, 18, 5])[np.digitize(heights, [3, 9, 13.5])]
        rows = [self.classes.names.index(names[code]) for code in found]
        yield scene, np.eye(len(self.classes), dtype=np.float32)[rows]

    monkeypatch.setattr(Classifier, "blocks", blocks)
    return xyz


def sampled(path, places):
    with rasterio.open(path) as raster:
        return np.array([value for [value] in raster.sample(places)])


@pytest.mark.parametrize(("codes", "unit"), [(None, 1.0), ("usgs", 1.0), (None, FOOT)])
def test_the_dsm_has_all_but_noise_and_the_chm_only_vegetation(tmp_path, write_las, garden, codes, unit):
    path = write_las(tmp_path / "a.las", garden / unit, crs=2154 if unit == 1 else 2994)
    assert predict(path, tmp_path / "out", codes=codes, dtm=0.5 / unit, dsm=0.5 / unit, chm=1 / unit).written
    around = [(dx, dy) for dx in range(-3, 4) for dy in range(-3, 4)]
    for place, surface, canopy in ((TREE, 15, 15), (HOUSE, 6, 0), (FLOCK, 0, 0), (LAWN, 0, 0)):
        places = np.add(place, around) / unit
        dtm, dsm, chm = (sampled(tmp_path / f"out/a{end}.tif", places) * unit for end in ("", "_dsm", "_chm"))
        assert dsm - dtm == pytest.approx(surface, abs=0.3)
        assert chm == pytest.approx(canopy, abs=0.3)


@pytest.mark.parametrize("together", [0, neighbours.GROUP_POINTS])
def test_the_mosaic_of_overlapping_tiles_is_the_raster_of_the_whole(
    tmp_path, write_las, garden, monkeypatch, together
):
    monkeypatch.setattr(neighbours, "GROUP_POINTS", together)
    write_las(tmp_path / "in/west.las", garden[garden[:, 0] < 1019])
    write_las(tmp_path / "in/east.las", garden[garden[:, 0] > 1011])
    cells = {"dtm": 0.7, "dsm": 0.7, "chm": 0.7}
    predict(tmp_path / "in", tmp_path / "tiles", **cells)
    predict(write_las(tmp_path / "a.las", garden), tmp_path / "whole", **cells)
    for name in cells:
        with (
            rasterio.open(tmp_path / f"tiles/{name}.vrt") as tiles,
            rasterio.open(tmp_path / f"whole/{name}.vrt") as whole,
        ):
            assert tiles.bounds == whole.bounds
            assert np.abs(tiles.read(1) - whole.read(1)).max() < 0.2


def test_no_data_begins_a_few_metres_outside_the_points(tmp_path, write_las, field):
    xyz = field(side=80)
    path = write_las(tmp_path / "a.las", xyz[xyz[:, 0] - 1000 > xyz[:, 1] - 2000])
    for mosaic in predict(path, tmp_path / "out", dtm=1, dsm=1, chm=1).mosaics:
        assert (sampled(mosaic, [(1041, 2040), (1035, 2045), (1005, 2075)]) == -9999).tolist() == [
            False,
            True,
            True,
        ]


def test_the_rasters_of_depths_hold_depths(tmp_path, write_las, field):
    path = write_las(tmp_path / "a.las", field() * [1, 1, -1], crs=pyproj.CRS("EPSG:2154+5715"))
    for mosaic in predict(path, tmp_path / "out", dtm=1, dsm=1).mosaics:
        assert sampled(mosaic, [(1010, 2010)]) == pytest.approx(-100.2, abs=0.1)
