"""Stored scenes as a model sees them, in training and in scoring alike."""

from collections.abc import Collection, Iterator

import numpy as np

from fractalgen.generator.io.classes import NOISE, WITHHELD
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.data.min_height_grid import MinHeightGrid

_POINTS_AT_ONCE = 4_000_000


def has_asprs_codes(shards: Shards) -> bool:
    return shards.manifest.source.get("dataset") in ("las", "demo")


def hidden_codes(shards: Shards) -> list[int]:
    """Noise and withheld points that are no class of the task. As in ``predict``, no model sees them."""
    unseen = (
        (*NOISE, WITHHELD) if has_asprs_codes(shards) and shards.manifest.scale == "airborne" else (WITHHELD,)
    )
    listed = {code for entry in shards.manifest.classes for code in entry.codes}
    return [code for code in shards.code_counts() if code in unseen and code not in listed]


def without(scene: Scene, codes: Collection[int]) -> Scene:
    return scene.take(~np.isin(scene.codes, list(codes))) if codes else scene


def scene_parts(shards: Shards, index: int) -> Iterator[Scene]:
    """All of a scene's points, in parts of bounded size."""
    info = shards.info(index)
    if info.points <= _POINTS_AT_ONCE:
        return iter([shards.read(index, columns=())])
    return (shards.read_chunk(index, chunk) for chunk in range(len(info.chunk_points)))


def scene_floor(shards: Shards, index: int, cell: float, hidden: Collection[int]) -> MinHeightGrid:
    floor = MinHeightGrid(cell)
    for part in scene_parts(shards, index):
        floor.add(without(part, hidden).xyz)
    return floor
