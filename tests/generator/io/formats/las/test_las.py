import struct
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats.las import copy_with_classes, read_parts, write_scene
from fractalgen.generator.io.formats.las import file as las_file
from fractalgen.generator.io.scene import COLUMNS, Scene, concatenate
from fractalgen.generator.support.errors import FractalgenError

FOOT, US_FOOT = 0.3048, 1200 / 3937
XYZ = np.random.default_rng(0).uniform(0, 50, (500, 3)).round(2) + np.array([1000, 2000, 100])
DEGREES = (XYZ - XYZ.min(axis=0)) * [1e-5, 1e-5, 1] + [-94.5, 31.0, 40]


def write(path, xyz=XYZ, *, point_format=1, keys=None, wkt=None, **fields):
    header = laspy.LasHeader(version="1.4" if point_format >= 6 else "1.2", point_format=point_format)
    header.offsets, header.scales = xyz.min(axis=0).round(), [1e-7, 1e-7, 1e-2]
    if keys:
        entries = b"".join(struct.pack("<4H", key, 0, 1, value) for key, value in keys.items())
        header.vlrs.append(
            laspy.VLR("LASF_Projection", 34735, "", struct.pack("<4H", 1, 1, 0, len(keys)) + entries)
        )
    if wkt:
        header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt.encode() + b"\0"))
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    for name, values in fields.items():
        las[name] = values
    las.write(path)
    return path


def nested(code, rest):
    """WKT as libLAS wrote it, with the vertical CRS inside the projected one."""
    return f'{pyproj.CRS(code).to_wkt("WKT1_GDAL")[:-1]},VERT_CS["NAVD88",VERT_DATUM["NAVD88",2005],{rest}]]'


def read(path, units=None):
    return concatenate(list(read_parts(path, units=units)))


@pytest.mark.parametrize("point_format", [2, 3, 7, 8])
def test_parts_hold_what_laspy_wrote(tmp_path, monkeypatch, point_format):
    monkeypatch.setattr(las_file, "PART_POINTS", 200)
    random = np.random.default_rng(1)
    highs = {"classification": 32, "return_number": 8, "number_of_returns": 8, "withheld": 2, "synthetic": 2}
    fields = {name: random.integers(0, high, 500) for name, high in (highs | {"green": 2**16}).items()}
    parts = list(read_parts(write(tmp_path / "a.laz", point_format=point_format, **fields)))
    scene = concatenate(parts)
    assert [len(part) for part in parts] == [200, 200, 100]
    assert np.abs(scene.xyz - XYZ).max() < 1e-6
    assert np.array_equal(scene.codes, fields["classification"])
    assert np.array_equal(scene.columns["green"], fields["green"] >> 8)
    for name in ("return_number", "number_of_returns", "withheld"):
        assert np.array_equal(scene.columns[name], fields[name])


@pytest.mark.parametrize(("last", "shift"), [(255, 0), (256, 8)])
def test_the_depth_of_colours_is_that_of_the_whole_file(tmp_path, monkeypatch, last, shift):
    monkeypatch.setattr(las_file, "PART_POINTS", 100)
    red = np.r_[np.zeros(100, int), np.arange(399) % 200, last]
    assert np.array_equal(
        read(write(tmp_path / "a.laz", point_format=2, red=red)).columns["red"], red >> shift
    )


@pytest.mark.parametrize(
    ("crs", "units", "horizontal", "vertical"),
    [
        ({}, None, 1, 1),
        ({"wkt": "not WKT"}, None, 1, 1),
        ({"keys": {3072: 2994}}, None, FOOT, FOOT),
        ({"keys": {3072: 2994}}, "m,us-ft", 1, US_FOOT),
        ({"keys": {3072: 26915, 3076: 9003}}, None, US_FOOT, US_FOOT),
        ({"keys": {3072: 26915, 4096: 6360}}, None, 1, US_FOOT),
        ({"keys": {3072: 26915, 4096: 5703, 4099: 9002}}, None, 1, FOOT),
        ({"keys": {3072: 2994, 4099: 9001}}, None, FOOT, 1),
        ({"keys": {1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}}, None, FOOT, FOOT),
        ({"wkt": nested(2264, 'UNIT["metre",1],AXIS["Up",UP]')}, None, US_FOOT, 1),
        ({"wkt": nested(26915, 'UNIT["US survey foot",1.0],AXIS["Up",UP]')}, None, 1, US_FOOT),
        ({"wkt": nested(26915, 'UNIT["foot",0.3048],AXIS["Depth",DOWN]')}, None, 1, -FOOT),
        ({"wkt": pyproj.CRS("EPSG:26915+6358").to_wkt()}, None, 1, -US_FOOT),
        ({"wkt": pyproj.CRS("EPSG:2264+5715").to_wkt("WKT1_GDAL")}, None, US_FOOT, -1),
        ({"wkt": pyproj.CRS("EPSG:2264+5715").to_wkt()}, "us-ft,m", US_FOOT, 1),
        ({"wkt": "foo"}, "cm,mm", 0.01, 0.001),
        ({"keys": {3076: 9036}}, None, 1000, 1000),
        ({"keys": {1024: 2, 2048: 4326}}, "ft", FOOT, FOOT),
        ({"wkt": pyproj.CRS("EPSG:2991+6360").to_wkt("WKT1_GDAL"), "point_format": 6}, None, 1, US_FOOT),
        ({"wkt": pyproj.CRS(2994).to_wkt(), "keys": {4099: 9001}, "point_format": 6}, None, FOOT, 1),
    ],
)
def test_units_come_from_the_crs(tmp_path, crs, units, horizontal, vertical):
    scene = read(write(tmp_path / "a.las", **crs), units)
    assert np.allclose(scene.xyz, XYZ * [horizontal, horizontal, vertical], rtol=1e-9, atol=0)


