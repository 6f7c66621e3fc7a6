import laspy
import numpy as np
import pyproj
import pytest


def _write_las(path, xyz, crs=2154, point_format=6, **fields):
    header = laspy.LasHeader(version="1.4" if point_format > 5 else "1.2", point_format=point_format)
    header.offsets, header.scales = np.zeros(3), np.full(3, 0.01)
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    for name, values in fields.items():
        las[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


@pytest.fixture
def write_las():
    return _write_las


@pytest.fixture
def field():
    """Makes the points of a sloping field, in metres."""

    def make(west=1000.0, south=2000.0, side=20.0, density=4.0, height=100.0):
        xy = np.random.default_rng(0).uniform(0, side, (round(side**2 * density), 2)) + np.array(
            [west, south]
        )
        return np.column_stack([xy, height + 0.02 * (xy[:, 0] - 1000)]).round(2)

    return make
