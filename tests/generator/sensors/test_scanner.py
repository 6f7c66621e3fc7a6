import numpy as np
import pytest

from fractalgen.generator.objects import lines, species, vegetation
from fractalgen.generator.objects.site import SOLID, Form, Site, SurveyClass
from fractalgen.generator.sensors import scanner as scanning
from fractalgen.generator.sensors.scanner import Scanner
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint, Route
from fractalgen.generator.terrain.land import Land, Use

SPECIES = species.breed(Rng(0))


def field(seed=0):
    return Site(Land(60.0, 0.25), Rng(seed), 10.0)


def scan(site, **settings):
    """An exact scan."""
    scanner = Scanner(**{"density": 10.0, "range_noise": 0.0, "strip_offset": 0.0, **settings})
    return scanning.scan(site, vegetation.grow(site), SPECIES, scanner)


def wood():
    site = field()
    x, y = site.rng.arrays.uniform(-30, 30, (2, 250))
    site.add_plants(x, y, site.rng.arrays.uniform(8, 30, 250), np.full(250, Form.BROADLEAF))
    return site


@pytest.mark.parametrize("pattern", ["line", "zigzag", "ellipse"])
@pytest.mark.parametrize("strips", [1, 4])
def test_pulses_cover_the_tile_at_the_density(pattern, strips):
    scene = scan(field(), pattern=pattern, strips=strips, dropout=0.1)
    assert len(scene) / 60**2 == pytest.approx(10, rel=0.03 if strips == 1 else 0.12)
    assert np.histogram2d(*scene.xyz[:, :2].T, bins=20, range=[(-30, 30)] * 2)[0].min() > 0


@pytest.mark.parametrize("seed", range(4))
def test_returns_lie_on_steep_rough_land(seed):
    site = field(seed)
    site.land.height += site.land.along(seed) + site.land.noise(site.rng, 10)
    x, y, z = scan(site, scan_angle=30.0).xyz.T
    assert np.percentile(np.abs(z - site.land.levels(x, y)), 99) < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_a_house_hides_the_ground_and_returns_from_its_faces(seed):
    site = field(seed)
    site.block(Footprint(0, 0, 0, 20, 10), -1, 13, site.tag(SurveyClass.BUILDING), eave=8, pitch=(1, 0))
    scene = scan(site, pattern="ellipse", beam=0.0)
    x, y, z = np.abs(scene.xyz.T)
    outside = np.max([x - 10, y - 5, z - (13 - y)], axis=0)
    building = scene.codes == SurveyClass.BUILDING
    assert np.abs(outside[building]).max() < 1e-3
    assert outside[~building].min() > -1e-3
    assert np.sum(z[building] < 7.5) > 100


def test_a_round_block_is_round():
    site = field()
    site.block(Footprint(0, 0, 1, 20, 20), -1, 5, site.tag(SurveyClass.BUILDING), rounded=True)
    scene = scan(site, beam=0.0)
    top = scene.xyz[scene.xyz[:, 2] > 4.999]
    assert np.hypot(top[:, 0], top[:, 1]).max() == pytest.approx(10, abs=0.01)
    assert len(top) == pytest.approx(10 * np.pi * 100, rel=0.03)


def test_only_the_edges_of_a_roof_split_a_pulse():
    site = field()
    site.block(Footprint(0, 0, 0, 20, 20), 5.8, 6, site.tag(SurveyClass.BUILDING))
    scene = scan(site, beam=0.3)
    split = scene.xyz[(scene.codes == SurveyClass.BUILDING) & (scene.columns["number_of_returns"] == 2)]
    assert len(split) > 50
    np.testing.assert_allclose(np.abs(split[:, :2]).max(axis=1), 10.075, atol=0.08)


def test_wires_hang_between_poles_and_let_pulses_through():
    site = field()
    lines.pole_line(site, Route.winding(site.rng, Footprint(0, 0, 0.3, 200, 1), 0.0), 0.0)
    scene = scan(site)
    wire = scene.take(scene.codes == SurveyClass.WIRE)
    assert len(wire) > 30
    assert 4 < wire.xyz[:, 2].min() < wire.xyz[:, 2].max() - 0.2 < 13
    assert np.mean(wire.columns["number_of_returns"] > 1) > 0.9


