"""Class 2 as a client would triangulate it. Nothing is cleaned, smoothed or averaged first."""

import math
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.delivery.report.frame import Coverage, Frame
from fractalgen.trainer.inference import tin as delaunay

_TWO_LEVELS = 0.5
"""A cell's highest ground point is a vertex too, if it lies this many metres above the lowest."""
_SLIVER_PIXELS = 3.0


@dataclass(frozen=True, kw_only=True, eq=False)
class GroundTin:
    """A triangulated irregular network, with what the checks need to know about each vertex.

    Attributes:
        xyz: (n, 3) vertices in metres.
        triangles: (t, 3) rows of ``xyz``.
        edges: (2, m) rows of ``xyz``, without the slivers that run along the edge of the survey.
        areas: (n,) square metres around each vertex.
        outer: Which vertices lie at the edge of the survey or of the ground.
        slopes: (n, 2) rise to the east and north of the plane through each vertex's neighbours.
        rises: (n,) metres by which each vertex stands above that plane.
        scatter: (n,) root mean square of the neighbours' distances from it; infinite if they are too few.
    """

    xyz: NDArray[np.float64]
    triangles: NDArray[np.int32]
    edges: NDArray[np.int32]
    areas: NDArray[np.float64]
    outer: NDArray[np.bool_]
    slopes: NDArray[np.float64]
    rises: NDArray[np.float64]
    scatter: NDArray[np.float64]

    @classmethod
    def of(cls, cells: NDArray[np.void], coverage: Coverage) -> Self:
        levels = {"low": cells["ground"] > 0, "high": cells["high"] - cells["low"] > _TWO_LEVELS}
        xyz = np.vstack(
            [
                np.column_stack([cells[name + suffix][chosen] for suffix in ("_x", "_y", "")])
                for name, chosen in levels.items()
            ]
        )
        triangles, outer = triangulate(xyz[:, :2]), coverage.rim.take(coverage.frame.index(xyz))
        edges, areas = _edges(xyz, triangles, outer, _SLIVER_PIXELS * coverage.frame.pixel)
        slopes, rises, scatter = _planes(xyz, edges)
        return cls(
            xyz=xyz,
            triangles=triangles,
            edges=edges,
            areas=areas,
            outer=outer,
            slopes=slopes,
            rises=rises,
            scatter=scatter,
        )

    def heights(self, frame: Frame) -> NDArray[np.float64]:
        """The surface at the centre of each pixel; NaN outside the triangles."""
        raster = np.full(frame.shape, np.nan)
        corner = (frame.box.west + frame.pixel / 2, frame.box.south + frame.pixel / 2, 0)
        _rasterise((self.xyz - corner) / (frame.pixel, frame.pixel, 1), self.triangles, raster)
        return raster


