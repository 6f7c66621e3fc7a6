"""Recognising the tiles that a model was trained on by their points, whatever their names, order or classes.

A fingerprint holds the hashes of two points of a training scene, and the scene's bounds relative to the
first. So it finds the part of a file that was trained on, and a weights file holds no coordinates.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.inference.point_cache import words
from fractalgen.trainer.inference.tile import FARTHEST, Tile

Fingerprint = Mapping[str, Any]

_CELL = 0.0137
"""The side of the hashed cells, in metres. It fits no file's lattice, so some points lie mid-cell."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(shards: Shards, scenes: Iterable[int]) -> list[Fingerprint]:
    """The fingerprints of some scenes, as JSON. Only a user's own files have them."""
    found: list[Fingerprint] = []
    for index in scenes if shards.manifest.asprs_codes else ():
        if (info := shards.info(index)).points:
            xyz = shards.read_chunk(index, len(info.chunk_points) // 2).xyz
            # Shards round coordinates, which cannot move a point from the middle of its cell to another.
            central = xyz[np.abs(xyz / _CELL - _cells(xyz)).max(axis=1).argsort()[:2]]
            low, high = info.chunk_bounds[:, 0, :2].min(0), info.chunk_bounds[:, 1, :2].max(0)
            box = np.concatenate([low, high]) - np.tile(_cells(central)[0, :2] * _CELL, 2)
            grown = Box(*box.tolist()).grown(0.51 * shards.manifest.resolution)
            found.append({"points": _hashes(central).tolist(), "box": list(grown)})
    return found


def trained_on(provenance: Mapping[str, Any] | None) -> list[Fingerprint]:
    """The fingerprints in the provenance of some weights, and of all those that they started from."""
    return [*provenance.get("trained_on", ()), *trained_on(provenance.get("init"))] if provenance else []


def training_rows(tile: Tile, known: Sequence[Fingerprint]) -> NDArray[np.bool_]:
    """Which of a tile's points lie in a scene with one of these fingerprints."""
    trained = np.zeros(tile.count, np.bool_)
    places: dict[int, NDArray[np.float64]] = {}
    wanted = np.unique([value for fingerprint in known for value in fingerprint["points"]])
    for points in tile.parts() if known else ():
        xyz = words(points)[:, :3]
        hashes = _hashes(xyz)
        hit = wanted.take(wanted.searchsorted(hashes), mode="clip") == hashes
        places.update(zip(hashes[hit].tolist(), _cells(xyz[hit])[:, :2] * _CELL, strict=True))
    for fingerprint in known:
        if places.keys() >= set(fingerprint["points"]):
            for points in tile.parts(Box(*fingerprint["box"] + np.tile(places[fingerprint["points"][0]], 2))):
                trained[points["row"]] = True
    return trained


def _cells(xyz: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.rint(xyz.clip(-FARTHEST, FARTHEST) / _CELL).astype(np.int64)


def _hashes(xyz: NDArray[np.float64]) -> NDArray[np.int64]:
    hashes = np.zeros(len(xyz), np.uint64)
    for cells in _cells(xyz).view(np.uint64).T:
        hashes = (hashes ^ cells) * _MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes.view(np.int64)
