"""Which tiles belong to one site, and the lines along which they divide its ground."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from fractalgen.trainer.inference.tile import CLASSIFIED_BUFFER, Extent

Boxes = NDArray[np.float64]
"""(n, 4) west, south, east and north, in metres."""
Pairs = NDArray[np.intp]
"""(m, 2) indices of boxes, sorted. Each pair is there in both orders."""

_MOST_OVERLAP = 0.6
"""Files that share more of the smaller one's bounds are copies, epochs or unrelated, and not tiles."""
_FEWEST_CELLS = 8  # of ``Relief``, to overrule a CRS
_EDGE = 0.1  # metres
_LEAST_GAP, _GAP_SPACINGS = 3.0, 4.0  # the bounds of tiles that abut lie less far apart than either


def near_pairs(boxes: Boxes, distance: float) -> Pairs:
    """The pairs of boxes that come within a distance of each other."""
    if len(boxes) < 2:
        return np.empty((0, 2), np.intp)
    from scipy.spatial import KDTree

    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    found = KDTree(centres).query_ball_point(
        centres, sides + distance, p=np.inf
    )  # the larger finds the other
    owners = np.repeat(np.arange(len(boxes)), [len(others) for others in found])
    pairs = np.column_stack([owners, np.fromiter(chain.from_iterable(found), np.intp)])
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (_shared(boxes, pairs) > -distance).all(axis=1)]
    keys = np.unique(np.concatenate([pairs, pairs[:, ::-1]]) @ [len(boxes), 1])
    return np.column_stack(np.divmod(keys, len(boxes)))


def partners(pairs: Pairs, count: int) -> list[list[int]]:
    """For each box, those that it is paired with."""
    return [part.tolist() for part in np.split(pairs[:, 1], np.searchsorted(pairs[:, 0], range(1, count)))]


def sites(extents: Sequence[Extent], boxes: Boxes, pairs: Pairs) -> list[NDArray[np.intp]]:
    """The indices of each set of tiles whose surfaces meet, and of which none lies on another."""
    if not len(pairs):
        return list(np.arange(len(boxes))[:, None])
    from scipy.cluster.hierarchy import DisjointSet

    shared, areas = _shared(boxes, pairs), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    stacked = (shared >= 0).all(axis=1) & (shared.prod(axis=1) >= _MOST_OVERLAP * areas[pairs].min(axis=1))
    joined, nearest_first = DisjointSet(range(len(boxes))), np.argsort(-shared.min(axis=1), kind="stable")
    for a, b in pairs[nearest_first[~stacked[nearest_first]]].tolist():
        if not joined.connected(a, b) and _meet(extents[a], extents[b]):
            joined.merge(a, b)
    site = np.array([joined[at] for at in range(len(boxes))])
    under = partners(pairs[stacked & (site[pairs[:, 0]] == site[pairs[:, 1]])], len(boxes))
    members = defaultdict(list)
    for at, layer in enumerate(_layers(under, [extent.points for extent in extents])):
        members[site[at], layer].append(at)
    return [np.array(indices) for indices in members.values()]


def seams(boxes: Boxes, pairs: Pairs, density: float) -> Boxes:
    """For each side of each of a site's tiles, the line that it shares with those beyond; NaN if none.

    The bounds of points fall short of a tile's edge, or pass it where tiles overlap. All sides that face each
    other get one line, midway, so that four tiles also agree at a corner.
    """
    lines = np.full(boxes.shape, np.nan)
    if not len(pairs):
        return lines
    from scipy.sparse import coo_array, csgraph

    count, shared, sides = len(boxes), _shared(boxes, pairs), boxes[:, 2:] - boxes[:, :2]
    gap = min(max(_LEAST_GAP, _GAP_SPACINGS / density**0.5), np.median(sides) / 2, CLASSIFIED_BUFFER)
    for axis, across in ((0, 1), (1, 0)):
        before = (boxes[pairs[:, 0], axis::2] < boxes[pairs[:, 1], axis::2]).all(axis=1)
        thin = shared[:, axis] <= np.minimum(
            shared[:, across] + gap, _MOST_OVERLAP * sides[pairs, axis].min(1)
        )
        a, b = pairs[before & thin & (shared > -gap).all(axis=1)].T
        graph = coo_array((np.ones(len(a)), (a + count, b)), shape=(2 * count, 2 * count))
        line = csgraph.connected_components(graph, directed=False)[1].reshape(2, count)
        starts, ends = np.full(2 * count, np.nan), np.full(2 * count, np.nan)
        np.fmin.at(starts, line[0, b], boxes[b, axis])
        np.fmax.at(ends, line[1, a], boxes[a, axis + 2])
        for side, (own, other, outward) in enumerate(((b, a, -1), (a, b, 1))):
            middle, first, last = (starts + ends)[line[side]] / 2, *np.full((2, count), np.nan)
            np.fmin.at(first, own, boxes[other, across])
            np.fmax.at(last, own, boxes[other, across + 2])
            taken_over = (first <= boxes[:, across] + gap) & (last >= boxes[:, across + 2] - gap)
            growth = outward * (middle - boxes[:, axis + 2 * side])
            kept = (growth <= gap) & ((growth >= -gap / 2) | taken_over)  # no ground may be left to nobody
            lines[kept, axis + 2 * side] = middle[kept]
    return lines


def overlap(boxes: Boxes, pairs: Pairs) -> bool:
    """Whether any pair shares more than an edge."""
    return bool((_shared(boxes, pairs) > _EDGE).all(axis=1).any())


def _shared(boxes: Boxes, pairs: Pairs) -> NDArray[np.float64]:
    """(m, 2) the metres that each pair shares along x and y; a gap where negative."""
    a, b = boxes[pairs[:, 0]], boxes[pairs[:, 1]]
    return np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])


def _meet(a: Extent, b: Extent) -> bool:
    """In a CRS, near tiles meet unless they clearly do not. On a local grid they must show that they do."""
    compared, meeting = a.relief.compare(b.relief)
    return (bool(a.crs) and compared < _FEWEST_CELLS) or 0 < compared <= 2 * meeting


def _layers(under: Sequence[Sequence[int]], points: Sequence[int]) -> list[int]:
    """A number for each tile that differs from those of the tiles that it lies on.

    Slivers and merged copies choose last, so that the tiles proper stay together. Epochs choose in order.
    """

    def rank(at: int) -> tuple[bool, int]:
        return 2 * sum(points[other] for other in under[at]) >= points[at], len(under[at])

    layers = [-1] * len(points)
    for at in sorted(range(len(points)), key=rank):
        taken = {layers[other] for other in under[at]}
        layers[at] = min(set(range(len(taken) + 1)) - taken)
    return layers
