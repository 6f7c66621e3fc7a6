import shutil
import struct
import subprocess

import laspy
import lazrs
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
    for name in ("once.laz", "twice.laz"):
        copy_with_classes(source, tmp_path / name, some_codes(), height)
        assert_only_classes_differ(source, tmp_path / name, some_codes())
        copy = laspy.read(source := tmp_path / name)
        assert list(copy.point_format.extra_dimension_names) == ["height", "height_2"]
        assert np.array_equal(copy["height_2"], height["height"])


@pytest.mark.parametrize("code", [-1, 32])
def test_a_code_that_would_spill_into_the_flags_is_refused(tmp_path, code):
    with pytest.raises(FractalgenError, match=f"0 to 31, not {code}"):
        copy_with_classes(random_file(tmp_path / "a.las", 1), tmp_path / "out", np.full(POINTS, code), {})
    assert not (tmp_path / "out").exists()


def test_a_compressed_file_with_no_points_is_copied(tmp_path):
    source = random_file(tmp_path / "a.laz", 6, points=0)
    copy_with_classes(source, tmp_path / "out.laz", some_codes(0), {})
    assert laspy.read(tmp_path / "out.laz").header.parse_crs().to_epsg() == 2154


def assembled(path, seed):
    """A file put together byte by byte, with any version, format, records, extra bytes and padding."""
    rng = np.random.default_rng(seed)
    point_format, points = rng.integers(11), rng.integers(1, 300)
    minor = rng.integers(int(VERSIONS[point_format][-1]), 5)
    kinds = rng.integers(1, 11, rng.integers(4))
    size = laspy.PointFormat(int(point_format)).size + rng.integers(2) * rng.integers(9)
    size += sum(np.dtype(las_file.EXTRA_KINDS[kind]).itemsize for kind in kinds)
    descriptors = [las_file.DESCRIPTOR.pack(kind, 0, b"own%d" % at) for at, kind in enumerate(kinds)]
    if descriptors and rng.random() < 0.5:
        descriptors = [b"".join(descriptors)] * rng.integers(1, 3)
    records = [(b"LASF_Spec", 4, data) for data in descriptors]
    for number in range(rng.integers(4)):
        records.insert(rng.integers(len(records) + 1), (b"maker", number, rng.bytes(rng.integers(300))))
    if compressed := rng.random() < 0.5 and point_format not in (4, 5, 9, 10):
        laszip = lazrs.LazVlr.new_for_compression(
            point_format, size - laspy.PointFormat(int(point_format)).size
        )
        records.append((*las_file.LASZIP, bytes(laszip.record_data())))
    vlrs = b"".join(las_file.VLR_HEAD.pack(*key, len(data)) + data for *key, data in records)
    vlrs += bytes(rng.integers(2) * rng.integers(50))
    header = bytearray(size_of_header := {2: 227, 3: 235, 4: 375}[minor])
    struct.pack_into("<4s20x2B", header, 0, b"LASF", 1, minor)
    fields = (size_of_header, size_of_header + len(vlrs), len(records), point_format | 128 * compressed, size)
    struct.pack_into("<H2IBHI20x3d", header, 94, *fields, points * (point_format < 6), 0.01, 0.01, 0.01)
    with path.open("wb") as file:
        file.write(header + vlrs)
        if compressed:
            encoder = lazrs.LasZipCompressor(file, laszip)
            encoder.compress_many(rng.bytes(points * size))
            encoder.done()
        else:
            file.write(rng.bytes(points * size))
        if minor == 4:
            evlrs_at, evlrs = file.seek(0, 2), rng.integers(3)
            file.write((las_file.EVLR_HEAD.pack(b"maker", 9, 70) + rng.bytes(70)) * evlrs)
            file.seek(235)
            file.write(struct.pack("<QIQ", evlrs_at * (evlrs > 0), evlrs, points))
    return path, points, [f"own{at}" for at in range(len(kinds))]


@pytest.mark.parametrize("seed", range(60))
def test_any_layout_is_copied_with_only_new_classes_and_dimensions(tmp_path, seed):
    source, points, own = assembled(tmp_path / "in", seed)
    extras = {name: np.arange(points, dtype=np.float32) for name in ["height", "confidence"][: seed % 3]}
    copy_with_classes(source, tmp_path / "out", some_codes(points), extras)
    assert_only_classes_differ(source, tmp_path / "out", some_codes(points))
    copy = laspy.read(tmp_path / "out")
    for name, values in extras.items():
        assert np.array_equal(copy[name], values)
        assert list(copy.point_format.extra_dimension_names)[: len(own)] == own


@pytest.fixture(params=["confidence", "HeightAboveGround", "confidence HeightAboveGround"])
def public_copies(request, tmp_path, real_data):
    """Each public sample, its copy, and the dimensions that were added."""
    copies = []
    for source in [*(real_data / "formats/las").iterdir(), real_data / "cases/three_extra_bytes_vlrs.laz"]:
        las, target = LasFile(source), tmp_path / source.name.replace(".copc", "")
        extras = {name: np.arange(las.count, dtype=np.float32) % 64 for name in request.param.split()}
        copy_with_classes(source, target, some_codes(las.count), extras)
        own = [extra.name for extra in las.extras()]
        copies.append((source, target, {name + "_2" * (name in own): v for name, v in extras.items()}))
    return copies


def test_laspy_reads_the_copy_of_every_public_sample(public_copies):
    for source, target, extras in public_copies:
        copy = laspy.read(target)
        assert all(np.array_equal(copy[name], values) for name, values in extras.items()), source
        assert all(record.user_id != "copc" for record in [*copy.header.vlrs, *(copy.header.evlrs or [])])
        if len(copy):
            assert_only_classes_differ(source, target, some_codes(len(copy)))


@pytest.mark.skipif(not shutil.which("pdal"), reason="PDAL is not installed")
def test_pdal_reads_the_copy_of_every_public_sample(public_copies, tmp_path):
    for source, target, extras in public_copies:
        options = ["--readers.las.use_eb_vlr=true", "--readers.las.count=500", "--readers.las.nosrs=true"]
        options += [f"--writers.text.order={','.join(extras)}", "--writers.text.keep_unspecified=false"]
        subprocess.run(["pdal", "translate", target, tmp_path / "read.csv", *options], check=True)
        rows = (tmp_path / "read.csv").read_text().splitlines()[1:]
        expected = np.column_stack(list(extras.values()))[:500].tolist()
        assert [[float(cell) for cell in row.split(",")] for row in rows] == expected, source
