import struct

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

from fractalgen.generator.io.formats.las import copy_with_classes
from fractalgen.generator.io.formats.las import file as las_file
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.support.errors import FractalgenError

POINTS = 700
VERSIONS = ["1.2"] * 4 + ["1.3"] * 2 + ["1.4"] * 5


def random_file(path, point_format, points=POINTS, extra=None):
    """Every byte of every record is random."""
    header = laspy.LasHeader(version=VERSIONS[point_format], point_format=point_format)
    header.add_extra_dim(extra or laspy.ExtraBytesParams("width", "u2"))
    header.vlrs.append(laspy.VLR("maker", 7, "notes", b"\xff\x00raw"))
    raw = np.random.default_rng(point_format).bytes(points * header.point_format.size)
    las = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(bytearray(raw), header.point_format))
    if point_format >= 6:
        las.evlrs = VLRList([laspy.VLR("LASF_Projection", 2112, "", pyproj.CRS(2154).to_wkt().encode())])
    las.write(path)
    return path


def some_codes(points=POINTS):
    return (np.arange(points) % 32).astype(np.uint8)


def assert_only_classes_differ(source, target, codes):
    before, after = laspy.read(source), laspy.read(target)
    assert np.array_equal(after.classification, codes)
    before.classification = codes
    old, new = (las.points.array.view(np.uint8).reshape(len(codes), -1) for las in (before, after))
    assert np.array_equal(new[:, : old.shape[1]], old)

    def records(las):
        found = [*las.header.vlrs, *(las.header.evlrs or [])]
        found = [r for r in found if r.user_id != "copc" and (r.user_id, r.record_id) != ("LASF_Spec", 4)]
        return [
            (r.user_id, r.record_id, r.description, r.record_data_bytes())
            for r in found
            if r.record_id != 22204
        ]

    assert records(after) == records(before)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_only_the_classes_change(tmp_path, monkeypatch, point_format, suffix):
    monkeypatch.setattr(las_file, "PART_POINTS", 300)
    source = random_file(tmp_path / f"in{suffix}", point_format)
    height = np.linspace(-1, 50, POINTS, dtype=np.float32)
    for extras in ({}, {"height": height}):
        copy_with_classes(source, tmp_path / "out.tmp", some_codes(), extras)
        assert_only_classes_differ(source, tmp_path / "out.tmp", some_codes())
    copy = laspy.read(tmp_path / "out.tmp")
    assert copy.header.are_points_compressed == (suffix == ".laz" and point_format < 9)
    assert np.array_equal(copy["height"], height)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_the_same_classes_give_the_same_bytes_with_odd_header_text(tmp_path, name):
    source = random_file(tmp_path / name, 6)
    codes = np.array(laspy.read(source).classification)
    data = bytearray(source.read_bytes())
    data[26:36] = "Géomètre".encode()
    source.write_bytes(data)
    copy_with_classes(source, tmp_path / "out", codes, {})
    assert (tmp_path / "out").read_bytes() == data


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_internal_waveforms_follow_the_points(tmp_path, name):
    source = random_file(tmp_path / name, 4)
    data = bytearray(source.read_bytes())
    waveforms = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, 1000) + bytes(range(250)) * 4
    data[6] |= 0b10
    struct.pack_into("<Q", data, 227, len(data))
    source.write_bytes(data + waveforms)
    copy_with_classes(source, tmp_path / "out", some_codes(), {"height": np.zeros(POINTS, np.float32)})
    copy = (tmp_path / "out").read_bytes()
    assert copy[struct.unpack_from("<Q", copy, 227)[0] :] == waveforms


def test_an_extra_dimension_of_the_same_name_is_replaced_if_it_is_a_float(tmp_path):
    height = {"height": np.arange(POINTS, dtype=np.float32)}
    source = random_file(tmp_path / "a.laz", 1, extra=laspy.ExtraBytesParams("Height", "f8"))
    copy_with_classes(source, tmp_path / "out.laz", some_codes(), height)
    copy = laspy.read(tmp_path / "out.laz")
    assert list(copy.point_format.extra_dimension_names) == ["Height"]
    assert np.array_equal(copy["Height"], height["height"])

    source = random_file(tmp_path / "b.laz", 1, extra=laspy.ExtraBytesParams("height", "u1"))
    with pytest.raises(FractalgenError, match="'height' that is not a plain float"):
        copy_with_classes(source, tmp_path / "out.laz", some_codes(), height)


@pytest.mark.parametrize("code", [-1, 32])
def test_a_code_that_would_spill_into_the_flags_is_refused(tmp_path, code):
    with pytest.raises(FractalgenError, match=f"0 to 31, not {code}"):
        copy_with_classes(random_file(tmp_path / "a.las", 1), tmp_path / "out", np.full(POINTS, code), {})
    assert not (tmp_path / "out").exists()


def test_a_compressed_file_with_no_points_is_copied(tmp_path):
    source = random_file(tmp_path / "a.laz", 6, points=0)
    copy_with_classes(source, tmp_path / "out.laz", some_codes(0), {})
    assert laspy.read(tmp_path / "out.laz").header.parse_crs().to_epsg() == 2154


def test_every_public_sample_is_copied_without_loss(tmp_path, real_data):
    for source in sorted((real_data / "formats/las").iterdir()):
        count, target = LasFile(source).count, tmp_path / source.name
        height = np.arange(count, dtype=np.float32)
        copy_with_classes(source, target, some_codes(count), {"height": height})
        copy = laspy.read(target)
        assert np.array_equal(copy["height"], height), source
        assert all(record.user_id != "copc" for record in [*copy.header.vlrs, *(copy.header.evlrs or [])])
        if count:
            assert_only_classes_differ(source, target, some_codes(count))
