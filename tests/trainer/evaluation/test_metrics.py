import json

import numpy as np
import pytest

from fractalgen.generator.io.classes import IGNORED, ClassMap
from fractalgen.generator.io.formats.description import numbered
from fractalgen.generator.recipes.survey import CLASSES
from fractalgen.trainer.evaluation.metrics import Scores, confusion
from fractalgen.trainer.inference.class_mapping import match


def test_scores_ignore_the_reference_only_and_leave_absent_classes_out():
    reference, predicted = np.array([0, 0, 0, 1, 1, IGNORED]), np.array([0, 0, 1, 1, IGNORED, 2])
    scores = Scores(names=["a", "b", "absent"], matrix=confusion(reference, predicted, 3))
    printed = json.loads(json.dumps(scores.to_json(), allow_nan=False))
    assert printed["iou"] == pytest.approx({"a": 200 / 3, "b": 100 / 3, "absent": None})
    assert printed["precision"] == pytest.approx({"a": 100, "b": 50, "absent": None})
    assert (printed["miou"], printed["accuracy"], printed["unlisted"]) == (pytest.approx(50), 60, [0, 1, 0])


def test_a_class_that_is_only_predicted_counts_as_zero():
    assert Scores(names=["a", "b"], matrix=confusion(np.array([0, 0]), np.array([0, 1]), 2)).miou == 25


@pytest.mark.parametrize(
    ("task", "asprs", "expected"),
    [
        (
            "ground=2 building=6 other=1,3,4,5",
            True,
            {"ground": [0], "vegetation": [2], "building": [1], "bridge": [2]},
        ),
        (
            "soil=2 low=3 high=5 deck=17",
            True,
            {"ground": [0], "vegetation": [2, 1], "building": [], "bridge": [3]},
        ),
        ("ground=2 other=1,3,4,5,6", True, {"water": [0], "vehicle": [1]}),
        ("ground=2 sea=9 other=1,3,4,5,6", True, {"water": [1]}),
        ("non_ground=1 ground=2", False, {"ground": [1], "vegetation": [0], "building": [0], "bridge": [0]}),
    ],
)
def test_classes_match_by_name_or_by_the_code_written(task, asprs, expected):
    found = match(CLASSES, ("ground", "vegetation", "building"), ClassMap.parse(task), asprs=asprs)
    assert {name: found[CLASSES.names.index(name)] for name in expected} == expected


def test_private_codes_of_two_data_sets_do_not_match():
    rooms, heritage = numbered(["ceiling", "floor"]), numbered(["floor", "vault"])
    assert match(rooms, rooms.names, heritage, asprs=False) == [[], [0]]
