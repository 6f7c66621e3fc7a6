import numpy as np
import pytest

from fractalgen.generator.plot.render import Splats, daylight, hillshade, render

GRID = np.indices((60, 60, 1)).reshape(3, -1).T.astype(float)


def colour_at(picture, x, y):
    left, right, bottom, top = picture.extent
    rows, columns, _ = picture.pixels.shape
    return picture.pixels[int((top - y) / (top - bottom) * rows), int((x - left) / (right - left) * columns)]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0]])
def test_the_plan_is_a_map_and_the_highest_point_shows(order):
    xyz = np.array([[0, 0, 0], [8, 2, 0], [8, 2, 5], [10, 10, 0]], float)
    colours = np.array([[0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]], float)
    picture = render(Splats(xyz=xyz[order], radii=np.ones(4), colours=colours[order]), 180, 90, 100, 80)
    assert colour_at(picture, 8, 2) == pytest.approx([0, 0, 1])
    assert colour_at(picture, 2, 8) == pytest.approx([1, 1, 1])


def test_a_roof_shades_the_ground_and_level_ground_does_not_shade_itself():
    assert daylight(GRID, np.ones(len(GRID))) == pytest.approx(1)
    xyz = np.vstack([GRID, GRID / 2 + [15, 15, 4]])
    light = daylight(xyz, np.ones(len(xyz)))
    assert light[30 * 60 + 30] < 0.5
    assert light[len(GRID) :] == pytest.approx(1)


def test_slopes_that_face_the_north_west_are_brighter():
    tilt = np.outer(GRID[:, 0] - GRID[:, 1], [0, 0, 0.3])
    assert hillshade(GRID, 1.0) == pytest.approx(1)
    assert hillshade(GRID + tilt, 1.0).min() > 1.05
    assert hillshade(GRID - tilt, 1.0).max() < 0.9
