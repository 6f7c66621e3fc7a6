import pickle

import numpy as np
import pytest

from fractalgen.generator.io.classes import IGNORED, ClassMap
from fractalgen.generator.support.errors import FractalgenError


@pytest.mark.parametrize(
    "text",
    [
        "ground=2 other=1,3",
        " ground = 2  other = 1, 3 ",
        "ground=2, other=1,3;",
        "ground=2,other=1,3",
        "ground=2;other=1;3",
        "ground=2\nother=1 3",
    ],
)
def test_a_map_reads_as_people_type_it(text):
    classes = ClassMap.parse(text)
    assert str(classes) == "ground=2 other=1,3"
    assert [entry.asprs for entry in classes] == [2, 1]
    assert classes.indices(np.array([3, 2, 9])).tolist() == [1, 0, IGNORED]
    assert ClassMap.from_json(classes.to_json()) == classes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be"),
        ("a=5-3", "cannot read"),
        ("a=0-999999999", "cannot read"),
        ("a=2b=6", "cannot read"),
        ("bare earth=2", "'bare'"),
        ("ground", "'ground'"),
        ("a=1 b=1", "both"),
        ("a=1 a=2", "twice"),
        ("a=70000", "outside"),
        ("a=-1", "cannot read"),
    ],
)
def test_a_bad_map_names_its_fault(text, cause):
    with pytest.raises(FractalgenError, match=cause):
        ClassMap.parse(text)


def test_a_mapping_gives_the_same_classes_as_text():
    assert ClassMap.of({"ground": np.uint8(2), "other": range(3, 6)}) == ClassMap.of("ground=2 other=3,4,5")


@pytest.mark.parametrize("mapping", [{}, {"ground": []}, {"ground": "2"}, {"ground": 2.5}, {"bare earth": 2}])
def test_a_bad_mapping_is_refused(mapping):
    with pytest.raises(FractalgenError, match="must be"):
        ClassMap.of(mapping)


def test_a_used_map_pickles_small():
    (classes := ClassMap.of("ground=2")).indices(np.array([2]))
    assert len(pickle.dumps(classes)) < 1000
    assert pickle.loads(pickle.dumps(classes)) == classes


def test_a_range_lists_its_codes_after_the_one_that_is_written():
    assert str(ClassMap.parse("trees=5,3-5,2nd=9")) == "trees=5,3,4 2nd=9"
