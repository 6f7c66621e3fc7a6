import numpy as np
import pyproj
import pytest
import rasterio

from fractalgen.generator.io.formats.geotiff import Grid, new_raster
from fractalgen.generator.io.formats.las.crs import GeoKeys, read_crs
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.errors import FractalgenError

BOUNDS = Box(100.4, 200.7, 130.2, 220.1)


def written(path, crs, units="m"):
    """A raster whose heights in metres are its pixels' x in metres."""
    with new_raster(path, Grid.over(BOUNDS, 3.0, Units.parse(units), path), crs) as raster:
        for window, centres in raster.windows(BOUNDS.grown(10)):
            raster.write(window, centres[:, 0])
    return rasterio.open(path)


def test_pixels_lie_on_multiples_of_the_cell_in_the_files_units(tmp_path):
    with written(tmp_path / "a.tif", pyproj.CRS(2994).to_wkt(), "ft") as model:
        assert model.crs.to_epsg() == 2994
        assert tuple(model.bounds) == (327, 657, 429, 723)
        assert np.allclose(model.read(1), np.arange(328.5, 429, 3))


def test_a_unit_key_outranks_the_unit_of_the_code(tmp_path):
    keys = np.array([1, 1, 0, 3, 1024, 0, 1, 1, 3072, 0, 1, 26915, 3076, 0, 1, 9002], "<u2").tobytes()
    with written(tmp_path / "a.tif", GeoKeys(keys, b"", b"")) as model:
        assert model.crs.linear_units_factor[1] == pytest.approx(0.3048)


def test_a_projection_of_the_users_own_is_carried_over(tmp_path, real_data):
    crs = read_crs(LasFile(real_data / "formats/las/interesting.las"))
    with written(tmp_path / "a.tif", crs.definition) as model:
        assert model.crs.to_dict().items() >= {"proj": "lcc", "lon_0": -120.5, "units": "ft"}.items()


@pytest.mark.parametrize("cell", [1e-4, 1e-320])
def test_too_many_pixels_are_refused(cell):
    with pytest.raises(FractalgenError, match="raise --dtm"):
        Grid.over(BOUNDS, cell, Units(), "a.laz")
