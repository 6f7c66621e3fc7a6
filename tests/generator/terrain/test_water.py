import numpy as np
import pytest

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import water
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Land, Use

COURSE = Footprint(0, 0, 0, 300, 12)


def meadow(rng, gradient=0.003):
    land = Land(120.0, 0.5)
    land.height += gradient * land.along(0.0) + 0.1 * land.noise(rng, 40)
    return land


@pytest.mark.parametrize(
    "make",
    [
        water.pond,
        water.marsh,
        lambda land, rng: water.drain(land, rng, 0.3),
        lambda land, rng: water.river(land, rng, COURSE, 1.0),
    ],
)
@pytest.mark.parametrize("seed", range(5))
def test_water_is_level_and_lies_below_the_land(make, seed):
    land = meadow(rng := Rng(seed))
    make(land, rng)
    wet = land.use == Use.WATER
    assert wet.any()
    assert np.ptp(land.height[wet]) < 0.25
    assert land.height[wet].mean() < np.quantile(land.height[~wet], 0.2)
    assert not land.grass_height[wet].any()


def test_a_steep_stream_has_a_bed_of_ground():
    land = meadow(rng := Rng(0), gradient=0.2)
    water.river(land, rng, COURSE, 2.0)
    assert land.use.max() == Use.TRUNK


def test_ditches_pass_under_a_road():
    land = meadow(rng := Rng(1))
    land.claim(Footprint(0, 0, 0, 300, 6), Use.STREET)
    road, before = land.use == Use.STREET, land.height.copy()
    water.drain(land, rng, 1.5)
    assert (land.use == Use.WATER).any()
    assert (land.use[road] == Use.STREET).all()
    np.testing.assert_array_equal(land.height[road], before[road])


def test_water_returns_everything_patches_or_nothing():
    land = meadow(rng := Rng(0))
    water.flood(land, rng)
    chances = np.array([water.echo_chance(land, rng)[land.use == Use.WATER] for _ in range(200)])
    least, most = chances.min(axis=1), chances.max(axis=1)
    assert 0 < least.min() <= most.max() <= 1
    assert (least > 0.8).any()
    assert (most < 0.02).any()
    assert ((least < 0.1) & (most > 0.6)).any()
