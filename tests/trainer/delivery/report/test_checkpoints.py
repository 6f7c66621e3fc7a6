import pytest

from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.report.checkpoints import read_checkpoints


def read(tmp_path, text):
    (path := tmp_path / "points.csv").write_text(text, encoding="utf-8", newline="")
    return [(p.name, p.x, p.y, p.z, p.cover) for p in read_checkpoints(path)]


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,z,cover\n007,1.5,2.5,3.5,open\nB 2,4,5,6,forest\n",
        "\ufeffSurvey of May\r\n\r\nID;N;E;Z;Land cover\r\n007;2,5;1,5;3,5;NVA\r\n;;;;\r\nB 2;5;4;6;VVA\r\n",
        "Point\tEASTING (m)\tNORTHING (m)\tElevation (m)\tType\n007\t1.5\t2.5\t3.5\tNon-vegetated\n"
        "B 2\t4\t5\t6\tTall grass\n",
        '"Mark","X","Y","Z","Description"\n"007",1.5,2.5,3.5,"bare earth"\n\n"B 2",4,5,6,"brush, low"\n',
    ],
)
def test_a_table_is_read_as_users_save_it(tmp_path, text):
    assert read(tmp_path, text) == [("007", 1.5, 2.5, 3.5, "open"), ("B 2", 4, 5, 6, "vegetated")]


def test_names_and_cover_are_optional(tmp_path):
    assert read(tmp_path, "1 2 3\n") == [("1", 1, 2, 3, None)]
    assert read(tmp_path, "id,x,y,z\nVVA12,1,2,3\n") == [("VVA12", 1, 2, 3, "vegetated")]


def test_an_unknown_cover_is_named(tmp_path, caplog):
    assert read(tmp_path, "x,y,z,cover\n1,2,3,Wald\n") == [("1", 1, 2, 3, None)]
    assert "'Wald' is neither open nor vegetated" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,500000,4000000,100\n", "header"),
        ("name,x,y,z\nA,1,2,high\n", "line 2"),
        ("name,x,y,z\nA,1,2,3\nAverage,1,2,3\n", "'Average'"),
        ("name,x,y,z\n", "0 check points"),
        ("name,lat,lon,z\nA,1,2,3\n", "no columns x, y and z"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(FractalgenError, match=cause):
        read(tmp_path, text)
