"""Preparing a tile's points for the shards, and guessing the scale of the stored tiles."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.description import Dataset, SceneFiles
from fractalgen.generator.io.scene import Scale, Scene
from fractalgen.generator.io.shards import Shards

RESOLUTION = 0.001
"""The step of stored coordinates, in metres."""

_REACH = 1e6  # metres from a tile's middle; the store holds twice as much
_COLUMN_GROUPS = (
    ("red", "green", "blue"),
    ("return_number",),
    ("number_of_returns",),
    ("intensity",),
    ("nx", "ny", "nz"),
)
_SAMPLES = 16
_ROOM_WIDTH, _ROOM_DENSITY = 25.0, 150.0  # metres, and points/m2
_HIGHEST_AIRBORNE_DENSITY = 1500.0


def parts_of(dataset: Dataset, tile: SceneFiles, units: str | None) -> Iterator[Scene]:
    """A tile's parts, named and labelled. The last one lacks the columns that were zero throughout."""
    last, blank = Scene(xyz=np.empty((0, 3)), codes=np.empty(0, np.uint16)), list(_COLUMN_GROUPS)
    for part in _within_reach(dataset.read(tile, units)):
        yield replace(last, name=tile.name, label=tile.label)
        blank = [group for group in blank if not any(np.any(part.columns.get(name, 0)) for name in group)]
        last = part
    kept = {
        name: column for name, column in last.columns.items() if not any(name in group for group in blank)
    }
    yield replace(last, columns=kept, name=tile.name, label=tile.label)


def _within_reach(parts: Iterable[Scene]) -> Iterator[Scene]:
    """Clip coordinates that the store cannot hold, such as 0, 0, 0 in a UTM tile. They remain outliers."""
    middle = None
    for part in filter(len, parts):
        middle = np.median(part.xyz[:: len(part) // 101 + 1], axis=0) if middle is None else middle
        for axis, values in enumerate(part.xyz.T):
            values.clip(middle[axis] - _REACH, middle[axis] + _REACH, out=values)
        yield part


def guess_scale(shards: Shards) -> Scale:
    """Indoor if the typical scene is small and dense, or is denser than any airborne survey."""
    widths, densities = [], []
    for index in _spread(len(shards)):
        info = shards.info(index)
        patches = [shards.read_chunk(index, chunk).xyz[:, :2] for chunk in _spread(len(info.chunk_points))]
        if patches:
            widths.append(_sides(np.concatenate(patches)).max())
            densities.append(np.median([len(patch) / _sides(patch).prod() for patch in patches]))
    width, density = np.median(widths or [0]), np.median(densities or [0])
    room = width < _ROOM_WIDTH and density > _ROOM_DENSITY
    return "indoor" if room or density > _HIGHEST_AIRBORNE_DENSITY else "airborne"


def _spread(count: int) -> range:
    return range(0, count, count // _SAMPLES + 1)


def _sides(xy: NDArray[np.float64]) -> NDArray[np.float64]:
    """(2,) metres: the extent of (n, 2) points, judged by the middle nine tenths."""
    low, high = np.quantile(xy, [0.05, 0.95], axis=0)
    return np.maximum((high - low) / 0.9, RESOLUTION)
