"""What a delivery holds: its files and their outputs, which of them are neighbours, and in what order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.files import point_files
from fractalgen.generator.io.scene import Box
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.tile import Extent, origin_of

_WAVEFORMS = (".WDP", ".WDZ", ".wdp", ".wdz")
_MOST_OVERLAP = 0.6
"""Files that share more of the smaller one's bounds are copies, epochs or unrelated, and not tiles."""


@dataclass(frozen=True, kw_only=True)
class Item:
    """An input, and the names in the output folder of its copy and of its terrain model, if it gets one.

    Attributes:
        companions: Files of waveforms beside it, which go with it, each with its name in the output folder.
    """

    path: Path
    name: str
    raster: str | None
    companions: tuple[tuple[Path, str], ...] = ()

    @property
    def outputs(self) -> list[str]:
        return [self.name, *filter(None, [self.raster]), *(name for _, name in self.companions)]


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What one reading of a file found.

    Attributes:
        digest: Of its bytes.
        crs: The name of its CRS; empty if it has none.
        assumed: Whether metres were assumed.
    """

    digest: str
    points: int
    crs: str
    assumed: bool
    extent: Extent | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """A file to classify.

    Attributes:
        origin: (3,) of the grids, shared with all neighbours.
        neighbours: The files near enough to lend their floor.
        lenders: The digests of those near enough to lend points.
    """

    item: Item
    survey: Survey
    origin: NDArray[np.float64]
    neighbours: Sequence[Item] = ()
    lenders: Sequence[str] = ()


def list_items(inputs: Sequence[Path], out: Path, *, rasters: bool) -> list[Item]:
    """Every input once. Outputs that would collide, or land on an input, are refused."""
    items: dict[Path, Item] = {}
    for given in inputs:
        found = {given: Path(given.name)}
        if given.is_dir():
            inner = out.resolve() != given.resolve() and out.resolve().is_relative_to(given.resolve())
            found = {
                path: path.relative_to(given)
                for path in point_files(given)
                if not (inner and path.parent.resolve().is_relative_to(out.resolve()))
            }
        if not found:
            raise FractalgenError(f"{given} holds no LAS, LAZ, PLY or text points; name a folder that does")
        for path, name in found.items():
            items.setdefault(path.resolve(), _item(path, name, rasters))
    _refuse_clashes(items, out)
    return sorted(items.values(), key=lambda item: item.name)


def _item(path: Path, name: Path, rasters: bool) -> Item:
    if name.name.lower().endswith(".copc.laz"):  # readers go by the name, and the copy is plain LAZ
        name = name.with_name(name.name[: -len(".copc.laz")] + name.suffix)
    beside = {suffix.lower(): suffix for suffix in _WAVEFORMS if path.with_suffix(suffix).is_file()}
    return Item(
        path=path,
        name=name.as_posix(),
        raster=name.with_suffix(".tif").as_posix() if rasters else None,
        companions=tuple((path.with_suffix(s), name.with_suffix(s).as_posix()) for s in beside.values()),
    )


def _refuse_clashes(items: Mapping[Path, Item], out: Path) -> None:
    owners: dict[str, Item] = {}
    for item in items.values():
        for name in item.outputs:
            if (out / name).resolve() in items:
                raise FractalgenError(
                    f"{out / name} is an input and would be overwritten; choose another --out"
                )
            if (owner := owners.setdefault(name.casefold(), item)) is not item:
                raise FractalgenError(
                    f"{owner.path} and {item.path} would both give {out / name}; rename one of them"
                )


def make_orders(surveys: Mapping[Item, Survey], *, margin: float, reach: float) -> list[Task]:
    """An order for each file, with those that are near each other in space near each other in the list.

    Args:
        margin, reach: Metres within which a neighbour lends its points, and its floor.
    """
    from scipy.sparse import coo_array, csgraph

    extents = {item: survey.extent for item, survey in surveys.items() if survey.extent}
    orders = [Task(item=i, survey=s, origin=np.zeros(3)) for i, s in surveys.items() if i not in extents]
    if not extents:
        return orders
    items, boxes = list(extents), np.array([extent.bounds for extent in extents.values()])
    systems = np.unique([surveys[item].crs for item in items], return_inverse=True)[1]
    near = [np.flatnonzero(_beside(boxes, at, reach) & (systems == systems[at])) for at in range(len(items))]
    ends = (np.repeat(np.arange(len(items)), [len(others) for others in near]), np.concatenate(near))
    graph = coo_array((np.ones(len(ends[0])), ends), shape=(len(items), len(items)))
    count, groups = csgraph.connected_components(graph, directed=False)
    for members in (np.flatnonzero(groups == group) for group in range(count)):
        origin = origin_of([extents[items[at]] for at in members])
        for at in _by_place(members, boxes):
            item, lending = items[at], near[at][_beside(boxes, at, margin)[near[at]]]
            neighbours = [items[other] for other in near[at]]
            lenders = sorted(surveys[items[other]].digest for other in lending)
            orders.append(
                Task(item=item, survey=surveys[item], origin=origin, neighbours=neighbours, lenders=lenders)
            )
    return orders


def _beside(boxes: NDArray[np.float64], at: int, distance: float) -> NDArray[np.bool_]:
    """Which of (n, 4) boxes come within a distance of one of them without lying mostly on it."""
    box = Box(*boxes[at])
    shared = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])  # a gap where negative
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    stacked = (shared >= 0).all(axis=1) & (
        shared.prod(axis=1) >= _MOST_OVERLAP * np.minimum(areas, areas[at])
    )
    return (shared > -distance).all(axis=1) & ~stacked


def _by_place(members: NDArray[np.intp], boxes: NDArray[np.float64]) -> list[int]:
    """Halve the longer side again and again, so that any run of the result is a compact patch."""
    if len(members) <= 1:
        return members.tolist()
    corners = boxes[members, :2]
    members = members[np.argsort(corners[:, np.ptp(corners, axis=0).argmax()], kind="stable")]
    return [at for half in np.array_split(members, 2) for at in _by_place(half, boxes)]
