"""Spikes and pits: patches of class 2, from one point to a whole roof, whose edges all drop or all rise."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.delivery.report.places import Place, merged
from fractalgen.trainer.delivery.report.tin import GroundTin

_STEPS = (0.75, 1.5, 3.0, 6.0)
"""Vertices are one patch if edges that rise by less than a step, in metres, join them. A rough patch such as
a tree crown holds together only at the larger steps."""
_LEAST_HEIGHT = 1.5  # metres
_ONE_WAY = 0.85  # the share of a patch's edges that must drop, or rise; about half of a terrace's do
_LEAST_SLOPE = 0.2  # of those edges, which tells a spike from an island or a hilltop with few ground points
_SCATTERS = 6.0  # a lone vertex on a slope must stand this far out of its neighbours' scatter
_STEEPEST_WAY = 1.57  # a plane's steepest slope, against its mean slope over all directions
_ENCLOSED = 0.1  # the most vertices of the largest patch at the tile's edge, against those at its own

Findings = tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]
"""A vertex of each finding, its height (negative for a pit) and its area."""


def spikes_and_pits(tin: GroundTin) -> list[Place]:
    least = _LEAST_HEIGHT * np.sqrt(1 + tin.slopes[:, 0] ** 2 + tin.slopes[:, 1] ** 2)  # square to the slope
    lone = np.flatnonzero(~tin.outer & (np.abs(tin.rises) > np.maximum(least, _SCATTERS * tin.scatter)))
    found = [(lone, tin.rises[lone], tin.areas[lone]), *_patches(tin)]
    vertices, heights, areas = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-areas, kind="stable")
    once = order[np.unique(vertices[order], return_index=True)[1]]  # a patch may be found at several steps
    return [
        place
        for kind, which in (("spike", once[heights[once] > 0]), ("pit", once[heights[once] < 0]))
        for place in merged(kind, tin.xyz[vertices[which]], np.abs(heights[which]), areas[which])
    ]


def _patches(tin: GroundTin) -> Iterator[Findings]:
    from scipy.sparse import coo_array, csgraph

    (x, y, z), edges = tin.xyz.T.copy(), tin.edges
    rises = np.abs(z[edges[0]] - z[edges[1]])
    if not (rises >= _LEAST_HEIGHT).any():
        return
    lengths = np.sqrt((x[edges[0]] - x[edges[1]]) ** 2 + (y[edges[0]] - y[edges[1]]) ** 2)
    around = np.array([sum(np.bincount(end, of, len(z)) for end in edges) for of in (rises, lengths)])
    patches, count = np.arange(len(z), dtype=np.int32), len(z)
    for step in _STEPS:
        joined = rises < step
        ends = tuple(patches[end[joined]] for end in edges)
        graph = coo_array((np.ones(len(ends[0])), ends), shape=(count, count))
        count, labels = csgraph.connected_components(graph, directed=False)
        patches = labels[patches]
        apart = patches[edges[0]] != patches[edges[1]]
        if not apart.any():
            return
        edges, rises = edges[:, apart], rises[apart]
        yield _middles(tin, patches, *_standing_out(tin, patches, np.hstack([edges, edges[::-1]]), around))


def _standing_out(
    tin: GroundTin, patches: NDArray, leaving: NDArray, around: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Which patches stand out, and the height and area of every patch.

    Args:
        leaving: (2, m) each edge that leaves a patch, from the vertex inside it.
        around: (2, n) the summed rises and lengths of all the edges at each vertex.
    """
    areas, (inner, beyond) = np.bincount(patches, tin.areas), leaving

    def total(vertices: NDArray, values: NDArray | None = None) -> NDArray:
        return np.bincount(patches[vertices], values, len(areas))

    east, north, drops = (tin.xyz[inner] - tin.xyz[beyond]).T
    edges, length = np.maximum(total(inner), 1), total(inner, np.hypot(east, north))
    height = total(inner, drops) / edges
    one_way = total(inner, np.sign(drops)) * np.sign(height) >= (2 * _ONE_WAY - 1) * edges
    steep = 2 * total(inner, np.abs(drops) > _LEAST_SLOPE * np.hypot(east, north)) >= edges

    # The slope of the ground just outside explains the edges of a summit or of a gully's floor.
    once = np.unique(patches[inner].astype(np.int64) * len(patches) + beyond, return_index=True)[1]
    rise, run = (total(inner[once], sums[beyond[once]]) for sums in around)
    slope = (rise - total(inner, np.abs(drops))) / np.maximum(run - length, 1e-6)
    unexplained = np.abs(height) - _STEEPEST_WAY * slope * length / edges

    # What the tile's edge cuts may be a cliff top that goes on beyond it, or the ground around a real pit.
    outer, border, largest = total(np.flatnonzero(tin.outer)), total(np.unique(inner)), areas == areas.max()
    enclosed = np.where(largest, (height > 0) & (outer <= _ENCLOSED * border), outer <= border)
    return one_way & steep & enclosed & (unexplained >= _LEAST_HEIGHT), height, areas


def _middles(tin: GroundTin, patches: NDArray, chosen: NDArray, heights: NDArray, areas: NDArray) -> Findings:
    """The chosen patches, each at the vertex that is nearest to its centre."""
    members = np.flatnonzero(chosen[patches])
    owners, sizes = patches[members], np.bincount(patches[members])
    offsets = (axis - np.bincount(owners, axis)[owners] / sizes[owners] for axis in tin.xyz[members, :2].T)
    members = members[np.argsort(np.hypot(*offsets), kind="stable")]
    return members[np.unique(patches[members], return_index=True)[1]], heights[chosen], areas[chosen]
