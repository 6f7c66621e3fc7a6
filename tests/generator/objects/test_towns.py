import numpy as np
import pytest

from fractalgen.generator.objects import buildings, equipment, infrastructure, premises, settlements
from fractalgen.generator.objects.site import BLOCK_FIELDS, SurveyClass
from fractalgen.generator.terrain.footprint import Footprint
from fractalgen.generator.terrain.land import Use

LOT = Footprint(0, 0, 0, 60, 50)


@pytest.mark.parametrize("roof", {**buildings.HOUSE_ROOFS, **buildings.HALL_ROOFS})
def test_every_roof_covers_its_building_from_the_eaves_up(field, scanned, roof):
    for seed in range(3):
        site = field(seed)
        buildings.body(site, Footprint(0, 0, 0, 40, 20), 6.0, roof, site.tag(SurveyClass.BUILDING))
        scene = scanned(site)
        inside = scene.take((np.abs(scene.xyz[:, :2]) < (19.9, 9.9)).all(axis=1))
        assert (inside.codes == SurveyClass.BUILDING).all()
        assert 5.99 < inside.xyz[:, 2].min() < inside.xyz[:, 2].max() < 18


@pytest.mark.parametrize("town", settlements.TOWNS)
def test_every_town_makes_sound_blocks_on_a_slope(field, town):
    for seed in range(3):
        site = field(seed, width=200)
        site.land.height += 0.3 * seed * site.land.along(1.0)
        settlements.settle(site, settlements.TOWNS[town], 0.0, level=seed == 0)
        blocks = dict(zip(BLOCK_FIELDS, site.blocks().T, strict=True))
        assert np.isfinite(site.blocks()).all()
        assert np.isfinite(site.land.height).all()
        assert min(blocks["length"].min(initial=1), blocks["width"].min(initial=1)) > 0


def test_informal_housing_covers_most_of_the_land(field, scanned):
    site = field(width=120)
    settlements.settle(site, settlements.TOWNS["informal"], 0.0, level=False)
    assert np.mean(scanned(site).codes == SurveyClass.BUILDING) > 0.4


def test_the_levels_of_a_plaza_are_part_of_the_land(field):
    for seed in range(5):
        site = field(seed)
        premises.plaza(site, LOT)
        assert np.ptp(site.land.height) > 0.5


def test_solar_panels_are_not_buildings(field, scanned):
    site = field()
    equipment.solar_farm(site, LOT)
    scene = scanned(site)
    raised = scene.codes[scene.xyz[:, 2] > 0.6]
    assert len(raised) > 1000
    assert (raised == SurveyClass.FENCE).all()


def test_halls_are_often_cut_by_the_edge_but_never_fill_the_tile(field):
    cut = 0
    for seed in range(12):
        site = field(seed, width=300, density=0.05)
        infrastructure._hall(site, site.rng.angle())
        hall = site.land.use[16:-16, 16:-16] == Use.RESERVED
        assert 0.01 < hall.mean() < 0.98
        cut += hall[[0, -1]].any() or hall[:, [0, -1]].any()
    assert cut >= 4
