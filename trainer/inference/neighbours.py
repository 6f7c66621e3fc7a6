"""Which tiles are neighbours, what they share, and the order in which they are classified."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference.sources import PointSource
from fractalgen.trainer.inference.tile import Extent, origin_of

SourceT = TypeVar("SourceT", bound=PointSource)

_MOST_OVERLAP = 0.6
"""Files that share more of the smaller one's bounds are copies, epochs or unrelated, and not tiles."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Survey:
    """What a connected group of neighbours shares: its grids' (3,) origin, and its points a square metre."""

    origin: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))
    density: float = 0.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Task(Generic[SourceT]):
    """A tile to classify.

    Attributes:
        neighbours: The tiles near enough for the model to look at their lowest points.
        adjacent: Those of them whose points make up this tile's buffer.
    """

    source: SourceT
    extent: Extent | None = None
    survey: Survey = field(default_factory=Survey)
    neighbours: Sequence[SourceT] = ()
    adjacent: Sequence[SourceT] = ()


def plan_tasks(
    extents: Mapping[SourceT, Extent | None], *, buffer: float, reach: float
) -> list[Task[SourceT]]:
    """A task for each tile, ordered so that tiles that are near in space are near in the list.

    Args:
        buffer, reach: The metres within which a tile is adjacent, and within which it is a neighbour.
    """
    by_crs: dict[str, dict[SourceT, Extent]] = defaultdict(dict)
    for source, extent in extents.items():
        if extent:
            by_crs[extent.crs][source] = extent
    empty = [Task(source=source) for source, extent in extents.items() if not extent]
    return empty + [task for tiles in by_crs.values() for task in _tasks(tiles, buffer, reach)]


def _tasks(tiles: Mapping[SourceT, Extent], buffer: float, reach: float) -> Iterator[Task[SourceT]]:
    from scipy.sparse import coo_array, csgraph

    sources, extents = list(tiles), list(tiles.values())
    boxes = np.array([extent.bounds for extent in extents])
    near = [np.flatnonzero(_beside(boxes, Box(*box), reach)) for box in boxes]
    ends = (np.repeat(np.arange(len(near)), [len(others) for others in near]), np.concatenate(near))
    graph = coo_array((np.ones(len(ends[0])), ends), shape=(len(near), len(near)))
    count, groups = csgraph.connected_components(graph, directed=False)
    for members in (np.flatnonzero(groups == group) for group in range(count)):
        grouped = [extents[at] for at in members]
        survey = Survey(
            origin=origin_of([extent.lowest for extent in grouped]),
            density=sum(extent.points for extent in grouped) / sum(extent.area for extent in grouped),
        )
        for at in _by_place(members, boxes):
            # The buffer's order reaches the network's sums, so it must not depend on the tiles' names.
            others = near[at][np.lexsort(boxes[near[at]].T)]
            adjacent = others[_beside(boxes[others], extents[at].bounds, buffer)]
            yield Task(
                source=sources[at],
                extent=extents[at],
                survey=survey,
                neighbours=[sources[other] for other in others],
                adjacent=[sources[other] for other in adjacent],
            )


def _beside(boxes: NDArray[np.float64], box: Box, distance: float) -> NDArray[np.bool_]:
    """Which of (n, 4) boxes come within a distance of a box without lying mostly on it."""
    shared = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])  # a gap where negative
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    smaller = np.minimum(areas, (box.east - box.west) * (box.north - box.south))
    stacked = (shared >= 0).all(axis=1) & (shared.prod(axis=1) >= _MOST_OVERLAP * smaller)
    return (shared > -distance).all(axis=1) & ~stacked


def _by_place(members: NDArray[np.intp], boxes: NDArray[np.float64]) -> list[int]:
    """Halve the longer side again and again, so that any run of the result is a compact patch."""
    if len(members) <= 1:
        return members.tolist()
    corners = boxes[members, :2]
    members = members[np.argsort(corners[:, np.ptp(corners, axis=0).argmax()], kind="stable")]
    return [at for half in np.array_split(members, 2) for at in _by_place(half, boxes)]
