import pytest

from fractalgen.generator.io.formats.off import read_off
from fractalgen.generator.support.errors import FractalgenError

CLEAN = "OFF\n4 2 0\n0 0 0\n1.5 0 0\n1.5 2 0\n0 2 -1\n3 0 1 2\n3 0 2 3\n"


def read(tmp_path, text):
    (path := tmp_path / "mesh.off").write_bytes(text.encode())
    return [array.tolist() for array in read_off(path)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("OFF\n", "OFF"),
        CLEAN.replace("OFF\n", "off "),
        CLEAN.replace("OFF\n", ""),
        CLEAN.replace("4 2 0", "4 2"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \n\n").replace(" ", "\t"),
        CLEAN.replace("\n", " # é\n"),
        "\ufeff# made by hand\n\n" + CLEAN.rstrip(),
        CLEAN.replace("1.5", "+15e-1"),
        "COFF\n4 2 0\n0 0 0 9 9 9\n1.5 0 0 9 9 9\n1.5 2 0 9 9 9\n0 2 -1 9 9 9\n3 0 1 2 .5 .5 .5\n3 0 2 3\n",
        CLEAN.replace("3 0 1 2\n3 0 2 3", "4 0 1 2 3\n2 0 1"),
    ],
)
def test_every_spelling_gives_the_same_mesh(tmp_path, text):
    assert read(tmp_path, text) == [[[0, 0, 0], [1.5, 0, 0], [1.5, 2, 0], [0, 2, -1]], [[0, 1, 2], [0, 2, 3]]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("ply\nformat ascii 1.0\n", "starts with 'ply"),
        ("OFF BINARY\n\0\0\0\4", "text OFF"),
        ("OFF\n1 0 0\n0 0 0\n", "0 faces"),
        (CLEAN.removesuffix("3 0 2 3\n"), "has 5 lines"),
        (CLEAN + "3 1 2 3\n", "has 7 lines"),
        (CLEAN.replace("4 2 0", "4000000000000 2 0"), "has 6 lines"),
        (CLEAN.removesuffix(" 3\n"), "bad vertex or face"),
        (CLEAN.replace("1.5", "1,5"), "'1,5'"),
        (CLEAN.replace("1.5", "nan"), "not a finite number"),
        (CLEAN.replace("0 2 3", "0 2 4"), "vertex 4"),
        (CLEAN.replace("0 2 3", "0 2 -1"), "vertex -1"),
        (CLEAN.replace("3 0 2 3", "9999999999 0 2 3"), "fewer than 9999999999 corners"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    with pytest.raises(FractalgenError, match=rf"mesh\.off .*{cause}"):
        read(tmp_path, text)


def test_a_modelnet_mesh_is_read_whole(real_data):
    vertices, triangles = read_off(real_data / "formats/off/chair_0001.off")
    assert (vertices.shape, triangles.shape) == ((2382, 3), (2234, 3))
