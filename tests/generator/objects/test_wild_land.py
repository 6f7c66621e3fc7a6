import numpy as np
import pytest

from fractalgen.generator.objects import forests, rocks, species, vegetation
from fractalgen.generator.objects.site import Form, Site, SurveyClass
from fractalgen.generator.sensors.scanner import Scanner, scan
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Land, Use

SPECIES = species.breed(Rng(0))


def field(seed=0):
    return Site(Land(60.0, 0.5), Rng(seed), 6.0)


def scanned(site):
    return scan(site, vegetation.grow(site), SPECIES, Scanner(density=6.0, range_noise=0.0, strip_offset=0.0))


@pytest.mark.parametrize("seed", range(3))
def test_boulders_are_ground(seed):
    site = field(seed)
    rocks.boulders(site, 1.0)
    scene = scanned(site)
    assert scene.xyz[:, 2].max() > 0.5
    assert (scene.codes == SurveyClass.GROUND).all()
    assert not scene.columns["instance"].any()


def test_fallen_trunks_are_low_vegetation():
    site = field()
    forests.deadwood(site, 20.0, site.land.patches(site.rng, 1))
    scene = scanned(site)
    logs = scene.xyz[scene.codes == SurveyClass.VEGETATION, 2]
    assert len(logs) > 100
    assert np.median(logs) < 1.2


def test_a_windbreak_is_vegetation_with_a_flat_top():
    site = field()
    vegetation.windbreak(site, Footprint(0, 0, 0, 50, 6))
    scene = scanned(site)
    top = scene.take((np.abs(scene.xyz[:, :2]) < (20, 1)).all(axis=1) & (scene.columns["return_number"] == 1))
    assert np.mean(top.codes == SurveyClass.VEGETATION) > 0.95
    assert np.subtract(*np.percentile(top.xyz[:, 2], [75, 25])) < 0.6


@pytest.mark.parametrize(
    "grow",
    [forests.plantation, *(lambda site, f=f: f(site, 1.0) for f in (forests.woods, forests.closed_forest))],
)
def test_stands_keep_to_the_wild_land(grow):
    site = field(1)
    site.land.claim(Footprint(0, 0, 0, 200, 20), Use.STREET)
    grow(site)
    assert 9 < np.abs(site.plants()[:, 1]).min() < 15


def test_cliffs_are_cleared_and_level_land_is_not():
    site = field()
    site.land.height += np.clip(site.land.along(0.0) * 4, 0, 40)
    site.land.grass_height[:] = 0.5
    for x in (-10, 5, 20):
        site.plant(Footprint(x, 0, 0, 1, 1), 3, Form.SHRUB)
    vegetation.bare_cliffs(site, uproot=True)
    x, y, _, _ = site.plants().T
    assert x.tolist() == [-10, 20]
    assert site.land.values(site.land.grass_height, np.array([*x, 5]), np.array([*y, 0])).tolist() == [
        0.5,
        0.5,
        0,
    ]
