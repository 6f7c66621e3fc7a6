import numpy as np
import pytest

from fractalgen.generator.objects import buildings, railways, roads, species, vegetation
from fractalgen.generator.objects.site import Form, Site, SurveyClass
from fractalgen.generator.sensors.scanner import Scanner, scan
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import QUARTER_TURN, Footprint, Route
from fractalgen.generator.terrain.land import WALL, Land, Use

SPECIES = species.breed(Rng(0))


def field(seed=0, width=80.0):
    return Site(Land(width, 0.5), Rng(seed), 4.0)


def scanned(site):
    scanner = Scanner(density=4.0, scan_angle=5.0, range_noise=0.0, strip_offset=0.0)
    scene = scan(site, vegetation.grow(site), SPECIES, scanner)
    return scene.take(scene.codes != SurveyClass.NOISE)


def straight(site, yaw, width):
    return Route.winding(site.rng, Footprint(0, 0, yaw, 400, width), 0.0)


@pytest.mark.parametrize("roof", {**buildings.HOUSE_ROOFS, **buildings.HALL_ROOFS})
def test_every_roof_covers_its_building_from_the_eaves_up(roof):
    for seed in range(3):
        site = field(seed)
        buildings.body(site, Footprint(0, 0, 0, 40, 20), 6.0, roof, site.tag(SurveyClass.BUILDING))
        scene = scanned(site)
        inside = scene.take((np.abs(scene.xyz[:, :2]) < (19.9, 9.9)).all(axis=1))
        assert (inside.codes == SurveyClass.BUILDING).all()
        assert 5.99 < inside.xyz[:, 2].min() < inside.xyz[:, 2].max() < 18


@pytest.mark.parametrize("seed", range(4))
def test_a_road_bridges_a_canal_and_its_ramps_are_ground(seed):
    site = field(seed)
    level = water.channel(site.land, site.rng, straight(site, 0, 20), WALL)
    roads.lay(site, straight(site, QUARTER_TURN, 8))
    scene = scanned(site)
    road = scene.take((np.abs(scene.xyz[:, 0]) < 3) & (scene.codes != SurveyClass.VEHICLE))
    away = np.abs(road.xyz[:, 1])
    assert (road.codes[away < 9] == SurveyClass.BRIDGE).all()
    assert road.xyz[away < 9, 2].min() > level + 1
    assert (road.codes[away > 32] == SurveyClass.GROUND).all()
    assert site.land.level(Footprint(0, 0, 0, 1, 1)) == pytest.approx(level, abs=1e-4)


@pytest.mark.parametrize("lift", [4.0, -4.0])
def test_embankments_and_cuttings_are_ground(lift):
    site = field()
    roads.lay(site, straight(site, 0, 8), lift=lift)
    scene = scanned(site)
    assert (scene.codes == SurveyClass.GROUND).all()
    np.testing.assert_allclose(scene.xyz[np.abs(scene.xyz[:, 1]) < 3, 2], lift, atol=0.01)


def test_a_road_that_only_grazes_water_is_not_built():
    site = field()
    site.land.claim(Footprint(0, 8, 0, 200, 12), Use.WATER)
    assert roads.lay(site, straight(site, 0, 8)) == []
    assert not (scanned(site).codes == SurveyClass.BRIDGE).any()


def test_railways_carry_trains_and_station_roofs():
    found = set()
    for seed in range(6):
        site = field(seed)
        railways.railway(site, straight(site, 0, 9 * railways.TRACK_SPACING), 0.3)
        found.update(scanned(site).codes.tolist())
    assert found >= {SurveyClass.GROUND, SurveyClass.VEHICLE, SurveyClass.BUILDING, SurveyClass.WIRE}


def test_plants_do_not_root_in_buildings_or_water():
    site = field()
    for x, use in ((-20, Use.BUILT), (0, Use.WATER), (20, Use.GARDEN)):
        site.land.claim(Footprint(x, 0, 0, 10, 10), use)
        site.plant(Footprint(x, 0, 0, 1, 1), 10, Form.CONIFER)
    assert vegetation.grow(site)[:, 0].tolist() == [20]


def test_conifers_taper_and_domes_do_not():
    def taper(habit):
        points = SPECIES[habit * species.VARIETIES : (habit + 1) * species.VARIETIES].reshape(-1, 3)
        radius, height = np.hypot(points[:, 0], points[:, 1]), points[:, 2]
        return radius[height > 0.6].mean() / radius[height < 0.3].mean()

    assert taper(species.WHORLED) < 0.45 < taper(species.DOME)
