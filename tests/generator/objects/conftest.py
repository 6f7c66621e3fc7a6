import pytest

from fractalgen.generator.objects import species, vegetation
from fractalgen.generator.objects.site import Site, SurveyClass
from fractalgen.generator.sensors.scanner import Scanner, scan
from fractalgen.generator.support.rng import Rng
from fractalgen.generator.terrain.land import Land


@pytest.fixture
def field():
    """Makes a site of level, empty land."""
    return lambda seed=0, width=80.0, density=4.0: Site(Land(width, 0.5), Rng(seed), density)


@pytest.fixture(scope="session")
def scanned():
    """Scans a site from nearly overhead, with no noise."""
    shapes = species.breed(Rng(0))

    def scan_site(site):
        scanner = Scanner(density=site.density, scan_angle=5.0, range_noise=0.0, strip_offset=0.0)
        scene = scan(site, vegetation.grow(site), shapes, scanner)
        return scene.take(scene.codes != SurveyClass.NOISE)

    return scan_site
