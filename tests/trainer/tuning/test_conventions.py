import numpy as np
import pytest

from fractalgen.generator.recipes.survey import CLASSES
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.tuning import conventions
from fractalgen.trainer.tuning.label_sets import LabelSets, default_map
from fractalgen.trainer.tuning.sample import Sample

HEIGHTS = np.random.default_rng(0).uniform(0, 3, 6000).astype(np.float32)
PLAIN = np.repeat([2, 5, 6], 2000)


def sample(codes, predicted, heights=0.0):
    sure = np.ones(len(codes), np.float32)
    return Sample(np.array(codes, np.uint16), np.array(predicted, np.uint8), sure, heights * sure)


def read_code_1(codes):
    counts = dict(zip(*map(np.ndarray.tolist, np.unique(codes, return_counts=True)), strict=True))
    sets = LabelSets.of(CLASSES, default_map(CLASSES, counts), counts)
    return conventions.read_code_1(sets, sample(codes, PLAIN))


def test_the_bands_are_found_through_some_wrong_labels():
    codes = 2 + np.digitize(HEIGHTS, [0.12, 0.7, 1.5])
    predicted = np.where(HEIGHTS < 0.3, 2, 3)
    codes[::20] = codes[::20][::-1]
    found = sample(codes, predicted, HEIGHTS)
    assert conventions.vegetation_heights(found) == pytest.approx((0.7, 1.5), abs=0.02)
    assert conventions.ground_band(found) == pytest.approx(0.12, abs=0.02)


@pytest.mark.parametrize(
    ("code", "heights"), [(5, (0, 0)), (4, (0, conventions.NEVER)), (3, (conventions.NEVER,) * 2), (1, None)]
)
def test_a_survey_with_one_vegetation_code_gets_only_that(code, heights):
    found = sample([code] * len(HEIGHTS), [3] * len(HEIGHTS), HEIGHTS)
    assert conventions.vegetation_heights(found) == heights
    assert conventions.ground_band(found) is None


def test_a_few_labelled_trees_do_not_make_the_grass_high_vegetation():
    found = sample([5] * len(HEIGHTS), [5] * len(HEIGHTS), HEIGHTS + 4)
    assert conventions.vegetation_heights(found) == (0.5, 2.0)


def test_a_thinned_ground_does_not_teach_that_ground_is_none():
    codes = np.where((PLAIN == 2) & (HEIGHTS < 2), 1, PLAIN)
    sets = read_code_1(codes)
    assert CLASSES.names.index("ground") in sets.allowed[sets.unclassified]
    assert "unclassified" not in sets.scored.names


def test_a_few_disagreements_are_labels_to_learn_from():
    sets = read_code_1(np.where(HEIGHTS < 0.5, 1, PLAIN))
    assert not {0, 1, 2} & sets.allowed[sets.unclassified]


def test_patches_in_a_tile_of_1_are_refused():
    with pytest.raises(FractalgenError, match=r"labels are partial.*code 0"):
        read_code_1(np.where(HEIGHTS < 2, 1, PLAIN))


def test_a_numbering_of_its_own_is_refused():
    conventions.require_asprs_ground(sample(PLAIN, PLAIN))
    with pytest.raises(FractalgenError, match="not those of ASPRS"):
        conventions.require_asprs_ground(sample(np.repeat([1, 2, 3], 2000), PLAIN))
