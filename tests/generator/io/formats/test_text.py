import numpy as np
import pytest

from fractalgen.generator.io.formats import fields, text
from fractalgen.generator.io.scene import concatenate
from fractalgen.generator.support.errors import FractalgenError

XYZ = [[289814.15, 4320978.61, 170.76], [289815.5, 4320979.25, -1.5], [289816.0, 4320980.0, 3.0]]
ROWS = "289814.15,4320978.61,170.76,{}\n289815.5,4320979.25,-1.5,{}\n289816,4320980,3,{}\n"
CLEAN = "x,y,z,class\n" + ROWS

FORMS = {  # with {} for each class
    "clean": CLEAN,
    "spaces": CLEAN.replace(",", "   "),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and spaces": CLEAN.replace(",", " \t\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n \n"),
    "title": "Survey 12 of 14 in 2020\nColumns are x y z\n\n" + CLEAN,
    "comments": "# a note\n" + CLEAN.replace("\n", "\n# 1,2,3,4\n"),
    "cloudcompare": "//X,Y,Z,Scalar_Classification\n" + ROWS,
    "numpy": "# columns: x y z label\n" + ROWS.replace(",", " "),
    "survey names": "Easting (m) Northing (m) Elevation [m] Label\n" + ROWS.replace(",", " "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "separator ends rows": "x,y,z,class\n" + ROWS.replace("\n", ",\n"),
    "separator ends header": "x,y,z,class,\n" + ROWS,
    "words first": "site,x,y,z,class\n" + "".join(f'"é, b",{row}\n' for row in ROWS.splitlines()),
    "spaced names": "point id\tx\ty\tz\tclass\n"
    + "".join(f"a b\t{r}\n" for r in ROWS.replace(",", "\t").splitlines()),
}


def saved(tmp_path, content, name="tile.txt"):
    (tmp_path / name).write_bytes(content.encode(errors="surrogateescape"))
    return tmp_path / name


def read(path, **options):
    return concatenate(list(text.read_parts(path, **options)))


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(fields, "PART_POINTS", 2)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_reads_the_same_and_only_its_classes_change(tmp_path, form):
    source = saved(tmp_path, form.format(2, "6", 1))
    scene = read(source)
    assert scene.xyz.tolist() == XYZ
    assert scene.codes.tolist() == [2, 6, 1]
    text.copy_with_classes(source, tmp_path / "copy.txt", np.array([5, 18, 2]), {})
    assert (tmp_path / "copy.txt").read_bytes() == form.format(5, 18, 2).encode()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_copy_with_extras_reads_back_and_a_second_copy_replaces_them(tmp_path, form):
    first, second = tmp_path / "first.txt", tmp_path / "second.txt"
    values = np.array([5, 18, 2]), {"intensity": np.array([7, 8, 9], np.float32)}
    text.copy_with_classes(saved(tmp_path, form.format(2, 6, 1)), first, *values)
    text.copy_with_classes(first, second, *values)
    assert read(first).columns["intensity"].tolist() == [7, 8, 9]
    assert read(first).xyz.tolist() == XYZ
    assert second.read_bytes() == first.read_bytes()


def test_an_unnamed_fourth_column_is_a_class_only_in_a_reference_and_is_never_overwritten(tmp_path):
    source = saved(tmp_path, "2\r\n1 2 3 25\r\n4 5 6 30\r\n")
    assert read(source).codes.tolist() == [0, 0]
    assert read(source, labelled=True).codes.tolist() == [25, 30]
    text.copy_with_classes(source, tmp_path / "copy.txt", np.array([2, 6]), {})
    assert (tmp_path / "copy.txt").read_bytes() == b"2\r\n1 2 3 25 2\r\n4 5 6 30 6\r\n"


def test_a_quoted_header_stays_quoted(tmp_path):
    text.copy_with_classes(saved(tmp_path, '"X","Y","Z"\n1,2,3\n'), tmp_path / "copy.txt", np.array([2]), {})
    assert (tmp_path / "copy.txt").read_text() == '"X","Y","Z","classification"\n1,2,3,2\n'


def test_bytes_of_another_encoding_survive_a_copy(tmp_path):
    source = saved(tmp_path, "x;y;z;h\udcf6he\n1;2;3;\udce9\n")
    text.copy_with_classes(source, tmp_path / "copy.txt", np.array([2]), {})
    assert (tmp_path / "copy.txt").read_bytes() == b"x;y;z;h\xf6he;classification\n1;2;3;\xe9;2\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x y z\n1 2 3\n\n4 5 6\n7 8\n", "line 5: .* should have 3 values"),
        ("x y z\n1 2 3 4\n4 5 6\n", "line 2: .* should have 3 values"),
        ("x y z\n1 2 3\n4 5\x106 7\n", "line 3: .* not a plain number"),
        ("x y z\n1 2 3\n4 nan 7\n", "line 3: .* y is nan"),
        ("x y z class\n1 2 3 2.5\n", "line 2: .* class is 2.5"),
        ("x y z class\n1 2 3 70000\n", "line 2: .* class is 70000"),
        ("x;y;z\n1.234,5;2;3\n", "line 2: .* not a plain number"),
        ("1 2\n4 5 6\n", "line 1: .* neither a row"),
        ("lon lat alt\n4 5 6\n", "line 1: .* neither a row"),
        ("1 2 3 4 5\n", "5 columns and no header"),
        ("x y z X\n1 2 3 4\n", "two fields named 'x'"),
        ("x,y,z (ft)\n1,2,3\n", "--units ft"),
        ("x\0,\0y\0", "UTF-8"),
        ("1 " * 6000, "one point a line"),
        ("x,y,z\n1,2,3\n#N/A,2,3\n", "line 3: .* not a plain number"),
        ("x,y,z\n1,2,\n", "line 2: .* z is nan"),
        ("notes", "no columns x, y and z"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, content, message):
    with pytest.raises(FractalgenError, match=f"tile.txt.*{message}"):
        read(saved(tmp_path, content), labelled=True)


