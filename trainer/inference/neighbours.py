"""Which tiles are classified together, which are neighbours, and in what order they are taken."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box
from fractalgen.trainer.inference.sites import Boxes, Pairs, near_pairs, overlap, partners, seams, sites
from fractalgen.trainer.inference.sources import PointSource
from fractalgen.trainer.inference.tile import Extent, origin_of

SourceT = TypeVar("SourceT", bound=PointSource)

GROUP_POINTS = 2**22
"""Tiles are classified as one up to this many points, since a small tile's buffer would outweigh it."""
NO_SEAMS = Box(nan, nan, nan, nan)


@dataclass(frozen=True, kw_only=True, eq=False)
class Survey:
    """What the tiles of a site share: its grids' (3,) origin, and its points a square metre."""

    origin: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))
    density: float = 0.0
    repeats: bool = False
    """Whether points may be repeated, within a tile or by tiles that overlap."""


@dataclass(frozen=True, kw_only=True)
class TileGroup(Generic[SourceT]):
    """A tile, or some small ones, whose points go through the network and the terrain stage together.

    A group is known by its first tile, so it is the same after a journey to a Dask worker.

    Attributes:
        bounds: Those of all its points; None if the network has nothing to see.
    """

    first: SourceT
    sources: Sequence[SourceT] = field(compare=False)
    bounds: Box | None = field(compare=False, default=None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Task(Generic[SourceT]):
    """A tile to classify. The tasks of a group follow each other.

    Attributes:
        neighbours: The groups near enough for the model to look at their lowest points.
        buffers: Those of them whose points make up this group's buffer.
        adjacent: The tiles that lie within a buffer's width of this one, in whichever group.
        seams: The lines at which it meets other tiles; NaN on a side that has none.
    """

    source: SourceT
    group: TileGroup[SourceT]
    survey: Survey = field(default_factory=Survey)
    neighbours: Sequence[TileGroup[SourceT]] = ()
    buffers: Sequence[TileGroup[SourceT]] = ()
    adjacent: Sequence[SourceT] = ()
    seams: Box = NO_SEAMS


def plan_tasks(
    extents: Mapping[SourceT, Extent | None], *, buffer: float, reach: float
) -> list[Task[SourceT]]:
    """A task for each tile, ordered so that tiles that are near in space are near in the list.

    Args:
        buffer, reach: The metres within which a tile is adjacent, and within which a group is a neighbour.
    """
    by_crs: dict[str, dict[SourceT, Extent]] = defaultdict(dict)
    tasks = []
    for source, extent in extents.items():
        if extent:
            by_crs[extent.crs][source] = extent
        else:
            tasks.append(Task(source=source, group=TileGroup(first=source, sources=[source])))
    for tiles in by_crs.values():
        sources, found = list(tiles), list(tiles.values())
        boxes = np.array([extent.bounds for extent in found], np.float64)
        for site in sites(found, boxes, near_pairs(boxes, buffer)):
            # The order of points reaches the network's sums, so it must not depend on the tiles' names.
            members = site[np.lexsort(boxes[site].T)]
            tasks += _tasks({sources[at]: found[at] for at in members}, boxes[members], buffer, reach)
    return tasks


def _tasks(
    tiles: Mapping[SourceT, Extent], boxes: Boxes, buffer: float, reach: float
) -> Iterator[Task[SourceT]]:
    sources, extents = list(tiles), list(tiles.values())
    points, pairs = np.array([extent.points for extent in extents]), near_pairs(boxes, buffer)
    survey = Survey(
        origin=origin_of([extent.lowest for extent in extents]),
        density=sum(extent.points * (1 - extent.repeated) for extent in extents)
        / sum(extent.area for extent in extents),
        repeats=overlap(boxes, pairs) or any(extent.repeated for extent in extents),
    )
    adjacent, lines = partners(pairs, len(boxes)), seams(boxes, pairs, survey.density).tolist()
    members = _by_place(np.arange(len(boxes)), boxes, points)
    bounds = np.array([[*boxes[own, :2].min(axis=0), *boxes[own, 2:].max(axis=0)] for own in members])
    groups = [
        TileGroup(first=sources[own[0]], sources=[sources[at] for at in own], bounds=Box(*box))
        for own, box in zip(members, bounds.tolist(), strict=True)
    ]

    def paired(pairs: Pairs) -> list[list[TileGroup[SourceT]]]:
        return [[groups[other] for other in others] for others in partners(pairs, len(groups))]

    around = (paired(near_pairs(bounds, distance)) for distance in (reach, buffer))
    for own, group, neighbours, buffers in zip(members, groups, *around, strict=True):
        for at in own:
            yield Task(
                source=sources[at],
                group=group,
                survey=survey,
                neighbours=neighbours,
                buffers=buffers,
                adjacent=[sources[other] for other in adjacent[at]],
                seams=Box(*lines[at]),
            )


def _by_place(members: NDArray[np.intp], boxes: Boxes, points: NDArray[np.int64]) -> list[list[int]]:
    """Halve the longer side until each part is a group, so that any run of the result is a compact patch."""
    if len(members) == 1 or points[members].sum() <= GROUP_POINTS:
        return [members.tolist()]
    corners = boxes[members, :2]
    along = corners[:, np.ptp(corners, axis=0).argmax()]
    order, quarter = np.argsort(along, kind="stable"), len(members) // 4
    steps = np.diff(along[order])[quarter : len(members) - 1 - quarter]
    halves = np.split(members[order], [quarter + 1 + int(steps.argmax())])  # between two rows of a grid
    return [group for half in halves for group in _by_place(half, boxes, points)]