@pytest.mark.parametrize("most", [1, 2, 5])
def test_foliage_gives_several_returns_a_dead_zone_apart(most):
    scene = scan(wood(), most_returns=most, dead_zone=1.5)
    number, returns = scene.columns["return_number"], scene.columns["number_of_returns"]
    assert returns.max() == most
    assert (number == returns)[scene.xyz[:, 2] == 0].all()
    follows = (np.diff(number.astype(int)) == 1) & (np.abs(scene.xyz[1:, :2]).max(axis=1) < 20)
    assert np.sum(-np.diff(scene.xyz[:, 2])[follows] < 1.5) <= 0.005 * follows.sum()


def test_a_scanner_with_one_return_keeps_the_last():
    one, five = (np.sum(scan(wood(), most_returns=most).codes == SurveyClass.GROUND) for most in (1, 5))
    assert one == pytest.approx(five, rel=0.03)


def test_grass_is_vegetation_only_above_the_ground_band():
    site = field()
    site.land.grass_height[:] = 0.6
    scene = scan(site, ground_band=0.2)
    assert scene.xyz[scene.codes == SurveyClass.GROUND, 2].max() == pytest.approx(0.2, abs=0.01)
    assert scene.xyz[scene.codes == SurveyClass.VEGETATION, 2].min() == pytest.approx(0.2, abs=0.01)


def test_water_returns_from_nothing_to_nearly_everything():
    shares = []
    for seed in range(25):
        site = field(seed)
        site.land.use[:] = Use.WATER
        scene = scan(site, density=1.0)
        assert (scene.codes == SurveyClass.WATER).all()
        shares.append(len(scene) / 60**2)
    assert min(shares) < 0.03
    assert max(shares) > 0.7


def test_range_noise_has_the_size_asked_for():
    assert scan(field(), range_noise=0.1).xyz[:, 2].std() == pytest.approx(0.1, rel=0.05)


def test_mismatched_strips_are_both_ground_and_at_most_a_quarter_metre_apart():
    gaps = []
    for seed in range(8):
        scene = scan(field(seed), density=1.0, strips=2, strip_offset=0.2)
        assert (scene.codes == SurveyClass.GROUND).all()
        gaps.append(np.ptp(scene.xyz[:, 2]))
    assert 0.15 < max(gaps) < 0.251


def test_a_dense_crop_hides_the_soil_under_a_flat_top():
    site = field()
    site.land.claim(Footprint(0, 0, 0, 100, 100), Use.FIELD, 2.5)
    scene = scan(site, crop_echo=0.98)
    assert np.mean(scene.codes == SurveyClass.GROUND) < 0.1
    assert np.median(scene.xyz[:, 2]) > 2.3


def test_a_closed_crown_returns_from_its_upper_skin():
    site = field()
    site.plant(Footprint(0, 0, 0, 1, 1), 25, Form.EVERGREEN)
    scene = scan(site, scan_angle=0.0)
    first = scene.xyz[(np.hypot(*scene.xyz[:, :2].T) < 2.5) & (scene.columns["return_number"] == 1), 2]
    assert 21 < np.median(first) < first.max() <= 25


def test_a_drone_scan_finds_new_leaves_and_does_not_repeat_them():
    def cubes(density):
        site = Site(Land(20.0, 0.5), Rng(1), density)
        site.plant(Footprint(0, 0, 0, 1, 1), 30, Form.CONIFER)
        leaves = (scene := scan(site, density=density)).xyz[scene.codes == SurveyClass.VEGETATION]
        return len(np.unique(np.floor(leaves / 0.15), axis=0))

    assert cubes(600.0) > 2 * cubes(100.0) > species.POINTS


def test_intensity_follows_the_material_and_falls_in_split_pulses():
    site = field()
    for x, reflectance in ((-15, 0.05), (15, 0.4)):
        material = SOLID._replace(reflectance=reflectance)
        site.block(Footprint(x, 0, 0, 20, 20), 5.8, 6, site.tag(SurveyClass.BUILDING), material=material)
    scene = scan(site, beam=0.3)
    level, split = scene.columns["intensity"], scene.columns["number_of_returns"] > 1
    dark, bright = ((scene.codes == SurveyClass.BUILDING) & (side * scene.xyz[:, 0] > 0) for side in (-1, 1))
    assert 0 < 1.4 * np.median(level[dark]) < np.median(level[bright])
    assert np.median(level[bright & split]) < np.median(level[bright & ~split])