def test_bad_rows_can_be_dropped_and_counted(tmp_path):
    dropped = []
    scene = read(saved(tmp_path, "1 2 3\n4 5\x106 7\n7 8 9\n1 1\n"), dropped=dropped)
    assert (scene.xyz[:, 0].tolist(), dropped) == ([1, 7], [2, 4])


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "form",
    [
        "x,y,z,class,intensity\n1,2,3,{},9\n4,5,6,{},\n7,8,9,{},\n",
        "x,y,z,class\r\n1,2,3,{}\r\n4,5,6,{}\r\n7,8,9,{}",
        "class,x,y,z\n{},1,2,3\n{},4,5,6\n{},7,8,9\n",
    ],
)
def test_an_empty_class_is_unlabelled_and_is_filled_in_a_copy(tmp_path, form, separator):
    form = form.replace(",", separator)
    source = saved(tmp_path, form.format(6, "", 2))
    assert read(source, labelled=True).codes.tolist() == [6, fields.UNLABELLED, 2]
    text.copy_with_classes(source, tmp_path / "copy.txt", np.array([1, 5, 2]), {})
    assert (tmp_path / "copy.txt").read_bytes() == form.format(1, 5, 2).encode()


def test_units_apply_to_plan_and_height_apart(tmp_path):
    assert read(saved(tmp_path, "10 20 30\n"), units="m,ft").xyz[0] == pytest.approx([10, 20, 9.144])


@pytest.mark.parametrize("colour", ["255 0 51", "1.0 0 0.2", "65535 0 13107"])
def test_colours_of_any_depth_become_bytes(tmp_path, colour):
    columns = read(saved(tmp_path, f"x y z r g b\n1 2 3 {colour}\n")).columns
    assert [columns[name][0] for name in ("red", "green", "blue")] == [255, 0, 51]


def test_a_negative_label_is_not_class_zero_in_a_reference(tmp_path):
    source = saved(tmp_path, "x y z label\n1 2 3 -1\n1 2 3 0.000\n1 2 3 nan\n")
    assert read(source, labelled=True).codes.tolist() == [fields.UNLABELLED, 0, fields.UNLABELLED]
    assert read(source).codes.tolist() == [0, 0, 0]


@pytest.mark.parametrize("count", [2, 4])
def test_a_copy_refuses_codes_for_another_number_of_points(tmp_path, count):
    with pytest.raises(FractalgenError, match="no longer has"):
        text.copy_with_classes(
            saved(tmp_path, CLEAN.format(1, 1, 1)), tmp_path / "c", np.ones(count, int), {}
        )
