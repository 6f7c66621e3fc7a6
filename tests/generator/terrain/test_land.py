import numpy as np
import pytest

from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain import landforms, water
from fractalgen.generator.terrain.footprint import Footprint, Route
from fractalgen.generator.terrain.land import WALL, Land, Use


def test_a_plane_is_read_back_along_a_plots_own_axes():
    land = Land(60.0, 0.5)
    land.height += 0.2 * land.along(0.7) + 3
    assert land.plane(Footprint(0, 0, 0.7, 10, 4)) == pytest.approx((3, 0.2, 0), abs=1e-4)


def test_grading_makes_a_level_top_with_banks():
    land, pad = Land(60.0, 0.25), Footprint(3, -2, 0.5, 20, 10)
    land.grade(pad, 4, bank=0.5, over=Use.WILD)
    heights = [land.level(pad.side(0, 1, out)) for out in (-4, -0.5, 2, 6, 9)]
    assert heights == pytest.approx([4, 4, 3, 1, 0], abs=0.01)


def test_earthworks_and_claims_give_way_to_higher_uses():
    land, street, lot = Land(60.0, 0.25), Footprint(0, 0, 0, 60, 6), Footprint(0, 5, 0, 20, 20)
    land.claim(street, Use.STREET)
    land.grade(lot, 2, bank=WALL, over=Use.FIELD)
    land.claim(lot, Use.GARDEN)
    assert (land.level(street), land.level(lot)) == (0, 2)
    assert (land.highest_use(lot), land.highest_use(lot.grown(-8))) == (Use.STREET, Use.STREET)
    assert land.highest_use(Footprint(0, 9, 0, 10, 8)) == Use.GARDEN


def test_the_sides_of_a_plot_face_outwards():
    footprint = Footprint(5, 5, 0, 8, 4)
    fronts = [footprint.side(side, 0).part(0, -1, 0, 0)[:2] for side in range(4)]
    np.testing.assert_allclose(fronts, [(5, 2), (10, 5), (5, 8), (0, 5)], atol=1e-9)


@pytest.mark.parametrize("landform", [*landforms.ON_LEVEL_LAND, landforms.split_level])
def test_each_landform_steepens_a_gentle_slope(landform):
    steepest = []
    for seed in range(5):
        land = Land(150.0, 1.0)
        land.height += 0.15 * land.along(1.0)
        landform(land, Rng(seed), 1.0)
        steepest.append(np.hypot(*np.gradient(land.height)).max())
    assert np.isfinite(steepest).all()
    assert np.median(steepest) > 0.4


def test_water_is_level_and_lies_below_its_banks():
    land, rng = Land(100.0, 0.5), Rng(0)
    land.height += 0.3 * land.noise(rng, 30)
    level = water.channel(land, rng, Route.winding(rng, Footprint(0, 0, 0.3, 200, 12), 0.2), WALL)
    wet = land.use == Use.WATER
    assert 0.08 < wet.mean() < 0.15
    np.testing.assert_allclose(land.height[wet], level, atol=1e-4)
    assert np.median(land.height[~wet]) > level + 0.4
