import numpy as np
import pyproj
import pytest
import rasterio

from fractalgen.generator.io.formats.crs import GeoKeys
from fractalgen.generator.io.formats.geotiff import BLOCK, Pixels, write_raster
from fractalgen.generator.io.formats.las.crs import read_crs
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.formats.raster_crs import raster_crs
from fractalgen.generator.io.scene import Box
from fractalgen.generator.support.errors import FractalgenError

US_FOOT = 1200 / 3937


def written(path, definition, vertical=1.0, cell=3.0):
    """A raster whose values are the numbers of its pixels' columns."""
    pixels = Pixels.over(Box(329.4, 658.5, 427.2, 722.1), cell)
    blocks = (
        (w, np.zeros(w.shape, "f") + np.arange(w.west, w.east, dtype="f")) for w in pixels.windows(BLOCK)
    )
    write_raster(path, pixels, cell, raster_crs(definition, vertical), blocks)
    return rasterio.open(path)


def keys(values):
    entries = [
        (1, 1, 0, len(values) + 1),
        *((key, 0, 1, value) for key, value in {1024: 1, **values}.items()),
    ]
    return GeoKeys(np.array(entries, "<u2").tobytes(), b"", b"")


@pytest.mark.parametrize(
    ("cell", "bounds"), [(3.0, (327, 657, 429, 723)), (0.25, (329.25, 658.5, 427.25, 722.25))]
)
def test_pixels_lie_on_multiples_of_the_cell(tmp_path, cell, bounds):
    with written(tmp_path / "a.tif", pyproj.CRS(2994).to_wkt(), cell=cell) as model:
        assert model.crs.to_epsg() == 2994
        assert tuple(model.bounds) == bounds
        assert (model.read(1) == np.arange(bounds[0] / cell, bounds[2] / cell)).all()


def test_a_unit_key_outranks_the_unit_of_the_code(tmp_path):
    with written(tmp_path / "a.tif", keys({3072: 26915, 3076: 9002})) as model:
        assert model.crs.linear_units_factor[1] == pytest.approx(0.3048)


@pytest.mark.parametrize(
    ("definition", "vertical", "codes", "unit"),
    [
        (keys({3072: 2264, 4096: 5703, 4099: 9003}), US_FOOT, [2264, 6360], "US survey foot"),
        (keys({3072: 2264, 4096: 6360, 4099: 9001}), 1.0, [2264, 5703], "metre"),
        (keys({3072: 2264}), US_FOOT, [2264], "US survey foot"),
        (pyproj.CRS("EPSG:2991+8228").to_wkt("WKT1_GDAL"), 0.3048, [2991, 8228], "foot"),
        (pyproj.CRS("EPSG:5698").to_wkt(), 1.0, [2154, 5720], "metre"),
        (pyproj.CRS("EPSG:5698").to_wkt(), 0.3048, [2154], "foot"),
    ],
)
def test_a_raster_states_the_unit_that_it_holds(tmp_path, definition, vertical, codes, unit):
    with rasterio.Env(GTIFF_REPORT_COMPD_CS=True), written(tmp_path / "a.tif", definition, vertical) as model:
        crs = pyproj.CRS(model.crs.to_wkt())
        assert [part.to_epsg() for part in crs.sub_crs_list or [crs]] == codes
        assert model.units == (unit,)


def test_a_projection_of_the_users_own_is_carried_over(tmp_path, real_data):
    crs = read_crs(LasFile(real_data / "formats/las/interesting.las"))
    with written(tmp_path / "a.tif", crs.definition) as model:
        assert model.crs.to_dict().items() >= {"proj": "lcc", "lon_0": -120.5, "units": "ft"}.items()


@pytest.mark.parametrize("filled", [2, 9])
def test_a_raster_that_is_cut_anywhere_is_an_error(tmp_path, filled):
    resource = pytest.importorskip("resource")
    pixels, path, limits = (
        Pixels(0, 0, 600, 600),
        tmp_path / "a.tif",
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    blocks = [(w, np.random.default_rng(0).random(w.shape, "f")) for w in pixels.windows(BLOCK)][:filled]
    write_raster(path, pixels, 1.0, raster_crs(None, 1.0), blocks)
    size = path.stat().st_size
    for short in (1, 30, 700, size // 2, size - 100):
        path.unlink()
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - short, limits[1]))
        try:
            with pytest.raises(FractalgenError, match=r"cannot write .* whole"):
                write_raster(path, pixels, 1.0, raster_crs(None, 1.0), blocks)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
