import numpy as np
import pytest

from fractalgen.generator.objects import species, vegetation
from fractalgen.generator.objects.site import Form, Site, SurveyClass
from fractalgen.generator.sensors.matching import Matcher, match
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Land

SPECIES = species.breed(Rng(0))


@pytest.fixture
def site():
    return Site(Land(40.0, 0.25), Rng(0), 20.0)


def matched(site, **settings):
    return match(site, vegetation.grow(site), SPECIES, Matcher(density=20.0, **settings))


def plant_wood(site):
    x, y = site.rng.arrays.uniform(-25, 25, (2, 150))
    site.add_plants(x, y, site.rng.arrays.uniform(15, 20, 150), np.full(150, Form.BROADLEAF))


def test_a_closed_wood_is_a_top_surface_with_nothing_under_it(site):
    plant_wood(site)
    scene = matched(site)
    assert (scene.codes == SurveyClass.VEGETATION).all()
    assert np.percentile(scene.xyz[:, 2], 1) > 8
    assert (scene.columns["number_of_returns"] == 1).all()
    assert not scene.columns["intensity"].any()


def test_foliage_that_fails_to_match_leaves_holes(site):
    plant_wood(site)
    assert len(matched(site, foliage_holes=0.6, jitter=0.0)) / 40**2 == pytest.approx(8, rel=0.15)


@pytest.mark.parametrize("blur", [0.4, 1.6])
def test_the_draped_sides_of_a_building_are_building_and_wires_vanish(site, blur):
    site.block(Footprint(0, 0, 0.4, 16, 10), -1, 8, site.tag(SurveyClass.BUILDING))
    site.block(Footprint(0, 15, 0, 40, 0.05), 9, 9.05, site.tag(SurveyClass.WIRE))
    scene = matched(site, blur=blur)
    z = scene.xyz[:, 2]
    assert np.sum((z > 1) & (z < 7)) > 200
    assert (scene.codes[z > 0.35] == SurveyClass.BUILDING).all()
    assert (scene.codes[z < 0.1] == SurveyClass.GROUND).all()


def test_short_grass_is_matched_as_ground(site):
    site.land.grass_height[:] = 0.6
    scene = matched(site)
    assert (scene.codes == SurveyClass.GROUND).all()
    assert len(scene) / 40**2 == pytest.approx(20, rel=0.03)
