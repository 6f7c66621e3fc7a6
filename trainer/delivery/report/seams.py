"""Steps in the ground between tiles that meet, and the sites that tiles make up."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box
from fractalgen.trainer.delivery.report.frame import Coverage
from fractalgen.trainer.delivery.report.places import Place
from fractalgen.trainer.delivery.report.tin import GroundTin
from fractalgen.trainer.inference.sites import near_pairs

_REACH = 4.0  # metres between two ground points that are compared
_STRETCH, _FEWEST_PAIRS = 24.0, 8  # metres of an edge that are judged together, and the pairs needed there
_LEAST_STEP = 0.15  # metres; the USGS allows 0.08 RMS between swaths at quality level 2
_SPREADS = 2.0  # a step must be this many times the pairs' interquartile range
_SLOPE_ERROR = 0.25  # the share of the rise between two points that their slopes may fail to explain
_MOST_OVERLAP = 0.75
"""Tiles that share more of the smaller one's box are not neighbours, but sites on unrelated local grids."""


class Outline(NamedTuple):
    """A tile's name, the name of its CRS, and its bounds in metres."""

    name: str
    crs: str
    bounds: Box


def rim_of(tin: GroundTin, coverage: Coverage) -> NDArray[np.float64]:
    """(n, 5) x, y, z and the two slopes of the ground's vertices at the edge of a tile."""
    from scipy import ndimage

    band = ndimage.binary_dilation(coverage.rim, iterations=max(1, round(_REACH / coverage.frame.pixel) - 1))
    chosen = band.take(coverage.frame.index(tin.xyz)) & np.isfinite(tin.scatter)
    return np.column_stack([tin.xyz[chosen], tin.slopes[chosen]])


def steps(tiles: Sequence[Outline], rim: Callable[[str], NDArray[np.float64]]) -> Iterator[tuple[str, Place]]:
    """The worst step along each shared edge, with the name of the higher tile."""
    boxes = np.array([tile.bounds for tile in tiles]).reshape(-1, 4)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    for one, other in _near(tiles, [tile.bounds for tile in tiles]).tolist():
        low, high = np.maximum(boxes[one, :2], boxes[other, :2]), np.minimum(boxes[one, 2:], boxes[other, 2:])
        shared, names = high - low, (tiles[one].name, tiles[other].name)
        if shared.max() > _REACH and shared.clip(0).prod() <= _MOST_OVERLAP * min(areas[one], areas[other]):
            between = Box(*low, *high).grown(_REACH)
            sides = [points[between.holds(points)] for points in map(rim, names)]
            if worst := _worst_step(*sides):
                (x, y, z), step, length = worst
                higher, lower = names[::-1] if step > 0 else names
                yield higher, Place(kind="step", x=x, y=y, z=z, size=abs(step), area=length, other_tile=lower)


def sites(tiles: Sequence[Outline]) -> list[int]:
    """A number for each tile, the same for those that share a map: they lie within two widths."""
    from scipy.sparse import coo_array, csgraph

    pairs = _near(tiles, [box.grown(max(box.east - box.west, box.north - box.south)) for _, _, box in tiles])
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(tiles), len(tiles)))
    return csgraph.connected_components(graph, directed=False)[1].tolist()


def _near(tiles: Sequence[Outline], boxes: Sequence[Box]) -> NDArray[np.intp]:
    """(m, 2) each pair of tiles in one CRS whose boxes meet, once."""
    pairs = near_pairs(np.array(boxes), _REACH)
    systems = np.unique([tile.crs for tile in tiles], return_inverse=True)[1]
    return pairs[(pairs[:, 0] > pairs[:, 1]) & (systems[pairs[:, 0]] == systems[pairs[:, 1]])]


def _worst_step(first: NDArray, second: NDArray) -> tuple[list[float], float, float] | None:
    """Where the second rim is farthest above or below the first, by how much, and the metres that step."""
    from scipy.spatial import KDTree

    if min(len(first), len(second)) < _FEWEST_PAIRS:
        return None
    distances, nearest = KDTree(second[:, :2]).query(first[:, :2], distance_upper_bound=_REACH)
    order = np.argsort(distances)[: np.count_nonzero(distances < _REACH)]
    order = order[np.unique(nearest[order], return_index=True)[1]]  # no point is in two pairs
    first, second = first[order], second[nearest[order]]
    if len(order) < _FEWEST_PAIRS:
        return None
    slopes = (first[:, 3:] + second[:, 3:]) / 2
    rises = second[:, 2] - first[:, 2] - ((second[:, :2] - first[:, :2]) * slopes).sum(axis=1)
    doubts = _SLOPE_ERROR * np.hypot(*slopes.T) * distances[order]
    if not (np.abs(rises) >= _LEAST_STEP).any():
        return None
    middles = (first[:, :3] + second[:, :3]) / 2
    stretches = ((middles[:, :2] - middles[:, :2].min(axis=0)) // _STRETCH) @ (1, 2**24)
    found = []
    for stretch in np.unique(stretches):
        if len(pairs := np.flatnonzero(stretches == stretch)) >= _FEWEST_PAIRS:
            low, step, high = np.quantile(rises[pairs], (0.25, 0.5, 0.75)).tolist()
            if abs(step) >= max(_LEAST_STEP + np.median(doubts[pairs]), _SPREADS * (high - low)):
                length = float(np.hypot(*np.ptp(middles[pairs, :2], axis=0)))
                found.append((np.median(middles[pairs], axis=0).tolist(), step, length))
    if not found:
        return None
    place, step, _ = max(found, key=lambda stretch: abs(stretch[1]))
    return place, step, sum(length for _, _, length in found)
