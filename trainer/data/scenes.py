"""Reading stored scenes in parts, and as a model sees them in training."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import NOISE, WITHHELD
from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.data.min_height_grid import MinHeightGrid

RETURN_COUNT = "number_of_returns"

_POINTS_AT_ONCE, _CHUNKS_AT_ONCE = 4_000_000, 128


def hidden_codes(shards: Shards) -> list[int]:
    """The codes of noise and withheld points that are no class of the task. Training leaves them out."""
    manifest = shards.manifest
    unseen = (*NOISE, WITHHELD) if manifest.asprs_codes and manifest.scale == "airborne" else (WITHHELD,)
    listed = {code for entry in shards.manifest.classes for code in entry.codes}
    return [code for code in shards.code_counts() if code in unseen and code not in listed]


def without(scene: Scene, codes: Collection[int]) -> Scene:
    return scene.take(~np.isin(scene.codes, list(codes))) if codes else scene


def returns_vary(counts: Iterable[NDArray[np.integer]]) -> bool:
    """Whether the parts of a tile's ``RETURN_COUNT`` column hold more than one value.

    If they do not, a model is told that the returns are unknown. A single return then always means that the
    pulse was stopped, which tells rock from the canopy of image matching.
    """
    return len({int(end) for part in counts if len(part) for end in (part.min(), part.max())}) > 1


def scene_parts(shards: Shards, index: int, columns: Sequence[str] = ()) -> Iterator[Scene]:
    """All of a scene's points, in parts of bounded size, with at least these columns."""
    info = shards.info(index)
    if info.points <= _POINTS_AT_ONCE:
        return iter([shards.read(index, columns=columns)])
    chunks = range(len(info.chunk_points))
    runs = (chunks[at : at + _CHUNKS_AT_ONCE] for at in chunks[::_CHUNKS_AT_ONCE])
    return (concatenate([shards.read_chunk(index, chunk) for chunk in run]) for run in runs)


def scene_grid(shards: Shards, index: int, cell: float, hidden: Collection[int]) -> MinHeightGrid:
    grid = MinHeightGrid(cell)
    for part in scene_parts(shards, index):
        grid.add(without(part, hidden).xyz)
    return grid
