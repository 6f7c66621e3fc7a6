from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from fractalgen.generator.io.scene import COLUMNS, concatenate
from fractalgen.generator.objects.landscape import LANDSCAPES
from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.recipes import survey
from fractalgen.generator.support.config import override
from fractalgen.generator.support.errors import FractalgenError


@pytest.fixture(scope="module")
def assets():
    return survey.prepare(survey.Config(), 0)


@pytest.fixture(scope="module")
def scenes(assets):
    return [survey.scene(assets, index) for index in range(120)]


def scene_with(assets, index=0, **settings):
    return survey.scene(replace(assets, config=survey.Config(**settings)), index)


def test_classes_have_their_asprs_codes(assets):
    assert str(assets.classes) == (
        "ground=0 vegetation=1 building=2 water=3 vehicle=4 fence=5 pole=6 wire=7 bridge=8 noise=9"
    )
    assert [each.asprs for each in assets.classes] == [2, 5, 6, 9, 1, 1, 15, 14, 17, 7]


def test_a_scene_depends_on_its_seed_and_index_alone(scenes):
    again = survey.scene(survey.prepare(survey.Config(), 0), 7)
    np.testing.assert_array_equal(again.xyz, scenes[7].xyz)
    np.testing.assert_array_equal(again.columns["instance"], scenes[7].columns["instance"])
    assert len(survey.scene(survey.prepare(survey.Config(), 1), 7)) != len(again)


def test_scenes_are_well_formed(scenes):
    for scene in scenes:
        assert (scene.xyz.dtype, scene.codes.dtype) == (np.float64, np.uint16)
        assert np.isfinite(scene.xyz).all()
        assert {name: column.dtype for name, column in scene.columns.items()} == {
            name: COLUMNS[name] for name in ("instance", "return_number", "number_of_returns", "intensity")
        }
        number, returns = scene.columns["return_number"], scene.columns["number_of_returns"]
        lost = np.ptp(number) == np.ptp(returns) == 0
        assert lost or ((number >= 1) & (number <= returns) & (returns <= 7)).all()


def test_some_scenes_lack_intensity_and_some_lack_return_numbers(scenes):
    assert 0.2 < np.mean([not scene.columns["intensity"].any() for scene in scenes]) < 0.55
    assert 0.03 < np.mean([not scene.columns["return_number"].any() for scene in scenes]) < 0.25


def test_every_class_occurs_and_the_main_three_lead(scenes):
    counts = np.bincount(concatenate(scenes).codes)
    assert len(counts) == len(SurveyClass)
    assert counts.min() > 100
    assert counts[:3].min() > 0.1 * counts.sum()


def test_an_instance_has_one_class_and_the_land_has_none(scenes):
    for scene in scenes[:30]:
        instance = scene.columns["instance"]
        assert not instance[
            np.isin(scene.codes, (SurveyClass.GROUND, SurveyClass.WATER, SurveyClass.NOISE))
        ].any()
        assert instance[
            np.isin(scene.codes, (SurveyClass.BUILDING, SurveyClass.VEHICLE, SurveyClass.BRIDGE))
        ].all()
        owned = instance > 0
        assert len(np.unique(instance[owned] * 16 + scene.codes[owned])) == len(np.unique(instance[owned]))


def test_scenes_average_the_points_asked_for_over_a_wide_range_of_sizes(scenes):
    assert np.mean([len(scene) for scene in scenes]) == pytest.approx(40_000, rel=0.15)
    widths = [np.ptp(scene.xyz[:, :2], axis=0).max() for scene in scenes]
    assert min(widths) < 45
    assert 350 < max(widths) < 805


@pytest.mark.parametrize(
    "settings",
    [
        {"points": 5_000},
        {"points": 120_000},
        {"points": 10_000, "width": 100.0},
        {"points": 10_000, "density": 1.0},
    ],
)
def test_the_mean_size_can_be_set(settings):
    assets = survey.prepare(survey.Config(**settings), 0)
    sizes = [len(survey.scene(assets, index)) for index in range(200)]
    assert np.mean(sizes) == pytest.approx(settings["points"], rel=0.25)


