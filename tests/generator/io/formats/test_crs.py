import numpy as np
import pyproj
import pytest

from fractalgen.generator.convert import cached
from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import files
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError

US_FOOT = 1200 / 3937
LOCAL = np.random.default_rng(0).uniform(0, 100, (300, 3))


def write(path, xyz, crs=None, version="WKT1_ESRI"):
    if path.suffix == ".csv":
        np.savetxt(path, xyz, delimiter=",", header="x,y,z")
    else:
        files.format_of(path).write_scene(path, Scene(xyz=xyz, codes=np.ones(len(xyz), "u2")), ClassMap(()))
    if crs:
        path.with_suffix(".prj").write_text(pyproj.CRS(crs).to_wkt(version), encoding="utf-8-sig")
    return path


def projected(crs, longitude, latitude, east=0):
    """The same 100 m square at a place, in a projection."""
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
    x, y = pyproj.Transformer.from_crs(local, crs, always_xy=True).transform(LOCAL[:, 0] + east, LOCAL[:, 1])
    return np.column_stack([x, y, LOCAL[:, 2]])


def spans(xyz):
    return np.linalg.norm(xyz[1:, :2] - xyz[0, :2], axis=1)


@pytest.mark.parametrize("name", ["a.las", "a.laz", "a.ply", "a.csv"])
@pytest.mark.parametrize(("crs", "vertical"), [("EPSG:2264", US_FOOT), ("EPSG:2264+5703", 1)])
def test_a_prj_gives_the_units(tmp_path, name, crs, vertical):
    path = write(tmp_path / name, LOCAL, crs)
    assert np.allclose(files.read(path).xyz, LOCAL * [US_FOOT, US_FOOT, vertical], atol=1e-3)
    assert files.crs_of(path).name == "EPSG:2264"
    assert np.allclose(files.read(path, units="m").xyz, LOCAL, atol=1e-3)


def test_a_new_prj_converts_the_tile_again(tmp_path):
    digest = cached("las", path := write(tmp_path / "a.csv", LOCAL), hold_out=False).digest
    path.with_suffix(".prj").write_text("EPSG:2264")
    assert cached("las", path, hold_out=False).digest != digest


@pytest.mark.parametrize("name", ["a.laz", "a.ply", "a.csv"])
@pytest.mark.parametrize(
    ("crs", "longitude", "latitude"),
    [(3857, 10, 60), (3857, -70, -33), (3857, 15, 78), (3395, 170, 45), (3413, -45, 61), (3347, -80, 43)],
)
def test_a_projection_with_a_large_scale_factor_gives_true_metres(tmp_path, name, crs, longitude, latitude):
    path = write(tmp_path / name, xyz := projected(crs, longitude, latitude), crs)
    for units in (None, "m"):
        read = files.read(path, units=units).xyz
        assert spans(read) == pytest.approx(spans(LOCAL), rel=0.015)
        assert np.allclose(read / files.crs_of(path).units(units).factors, xyz, rtol=0, atol=1e-3)
        assert np.allclose(read[:, 2], LOCAL[:, 2], atol=1e-3)


def test_adjacent_tiles_share_a_frame_and_distant_ones_do_not(tmp_path):
    places = {"a": (10, 60), "b": (10.002, 60.001), "c": (10, 50)}
    a, b, c = (
        files.crs_of(write(tmp_path / f"{n}.laz", projected(3857, *at), 3857)) for n, at in places.items()
    )
    assert a == b
    assert a.name != c.name


@pytest.mark.parametrize(
    ("crs", "longitude", "latitude"),
    [(2154, 2, 51), (25833, 31, 70), (5070, -70, 45), (5514, 15, 50), (27572, 2, 47)],
)
def test_a_national_grid_is_read_as_it_is(tmp_path, crs, longitude, latitude):
    path = write(tmp_path / "a.csv", xyz := projected(crs, longitude, latitude), crs, "WKT2_2019")
    assert np.array_equal(files.read(path).xyz, xyz)


def test_a_local_grid_under_a_projection_that_cannot_be_its_own_is_not_scaled(tmp_path):
    assert np.array_equal(files.read(write(tmp_path / "a.csv", LOCAL, 3347)).xyz, LOCAL)


def test_a_projection_that_stretches_one_direction_is_refused(tmp_path):
    with pytest.raises(FractalgenError, match=r"stretches one direction 2\.0.*EPSG:32632"):
        files.read(write(tmp_path / "a.laz", projected(4087, 10, 60), 4087))
