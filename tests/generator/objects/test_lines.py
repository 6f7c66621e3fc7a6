import numpy as np
import pytest
from scipy.spatial import KDTree

from fractalgen.generator.objects import batches, lines, towers
from fractalgen.generator.objects.site import SurveyClass
from fractalgen.generator.terrain.footprint import Footprint, Route

CENTRE = Footprint(0, 0, 0, 1, 1)


@pytest.mark.parametrize("end", [(20, 10, 5), (10, 0, 25), (0.5, 0, 30)])
def test_returns_from_a_strut_lie_along_it(field, scanned, end):
    site, start = field(width=50, density=20), np.array([0.0, 0, 5])
    batches.struts(site, start, np.array(end, float), 0.2, site.tag(SurveyClass.POLE))
    scene = scanned(site)
    away, _ = KDTree(np.linspace(start, end, 500)).query(scene.xyz[scene.codes == SurveyClass.POLE])
    assert len(away) > 2
    assert away.max() < 0.7


def test_a_wire_sags_between_its_supports_and_pulses_go_on_past_it(field, scanned):
    site = field(density=10)
    lines.string(site, np.array([[(-30.0, 0, 12)], [(30.0, 0, 12)]]), 0.05, 1.0)
    scene = scanned(site)
    wire = scene.take(scene.codes == SurveyClass.WIRE)
    x, _, z = wire.xyz.T
    np.testing.assert_allclose(z, 9 + 3 * (x / 30) ** 2, atol=0.1)
    assert 0.5 < len(wire) / 60 < 4
    assert np.mean(wire.columns["number_of_returns"] == 2) > 0.9


@pytest.mark.parametrize("seed", range(6))
def test_a_pylon_is_mostly_air_and_holds_its_wires_clear_of_the_ground(field, scanned, seed):
    site = field(seed, width=60, density=10)
    lines.pylon_line(site, CENTRE)
    scene = scanned(site)
    pylon, wires = (scene.xyz[scene.codes == kind] for kind in (SurveyClass.POLE, SurveyClass.WIRE))
    assert pylon[:, 2].max() > 10
    assert wires[:, 2].min() > 4
    assert KDTree(pylon).query(wires)[0].min() < 2
    under = (np.abs(scene.xyz[:, :2]) < 3).all(axis=1) & (scene.xyz[:, 2] < 2)
    assert under.sum() > 0.5 * 36 * 10


def test_poles_carry_wires_along_a_route(field, scanned):
    site = field(width=160)
    lines.pole_line(site, Route.winding(site.rng, Footprint(0, 0, 0, 400, 6), 0.0), 5.0)
    scene = scanned(site)
    wires = scene.xyz[scene.codes == SurveyClass.WIRE]
    assert np.ptp(wires[:, 0]) > 120
    assert np.abs(wires[:, 1] - 5).max() < 2.5
    assert (scene.codes == SurveyClass.POLE).any()


@pytest.mark.parametrize("tower", [towers.turbine, towers.mast])
def test_turbines_and_masts_are_poles(field, scanned, tower):
    site = field()
    tower(site, CENTRE)
    scene = scanned(site)
    assert set(scene.codes[scene.xyz[:, 2] > 1].tolist()) == {SurveyClass.POLE}
