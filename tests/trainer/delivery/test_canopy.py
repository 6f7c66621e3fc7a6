import numpy as np
import pytest

from fractalgen.generator.io.formats.geotiff import Pixels
from fractalgen.trainer.delivery import canopy


def terrain(points):
    return 100 + 0.1 * points[:, 0]


def crown(x, y):
    return np.where(np.hypot(x - 20, y - 30) < 14, 25 - np.hypot(x - 20, y - 30) ** 2 / 20, 0)


def roof(x, y):
    return 8.0 * (np.maximum(abs(x - 50), abs(y - 30)) < 8)


def models(density, step, pixels=None):
    """A tree that a quarter of the pulses pass through, a house, a pond and a flock, above the ground."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-20, 80, (2, round(100**2 * density)))
    plant, flock = (crown(x, y) > 0) & (rng.random(len(x)) > 0.25), rng.random(len(x)) < 0.01
    points = np.column_stack([x, y, terrain(x[:, None]) + crown(x, y) * plant + roof(x, y) + 80 * flock])
    kinds = np.where(flock, canopy.NOISE, np.where(plant, canopy.PLANT, canopy.SOLID)).astype(np.uint8)
    dry, pixels = np.hypot(x - 50, y - 5) > 9, pixels or Pixels(0, 0, round(60 / step), round(60 / step))
    dsm, chm = canopy.highest([(points[dry], kinds[dry])], terrain, pixels, step, np.zeros(3), density)
    rows, columns = np.indices(pixels.shape) + 0.5
    x, y = (pixels.west + columns) * step, (pixels.north - rows) * step
    return dsm - 100 - 0.1 * x, chm, x, y


@pytest.mark.parametrize(
    ("density", "step"), [(0.5, 0.25), (2, 1.0), (8, 0.5), (15, 0.1), (100, 0.25), (15, 2.0)]
)
def test_crowns_have_no_pits_and_only_they_are_canopy_at_any_density(density, step):
    dsm, chm, x, y = models(density, step)
    edge = max(2 * step, 4 * density**-0.5)
    tree, house = np.hypot(x - 20, y - 30) < 14 - edge, np.maximum(abs(x - 50), abs(y - 30)) < 8 - edge
    bare = (np.hypot(x - 20, y - 30) > 14 + edge) & (np.maximum(abs(x - 50), abs(y - 30)) > 8 + edge)
    for model in (dsm, chm):
        assert (model - crown(x, y))[tree].min() > -3
        assert np.abs(model - crown(x, y))[tree].mean() < 1
    assert np.abs(dsm[house] - 8).max() < 0.3
    assert np.abs(dsm[bare]).max() < 0.6
    assert not chm[bare | house].any()


@pytest.mark.parametrize("density", [0.5, 15])
def test_a_pixel_does_not_depend_on_its_window(density):
    whole, part = Pixels(0, 0, 120, 120), Pixels(37, 41, 75, 66)
    for full, cut in zip(models(density, 0.5, whole)[:2], models(density, 0.5, part)[:2], strict=True):
        assert np.allclose(full[part.slices(whole)], cut, atol=1e-3)
