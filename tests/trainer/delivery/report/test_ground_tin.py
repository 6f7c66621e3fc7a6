import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay

from fractalgen.trainer.delivery.report.tin import triangulate


def areas(xy, triangles):
    (ax, ay), (bx, by) = ((xy[triangles[:, k]] - xy[triangles[:, 0]]).T for k in (1, 2))
    return (ax * by - ay * bx) / 2


@pytest.mark.parametrize("seed", range(4))
def test_the_triangles_are_those_of_qhull_but_for_rounding_and_slivers(seed):
    xy = np.random.default_rng(seed).uniform(0, 200, (3000, 2))
    ours, theirs = triangulate(xy + np.array([500_000, 6_000_000])), Delaunay(xy).simplices
    ours, theirs = (set(map(frozenset, triangles.tolist())) for triangles in (ours, theirs))
    assert len(ours ^ theirs) < 0.02 * len(theirs)


@pytest.mark.parametrize("seed", range(4))
def test_a_lattice_with_repeated_points_is_covered_once(seed):
    xy = np.random.default_rng(seed).integers(0, 30, (2000, 2)).astype(float)
    found = areas(xy, triangulate(xy))
    assert found.min() >= 0
    assert found.sum() == pytest.approx(ConvexHull(xy).volume, rel=0.01)


@pytest.mark.parametrize("xy", [np.empty((0, 2)), np.ones((5, 2)), np.outer(np.arange(50.0), [1, 1])])
def test_points_that_span_no_area_have_no_triangles(xy):
    assert triangulate(xy).shape == (0, 3)
