import pytest

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.recipes.survey import CLASSES
from fractalgen.trainer.inference.output_codes import OutputCodes
from fractalgen.trainer.tuning.label_sets import LabelSets, default_map


def read(codes, text=None, model=CLASSES):
    counts = codes if isinstance(codes, dict) else dict.fromkeys(codes, 1000)
    return LabelSets.of(model, ClassMap.parse(text) if text else default_map(model, counts), counts)


def allowed(sets, label):
    return {sets.classes.names[index] for index in sets.allowed[sets.labels.names.index(label)]}


def written(sets):
    return OutputCodes.of(sets.classes, sets.classes.names).written


def test_without_a_map_vegetation_is_one_class_and_private_codes_are_none():
    sets = read([0, 1, 2, 3, 4, 5, 6, 7, 64, 65])
    assert str(sets.labels) == "ground=2 vegetation=5,3,4 building=6 unclassified=1"
    assert sets.classes.names == CLASSES.names
    assert sets.taught == ("ground", "vegetation", "building")


def test_code_1_allows_the_classes_that_the_survey_has_no_code_for():
    assert allowed(read([1, 2]), "unclassified") == set(CLASSES.names) - {"ground"}
    assert allowed(read([1, 2, 4, 6, 7, 9, 14, 15, 17]), "unclassified") == {"vehicle", "fence"}
    assert "pole" in allowed(read({1: 1000, 2: 1000, 15: 2}), "unclassified")


def test_what_code_1_allows_is_scored_as_right():
    assert str(read([1, 2, 6, 9]).scored) == "ground=2 building=6 water=9 unclassified=1,3,4,5,14,15,17"


def test_a_class_that_is_written_as_1_merges_nothing():
    sets = read(range(1, 7), "ground=2 building=6 other=1,3,4,5")
    assert allowed(sets, "other") == set(CLASSES.names) - {"ground", "building"}
    assert written(sets) == written(read(range(1, 7)))


def test_codes_that_a_map_leaves_out_allow_every_initial_class():
    sets = read([0, 2, 5, 7, 64, 65], "ground=2 solar=64").with_unlisted([0, 2, 5, 7, 64, 65])
    assert sets.labels.classes[-1].codes == (5,)
    assert allowed(sets, "left out") == set(CLASSES.names)


def test_other_classes_merge_on_purpose():
    sets = read([2, 6, 9, 17], "ground=2,9 building=6,17")
    assert allowed(sets, "building") == {"building", "bridge"}
    assert [written(sets)[name] for name in ("water", "bridge", "vegetation")] == [(2,), (6,), (3, 4, 5)]


def test_one_band_of_vegetation_does_not_take_the_trees_with_it():
    sets = read(range(2, 6), "ground=2,3 trees=5,4")
    assert (allowed(sets, "ground"), allowed(sets, "trees")) == ({"ground"}, {"vegetation"})
    assert not read(range(2, 6), "ground=2 low=3 medium=4 high=5").new


def test_a_name_gives_a_known_class_its_code_and_anything_else_is_new():
    sets = read([1, 2, 64, 65], "ground=2 vehicle=64 solar=65 other=1")
    assert [sets.classes.names[index] for index in sets.new] == ["solar"]
    assert (written(sets)["vehicle"], written(sets)["solar"]) == ((64,), (65,))
    assert not {"vehicle", "solar"} & allowed(sets, "other")


@pytest.mark.parametrize("text", [None, "ground=2 solar=65"])
def test_a_tuned_model_knows_its_own_class_again(text):
    again = read([2, 65], text, model=read([2, 65], "ground=2 solar=65").classes)
    assert (allowed(again, "solar"), len(again.new)) == ({"solar"}, 0)
