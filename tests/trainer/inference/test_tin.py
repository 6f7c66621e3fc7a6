import numpy as np
import pytest
from scipy.spatial import Delaunay

from fractalgen.trainer.inference.tin import FRAME, SPAN, Tin


def grown(jitter, seed):
    rng = np.random.default_rng(seed)
    places = np.indices((20, 20)).reshape(2, -1).T * 1500 + rng.integers(1, jitter + 1, (400, 2))
    tin = Tin.empty(np.vstack([places[:FRAME], places]).astype(np.int32))
    for vertices in np.array_split(rng.permutation(400) + FRAME, 3):
        tin.insert(vertices)
    return tin


@pytest.mark.parametrize("seed", range(3))
def test_it_grows_into_the_triangulation_that_qhull_finds(seed):
    tin = grown(1500, seed)
    expected = Delaunay(tin.places).simplices
    assert sorted(np.sort(tin.triangles).tolist()) == sorted(np.sort(expected).tolist())


def test_a_lattice_is_covered_once_with_no_flat_triangle():
    tin = grown(1, 0)
    corners = tin.places[tin.triangles].astype(float)
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 2
    assert areas.min() > 0.1
    assert areas.sum() == pytest.approx(SPAN**2)
