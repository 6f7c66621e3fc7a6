import numpy as np
import pytest

from fractalgen.generator.io.formats import fields, ply
from fractalgen.generator.io.scene import concatenate
from fractalgen.generator.support.errors import FractalgenError

FORMATS = ["ascii", "binary_little_endian", "binary_big_endian"]
CODES = np.array([2, 6, 5, 18, 1])


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(fields, "PART_POINTS", 2)


@pytest.fixture(params=FORMATS)
def mesh(request, tmp_path, write_ply):
    """Writes five points between two other elements."""

    def write(element="vertex", **more):
        values = {"x": 5e5 + np.arange(5) / 8, "y": np.arange(5, dtype="f4"), "z": np.arange(5, dtype="i2")}
        values |= {"red": np.full(5, 200, "u1"), "other": np.arange(5, dtype="i4") - 2, **more}
        elements = {
            "camera": np.array([(1.5,), (2.5,)], [("focal", "f4")]),
            element: np.rec.fromarrays(list(values.values()), names=list(values)),
            "face": np.array([([0, 1, 2],)], [("vertex_indices", "i4", 3)]),
        }
        return write_ply(tmp_path / "tile.ply", elements, request.param)

    return write


def read(path):
    return concatenate(list(ply.read_parts(path)))


@pytest.mark.parametrize("name", ["class", "sem_class", "scalar_Classification"])
def test_points_are_read_from_any_element_with_coordinates(mesh, name):
    scene = read(mesh("testing", **{name: CODES.astype("f4")}))
    assert scene.xyz.tolist() == [[5e5 + n / 8, n, n] for n in range(5)]
    assert scene.codes.tolist() == CODES.tolist()
    assert scene.columns["red"].tolist() == [200] * 5


def test_a_copy_changes_only_the_classes(mesh, tmp_path):
    ply.copy_with_classes(mesh(label=np.ones(5, "i4")), tmp_path / "copy", CODES, {})
    assert (tmp_path / "copy").read_bytes() == mesh(label=CODES.astype("i4")).read_bytes()


def test_a_copy_adds_the_properties_that_are_missing(mesh, tmp_path):
    heights = np.arange(5, dtype="f4") + 0.125
    ply.copy_with_classes(mesh(), tmp_path / "copy", CODES, {"hag": heights})
    assert (tmp_path / "copy").read_bytes() == mesh(
        classification=CODES.astype("u1"), hag=heights
    ).read_bytes()


def test_a_code_that_the_property_cannot_hold_is_refused(mesh, tmp_path):
    with pytest.raises(FractalgenError, match="cannot hold code 200"):
        ply.copy_with_classes(mesh(label=np.ones(5, "i1")), tmp_path / "copy", np.full(5, 200), {})


def test_a_file_cut_anywhere_before_its_last_point_is_refused(mesh):
    path = mesh()
    whole = path.read_bytes()
    for size in range(len(whole) - 20):
        path.write_bytes(whole[:size])
        with pytest.raises(FractalgenError, match=r"tile\.ply"):
            read(path)


def test_a_point_without_a_place_is_named(mesh):
    with pytest.raises(FractalgenError, match=r"(point 4|line 20): .*y is nan"):
        read(mesh(y=np.array([0, 1, 2, np.nan, 4])))


def test_windows_line_ends_and_empty_rows_are_kept(tmp_path):
    header = (
        "ply \nformat ascii 1.0\nelement vertex 2\nproperty float X\nproperty float Y\nproperty float Z\n"
    )
    form = header + "{}end_header\n\n 1 2 3{}\n\n4 5 6{}\n"
    (tmp_path / "a.ply").write_text(form.format("", "", ""), newline="\r\n")
    assert read(tmp_path / "a.ply").xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    ply.copy_with_classes(tmp_path / "a.ply", tmp_path / "b.ply", CODES[:2], {})
    expected = form.format("property uchar classification\n", " 2", " 6").replace("\n", "\r\n")
    assert (tmp_path / "b.ply").read_bytes() == expected.encode()