@pytest.mark.parametrize("crs", [{}, {"keys": {1024: 2}}, {"wkt": pyproj.CRS(4326).to_wkt()}])
def test_degrees_are_refused_with_the_command_for_their_zone(tmp_path, crs):
    with pytest.raises(FractalgenError, match=r"degrees.*pdal translate.*EPSG:32615"):
        read(write(tmp_path / "a.las", DEGREES, **crs))


def test_a_room_near_the_origin_is_not_taken_for_degrees(tmp_path):
    assert len(read(write(tmp_path / "a.las", (XYZ - XYZ.min(axis=0)) * [0.02, 0.02, 0.08]))) == 500


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    data = write(tmp_path / name).read_bytes()
    for length in [*range(0, len(data), 97), len(data) - 28, len(data) - 9]:
        (tmp_path / name).write_bytes(data[:length])
        with pytest.raises(FractalgenError, match=name):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(
    ("kind", "offset", "value"),
    [("<Q", 247, 2**60), ("<I", 100, 2**32 - 1), ("<I", 243, 2**31), ("<I", 96, 2**31), ("<d", 131, 0)],
)
def test_absurd_header_values_are_refused(tmp_path, name, kind, offset, value):
    data = bytearray(write(tmp_path / name, point_format=6).read_bytes())
    struct.pack_into(kind, data, offset, value)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(FractalgenError, match="cut or damaged"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_points_that_the_header_does_not_count_are_not_passed_over(tmp_path, name):
    data = bytearray(write(tmp_path / name).read_bytes())
    struct.pack_into("<I", data, 107, 0)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(FractalgenError, match="cut or damaged"):
        read(tmp_path / name)


@pytest.mark.parametrize("point_format", [0, 1, 3])
@pytest.mark.parametrize(("held", "claimed"), [(500, 499), (500, 250), (50_500, 50_000), (50_500, 50_400)])
def test_a_compressed_file_whose_count_is_too_low_is_refused(tmp_path, point_format, held, claimed):
    path = write(tmp_path / "a.laz", np.resize(XYZ, (held, 3)), point_format=point_format)
    assert len(read(path)) == held
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 107, claimed)
    path.write_bytes(data)
    with pytest.raises(FractalgenError, match=f"more points than the {claimed:,}"):
        read(path)


@pytest.mark.parametrize("held", [1, 2, 50_000, 50_001])
def test_a_last_chunk_of_any_length_is_sound(tmp_path, held):
    assert len(read(write(tmp_path / "a.laz", np.resize(XYZ[0], (held, 3))))) == held


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_1_5_is_read_and_copied(tmp_path, name):
    las = laspy.create(point_format=6, file_version="1.5")
    las.x, las.y, las.z = XYZ.T
    las.write(tmp_path / name)
    assert np.allclose(read(tmp_path / name).xyz, XYZ)
    copy_with_classes(tmp_path / name, tmp_path / "out", np.full(500, 6), {"height": XYZ[:, 2]})
    copy = laspy.read(tmp_path / "out")
    assert (str(copy.header.version), set(copy.classification)) == ("1.5", {6})
    assert np.allclose(copy["height"], XYZ[:, 2])


def test_a_compressed_layer_of_absurd_size_is_refused(tmp_path):
    data = bytearray(write(tmp_path / "a.laz", point_format=6).read_bytes())
    struct.pack_into("<I", data, las_file.LasFile(tmp_path / "a.laz").points_at + 8 + 30 + 4, 2**32 - 9)
    (tmp_path / "a.laz").write_bytes(data)
    with pytest.raises(FractalgenError, match="overruns"):
        read(tmp_path / "a.laz")


def test_a_scene_is_written_with_asprs_codes_and_read_back(tmp_path):
    random = np.random.default_rng(2)
    columns = {name: random.uniform(1, 7, 500).astype(kind) for name, kind in COLUMNS.items()}
    scene = Scene(xyz=XYZ + 5e6, codes=random.choice([2, 300, 9], 500).astype(np.uint16), columns=columns)
    write_scene(tmp_path / "a.laz", scene, ClassMap.parse("ground=2 tree=5,300"))
    back = read(tmp_path / "a.laz")
    assert np.abs(back.xyz - scene.xyz).max() < 1e-3
    assert np.array_equal(back.codes, np.select([scene.codes == 2, scene.codes == 300], [2, 5]))
    assert np.array_equal(laspy.read(tmp_path / "a.laz")["code"], scene.codes)
    for name, column in columns.items():
        assert np.array_equal(back.columns[name], column)
    for extra in laspy.read(tmp_path / "a.laz").vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs:
        assert (extra.min, extra.max) == (None, None)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no full device")
def test_a_full_disk_is_an_error_of_the_system(tmp_path):
    (tmp_path / "a.laz").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space left"):
        write_scene(tmp_path / "a.laz", Scene(xyz=XYZ, codes=np.ones(500, np.uint16)), ClassMap(()))
