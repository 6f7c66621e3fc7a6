import numpy as np
import pytest

from fractalgen.generator.io.classes import ClassMap, PointClass
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.evidence import LIKELY, Role
from fractalgen.trainer.inference.output_codes import OutputCodes

ASPRS = {"ground": 2, "vegetation": 5, "building": 6, "car": 1, "wire": 14, "noise": 7, "water": 9}
CLASSES = ClassMap(
    tuple(PointClass(name=n, codes=(i,), asprs=a) for i, (n, a) in enumerate(ASPRS.items(), 20))
)
TRUSTED = ("ground", "vegetation", "building", "noise")


def written(probabilities, given=0, height=10.0, **options):
    output_codes = OutputCodes.of(CLASSES, TRUSTED, **options)
    row = np.array([[probabilities.get(name, 0) for name in ASPRS]], np.float32)
    found = output_codes.decide(row, Scene(xyz=np.zeros((1, 3)), codes=np.array([given], np.uint16)))
    role, terrain, wet, _ = found.evidence[0].tolist()
    if terrain >= LIKELY:
        role = Role.WATER if 2 * wet > terrain else Role.GROUND
    output_codes.settle(found._replace(heights=np.array([height], np.float32)), np.array([role], np.uint8))
    return int(found.codes[0]), round(float(found.confidence[0]), 3)


def test_classes_that_are_written_as_one_code_pool_their_probabilities():
    probabilities = {"building": 0.4, "car": 0.25, "wire": 0.35}
    assert written(probabilities) == (1, 0.6)
    assert written(probabilities, all_classes=True) == (6, 0.4)
    assert written(probabilities, codes="Wire = 6") == written(probabilities, codes={"wire": 6}) == (6, 0.75)


def test_untrusted_water_is_ground_unless_it_is_asked_for():
    probabilities = {"ground": 0.2, "water": 0.8}
    assert written(probabilities) == (2, 1.0)
    assert written(probabilities, codes="ground=8") == (8, 1.0)
    assert written(probabilities, codes="water=9") == written(probabilities, all_classes=True) == (9, 0.8)


@pytest.mark.parametrize(
    ("name", "height", "codes", "code"),
    [
        ("vegetation", 0.2, None, 3),
        ("vegetation", 1.0, None, 4),
        ("vegetation", 2.5, None, 5),
        ("vegetation", np.nan, None, 5),
        ("vegetation", 0.2, "vegetation=5", 5),
        ("vegetation", 1.0, "vegetation=23,24,25", 24),
        ("noise", -3.0, None, 7),
        ("noise", 80.0, None, 18),
        ("noise", 80.0, "noise=7", 7),
    ],
)
def test_vegetation_and_noise_follow_the_height_above_ground(name, height, codes, code):
    assert written({name: 1}, height=height, codes=codes)[0] == code


@pytest.mark.parametrize(
    ("keep", "kept"),
    [(None, {7, 10, 12, 14, 18}), ("6", {6, 7, 10, 12, 14, 18}), ("none", set()), (["none", 10], {10})],
)
def test_noise_and_codes_that_are_never_written_stay(keep, kept):
    given = [0, 1, 3, 6, 7, 10, 12, 14, 18]
    assert [written({"ground": 1}, code, keep=keep)[0] for code in given] == [
        c if c in kept else 2 for c in given
    ]


@pytest.mark.parametrize(
    ("classes", "codes", "kept"),
    [
        ("ground=2 building=6 other=1,3,4,5,64", None, [7, 9, 18]),
        ("ground=2 other=1", None, [7, 9, 18, 64]),
        ("ground=2 vegetation=5 water=9", "vegetation=5 water=2", [7, 18, 64]),
        ("ground=1 roof=5 pole=7", None, [9, 18, 64]),
    ],
)
def test_codes_up_to_6_and_every_code_of_the_models_classes_are_rewritten(classes, codes, kept):
    parsed, given = ClassMap.parse(classes), np.array([0, 1, 2, 3, 4, 5, 6, 7, 9, 18, 64], np.uint16)
    assert given[OutputCodes.of(parsed, parsed.names, codes=codes).keeps(given)].tolist() == kept


def test_ground_is_the_class_named_ground_and_other_numbers_then_mean_nothing():
    parsed = ClassMap.parse("Ground=1 vegetation=2 building=5")
    output_codes = OutputCodes.of(parsed, parsed.names)
    assert (output_codes.ground, output_codes.written["building"]) == (1, (5,))
    assert 1 not in output_codes.outliers


def test_the_usgs_base_classes_are_one_option():
    codes = [written({name: 1}, codes="USGS")[0] for name in ASPRS]
    assert codes == [2, 1, 1, 1, 1, 18, 9]
    assert written({"ground": 1}, given=14, codes="usgs")[0] == 2


@pytest.mark.parametrize(
    ("heights", "codes"), [("1,5", [3, 3, 4, 5]), ((0, 0), [5] * 4), ("0 3", [4, 4, 5, 5])]
)
def test_the_heights_that_split_vegetation_can_be_set(heights, codes):
    found = [written({"vegetation": 1}, height=h, vegetation_heights=heights)[0] for h in (-0.1, 0.9, 4, 5)]
    assert found == codes


@pytest.mark.parametrize(
    ("classes", "tree"),
    [
        ("g=2 tree=3,4,5", (3, 4, 5)),
        ("shrub=3 tree=5", (5,)),
        ("tree=5 other=1,3", (5,)),
        ("tree=1,3,4,5", (1,)),
    ],
)
def test_a_tuned_class_is_split_only_if_it_is_all_the_vegetation(classes, tree):
    parsed = ClassMap.parse(classes)
    assert OutputCodes.of(parsed, parsed.names).written["tree"] == tree


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codes": "boat=3"}, "no class 'boat'"),
        ({"codes": "ground"}, "cannot read 'ground'"),
        ({"codes": "ground=2,8"}, "give one"),
        ({"codes": "ground=256"}, "up to 255"),
        ({"codes": "car=1 car=2"}, "twice"),
        ({"vegetation_heights": "2,1"}, "two rising heights"),
        ({"vegetation_heights": "tall"}, "two rising heights"),
        ({"keep": "rail"}, "cannot read 'rail'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FractalgenError, match=message):
        OutputCodes.of(CLASSES, TRUSTED, **options)
