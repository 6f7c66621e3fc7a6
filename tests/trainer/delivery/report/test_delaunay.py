import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay

from fractalgen.trainer.delivery.report.delaunay import triangulate


def areas(xy, triangles):
    (ax, ay), (bx, by) = ((xy[triangles[:, k]] - xy[triangles[:, 0]]).T for k in (1, 2))
    return (ax * by - ay * bx) / 2


@pytest.mark.parametrize("seed", range(4))
def test_the_triangles_are_those_of_qhull(seed):
    xy = np.random.default_rng(seed).normal(0, 60, (3000, 2)).round(2)
    ours, theirs = triangulate(xy + np.array([500_000, 6_000_000])), Delaunay(xy).simplices
    assert set(map(frozenset, ours.tolist())) == set(map(frozenset, theirs.tolist()))


@pytest.mark.parametrize("seed", range(4))
def test_a_lattice_with_repeated_points_is_covered_once(seed):
    xy = np.random.default_rng(seed).integers(0, 30, (2000, 2)).astype(float)
    found = areas(xy, triangulate(xy))
    assert found.min() > 0
    assert found.sum() == pytest.approx(ConvexHull(xy).volume)


@pytest.mark.parametrize("xy", [np.empty((0, 2)), np.ones((5, 2)), np.outer(np.arange(50.0), [1, 2])])
def test_points_that_span_no_area_have_no_triangles(xy):
    assert triangulate(xy).shape == (0, 3)
