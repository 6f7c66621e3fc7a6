import numpy as np

from fractalgen.generator.objects import species, vegetation
from fractalgen.generator.objects.site import Form
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Use

SPECIES = species.breed(Rng(0))


def test_plants_do_not_root_in_buildings_or_water(field):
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
