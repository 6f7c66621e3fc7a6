import numpy as np
import pytest

from fractalgen.generator.objects import railways, roads
from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL, Use

TRAFFIC = (SurveyClass.VEHICLE, SurveyClass.POLE)


def straight(site, yaw, width):
    return Route.winding(site.rng, Footprint(0, 0, yaw, 400, width), 0.0)


@pytest.mark.parametrize("seed", range(4))
def test_a_road_bridges_a_canal_and_its_ramps_are_ground(field, scanned, seed):
    site = field(seed)
    level = water.channel(site.land, site.rng, straight(site, 0, 20), WALL)
    roads.lay(site, straight(site, QUARTER_TURN, 8))
    scene = scanned(site)
    road = scene.take((np.abs(scene.xyz[:, 0]) < 3) & ~np.isin(scene.codes, TRAFFIC))
    away = np.abs(road.xyz[:, 1])
    assert (road.codes[away < 9] == SurveyClass.BRIDGE).all()
    assert road.xyz[away < 9, 2].min() > level + 0.6
    assert (road.codes[away > 20] == SurveyClass.GROUND).all()
    assert site.land.level(Footprint(0, 0, 0, 1, 1)) == pytest.approx(level, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_bridge_spans_a_dry_cutting_from_rim_to_rim(field, scanned, seed):
    site = field(seed)
    site.land.height -= np.clip(18 - np.abs(site.land.along(QUARTER_TURN)), 0, 9)
    site.land.claim(Footprint(0, 0, 0, 400, 10), Use.TRUNK)
    roads.lay(site, straight(site, QUARTER_TURN, 8))
    scene = scanned(site)
    road = scene.take((np.abs(scene.xyz[:, 0]) < 3) & ~np.isin(scene.codes, TRAFFIC))
    away = np.abs(road.xyz[:, 1])
    assert (road.codes[away < 14] == SurveyClass.BRIDGE).all()
    assert (road.codes[away > 20] == SurveyClass.GROUND).all()
    assert abs(np.median(road.xyz[away < 14, 2])) < 0.5


@pytest.mark.parametrize("lift", [4.0, -4.0])
def test_embankments_and_cuttings_are_ground(field, scanned, lift):
    site = field()
    roads.lay(site, straight(site, 0, 8), lift=lift)
    scene = scanned(site)
    assert (scene.codes == SurveyClass.GROUND).all()
    np.testing.assert_allclose(scene.xyz[np.abs(scene.xyz[:, 1]) < 3, 2], lift, atol=0.01)


def test_a_high_road_is_a_viaduct_that_leaves_the_land_alone(field, scanned):
    site = field()
    roads.lay(site, straight(site, 0, 8), lift=20.0)
    scene = scanned(site)
    assert not site.land.height.any()
    assert np.median(scene.xyz[scene.codes == SurveyClass.BRIDGE, 2]) == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize("across", [8, 0])
def test_a_road_that_grazes_water_or_runs_along_it_is_not_built(field, scanned, across):
    site = field()
    site.land.claim(Footprint(0, across, 0, 200, 12), Use.WATER)
    assert roads.lay(site, straight(site, 0, 8), longest=1000) == []
    assert not (scanned(site).codes == SurveyClass.BRIDGE).any()


def test_railways_carry_trains_and_station_roofs(field, scanned):
    found = set()
    for seed in range(6):
        site = field(seed)
        railways.railway(site, straight(site, 0, 9 * railways.TRACK_SPACING), 0.3)
        found.update(scanned(site).codes.tolist())
    assert found >= {SurveyClass.GROUND, SurveyClass.VEHICLE, SurveyClass.BUILDING, SurveyClass.WIRE}