@pytest.mark.parametrize("density", [1.0, 20.0])
def test_a_wooded_steep_slope_can_be_asked_for(assets, density):
    scene = scene_with(assets, density=density, width=80.0, slope=45.0, land_use="forest")
    ground = scene.xyz[scene.codes == SurveyClass.GROUND]
    plane = np.linalg.lstsq(np.column_stack([ground[:, :2], np.ones(len(ground))]), ground[:, 2])[0]
    assert np.hypot(*plane[:2]) == pytest.approx(1, abs=0.1)
    assert np.mean(scene.codes == SurveyClass.VEGETATION) > 0.3
    assert np.sum(scene.columns["return_number"] == 1) / 80**2 == pytest.approx(density, rel=0.35)


@pytest.mark.parametrize("density", [1.0, 20.0])
def test_a_lone_flat_roof_can_be_asked_for(assets, density):
    scene = scene_with(assets, density=density, width=220.0, slope=0.0, land_use="barren", hall_length=150.0)
    reach = np.abs(scene.xyz[:, :2]).max(axis=1)
    roof = scene.take((reach < 74) & (scene.codes != SurveyClass.NOISE) & (scene.codes != SurveyClass.WIRE))
    assert np.mean(roof.codes == SurveyClass.BUILDING) > 0.99
    assert np.subtract(*np.percentile(roof.xyz[:, 2], [75, 25])) < 1
    assert np.mean(scene.codes[reach > 90] == SurveyClass.GROUND) > 0.5


def test_rainforest_on_a_steep_slope_shows_little_ground(assets):
    settings = {"density": 8.0, "width": 40.0, "slope": 40.0, "land_use": "rainforest"}
    shares = [
        np.mean(scene_with(assets, index, **settings).codes == SurveyClass.GROUND) for index in range(24)
    ]
    assert np.mean([0.003 < share < 0.04 for share in shares]) > 0.25


@pytest.mark.parametrize("sensor", ["laser", "photon", "matching"])
def test_each_sensor_can_be_asked_for_at_drone_density(assets, sensor):
    scene = scene_with(assets, density=1000.0, width=20.0, slope=5.0, land_use="barren", sensor=sensor)
    assert 500 < len(scene) / 20**2 < 2000
    assert np.mean(scene.codes == SurveyClass.GROUND) > 0.2


@pytest.mark.parametrize("land_use", LANDSCAPES)
@pytest.mark.parametrize(
    ("density", "width", "slope"), [(0.1, 20.0, None), (100.0, 20.0, 60.0), (0.2, 300.0, None)]
)
def test_every_land_use_works_at_the_limits(assets, land_use, density, width, slope):
    for index in range(3):
        scene = scene_with(assets, index, land_use=land_use, density=density, width=width, slope=slope)
        assert len(scene) >= survey.FEWEST_POINTS
        assert np.abs(scene.xyz[:, :2]).max() < width / 2 + 1.5


def test_a_wider_ground_band_turns_low_plants_into_ground(assets):
    settings = {"density": 15.0, "width": 40.0, "slope": 0.0, "land_use": "scrub"}
    narrow, wide = (scene_with(assets, ground_band=(band, band), **settings) for band in (0.1, 0.6))
    changed = (narrow.codes == SurveyClass.VEGETATION) & (wide.codes == SurveyClass.GROUND)
    ground = narrow.xyz[narrow.codes == SurveyClass.GROUND]
    below = ground[KDTree(ground[:, :2]).query(narrow.xyz[changed, :2])[1], 2]
    assert 0.1 < np.median(narrow.xyz[changed, 2] - below) < 0.6


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"density": 0}, "density is 0.0"),
        ({"points": 5}, "points is 5"),
        ({"sensor": "radar"}, "'laser'"),
        ({"slope": 80}, "slope is 80.0"),
        ({"land_use": "moon"}, "'city'"),
        ({"width": 100, "hall_length": 150}, "hall_length is 150.0"),
        ({"width": 1000, "density": 50}, "20 or less in a scene 1000 m wide"),
        ({"ground_band": [0.1, -1]}, "ground_band"),
    ],
)
def test_bad_settings_are_refused_by_name(table, complaint):
    with pytest.raises(FractalgenError, match=complaint):
        override(survey.Config(), table)