def triangulate(xy: NDArray[np.float64]) -> NDArray[np.int32]:
    """(t, 3) anticlockwise corners, as rows of (n, 2) points in metres.

    The points are placed on a lattice in the middle of the frame, and of those on one node the last is used.
    """
    if len(xy) < 3:
        return np.empty((0, 3), np.int32)
    x, y = (axis - axis.min() for axis in xy[::-1].T)
    steps = delaunay.SPAN // 2
    x, y = (np.rint(axis * steps / max(x.max(), y.max(), 1.0)).astype(np.int64) for axis in (x, y))
    band = math.ceil(math.sqrt((x.max() + 1) * (y.max() + 1) / len(xy)))  # about one row of points
    rows = np.unique((y // band << 32) + (x << 16) + y, return_index=True)[1]
    places = np.empty((delaunay.FRAME + len(rows), 2), np.int32)
    places[delaunay.FRAME :] = np.column_stack([x[rows], y[rows]]) + steps // 2
    growing = delaunay.Tin.empty(places)
    growing.insert(np.arange(delaunay.FRAME, len(places)))
    corners = growing.triangles - delaunay.FRAME
    inner = (corners[:, 0] | corners[:, 1] | corners[:, 2]) >= 0
    return (len(xy) - 1 - rows).astype(np.int32)[corners[inner]]


@numba.njit(cache=True, nogil=True)
def _edges(xyz: NDArray, triangles: NDArray, outer: NDArray, longest: float) -> tuple[NDArray, NDArray]:
    """List each inner edge once, share out the areas, and add the vertices of the hull to ``outer``."""
    edges, areas, count = np.empty((2, 2 * len(triangles) + len(xyz)), np.int32), np.zeros(len(xyz)), 0
    ring = np.zeros(len(xyz), np.int64)  # a closed ring's starts and ends cancel
    for t in range(len(triangles)):
        for k in range(3):
            ring[triangles[t, k]] += triangles[t, (k + 1) % 3] - triangles[t, (k + 2) % 3]
    for vertex in range(len(xyz)):
        outer[vertex] |= ring[vertex] != 0
    for t in range(len(triangles)):
        for k in range(3):
            a, b, c = triangles[t, k], triangles[t, (k + 1) % 3], triangles[t, (k + 2) % 3]
            east, north = xyz[b, 0] - xyz[a, 0], xyz[b, 1] - xyz[a, 1]
            if outer[a] and outer[b] and east * east + north * north > longest * longest:
                continue
            areas[a] += abs(east * (xyz[c, 1] - xyz[a, 1]) - north * (xyz[c, 0] - xyz[a, 0])) / 6
            if a < b:
                edges[0, count], edges[1, count] = a, b
                count += 1
    return edges[:, :count].copy(), areas


def _planes(xyz: NDArray, edges: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The slopes, rises and scatter, by least squares over each vertex's neighbours."""
    sums = np.zeros((len(xyz), 10))
    _add_moments(xyz, edges, sums)
    count = sums[:, 0].copy()
    x, y, z, xx, xy, yy, xz, yz, zz = np.divide(sums.T[1:], np.maximum(count, 1), order="C")
    xx, xy, yy, xz, yz, zz = xx - x * x, xy - x * y, yy - y * y, xz - x * z, yz - y * z, zz - z * z
    determinant = xx * yy - xy * xy
    fitted = (count > 2) & (determinant > 0.01 * (xx + yy) ** 2)  # the neighbours are not in a line
    determinant[~fitted] = np.inf
    east, north = (yy * xz - xy * yz) / determinant, (xx * yz - xy * xz) / determinant
    squares = np.maximum(zz - east * xz - north * yz, 0) * count / np.maximum(count - 3, 1)
    scatter = np.where(fitted & (count > 4), np.sqrt(squares), np.inf)
    return np.column_stack([east, north]), east * x + north * y - z, scatter


@numba.njit(cache=True, nogil=True)
def _add_moments(xyz: NDArray, edges: NDArray, sums: NDArray) -> None:
    for edge in range(edges.shape[1]):
        for end in range(2):
            a, b = edges[end, edge], edges[1 - end, edge]
            x, y, z = xyz[b, 0] - xyz[a, 0], xyz[b, 1] - xyz[a, 1], xyz[b, 2] - xyz[a, 2]
            moments = (1.0, x, y, z, x * x, x * y, y * y, x * z, y * z, z * z)
            for place in range(len(moments)):
                sums[a, place] += moments[place]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _rasterise(xyz: NDArray, triangles: NDArray, raster: NDArray) -> None:
    """x and y are in pixels. Each row is filled between the triangle's edges, so slivers cost little."""
    for t in range(len(triangles)):
        ys = xyz[triangles[t, 0], 1], xyz[triangles[t, 1], 1], xyz[triangles[t, 2], 1]
        for row in range(max(math.ceil(min(ys)), 0), min(math.floor(max(ys)) + 1, raster.shape[0])):
            west, east, west_z, east_z = np.inf, -np.inf, 0.0, 0.0
            for k in range(3):
                a, b = triangles[t, k], triangles[t, (k + 1) % 3]
                a, b = min(a, b), max(a, b)  # so that both triangles at an edge round it alike
                along = (row - xyz[a, 1]) / (xyz[b, 1] - xyz[a, 1])
                if 0 <= along <= 1:
                    x, z = (
                        xyz[a, 0] + along * (xyz[b, 0] - xyz[a, 0]),
                        xyz[a, 2] + along * (xyz[b, 2] - xyz[a, 2]),
                    )
                    west, west_z = (x, z) if x < west else (west, west_z)
                    east, east_z = (x, z) if x > east else (east, east_z)
            if west < east:
                for column in range(max(math.ceil(west), 0), min(math.floor(east) + 1, raster.shape[1])):
                    raster[row, column] = west_z + (column - west) / (east - west) * (east_z - west_z)
