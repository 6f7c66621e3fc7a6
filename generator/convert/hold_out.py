"""A validation split from training tiles: whole tiles where there are enough, else one side of each.

The choice is made on converted tiles, whose index tells where each code lies. It aims at the same share of
every code, so it suits partly labelled tiles and any class map.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.description import SPLITS
from fractalgen.generator.io.scene import Box, Scene, concatenate
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.console import say

FEWEST_TILES = 5
"""With fewer labelled tiles than this, areas are held out."""

_TOLERANCE = 2.5  # whole tiles may hold this many times more, or less, than the share that is asked for
_SAMPLED_CHUNKS, _SAMPLED_POINTS = 256, 100_000
_EVERYWHERE = Box(-inf, -inf, inf, inf)


@dataclass(frozen=True)
class Piece:
    """The points of a converted scene that lie in a box. Calling it yields them in parts."""

    shards: Shards
    index: int
    box: Box = _EVERYWHERE

    def __call__(self) -> Iterator[Scene]:
        return self.shards.read_parts(self.index, self.box)


def hold_out(whole: Shards, share: float, is_label: Callable[[int], bool]) -> dict[str, list[Piece]]:
    """The splits of ``whole``, with about ``share`` of the training labels moved to "val"."""
    present = list(whole.code_counts("train"))
    codes = list(filter(is_label, present)) or present
    splits = {name: [Piece(whole, index) for index in whole.manifest.splits.get(name, ())] for name in SPLITS}
    tiles, splits["train"] = splits["train"], []
    counts = np.array([_chunk_counts(tile, codes).sum(axis=0) for tile in tiles])
    chosen, told = _whole_tiles(counts, share), []
    for place, tile in enumerate(tiles):
        name = whole.info(tile.index).name
        if place in chosen:
            splits["val"].append(tile)
            told.append(name)
        elif not chosen and (cut := _cut(tile, codes, share)):
            side, held, kept = cut
            splits["val"].append(replace(tile, box=held))
            splits["train"].append(replace(tile, box=kept))
            told.append(f"the {side} side of {name}")
        else:
            splits["train"].append(tile)
    more = f" and {len(told) - 8:,} more" * (len(told) > 8)
    say(f"there is no validation split; held out from training: {', '.join(told[:8]) or 'nothing'}{more}")
    return {name: pieces for name, pieces in splits.items() if pieces}


def _chunk_counts(tile: Piece, codes: Sequence[int]) -> NDArray[np.int64]:
    """(chunks, codes) points."""
    info = tile.shards.info(tile.index)
    counts = np.zeros((len(info.chunk_points), len(codes)), np.int64)
    _, ours, theirs = np.intersect1d(codes, info.codes, return_indices=True)
    counts[:, ours] = info.code_counts[:, theirs]
    return counts


def _imbalance(held: NDArray, total: NDArray, share: float) -> NDArray[np.float64]:
    """How far (..., codes) counts are from ``share`` of each code's total, and of all points."""
    each = ((held / total - share) ** 2).mean(axis=-1)
    return each + (held.sum(axis=-1) / total.sum() - share) ** 2


def _whole_tiles(counts: NDArray[np.int64], share: float) -> set[int]:
    """The rows of (tiles, codes) counts to hold out, taken while each improves the balance; or none."""
    left = np.flatnonzero(counts.any(axis=1))
    if len(left) < FEWEST_TILES:
        return set()
    chosen, total, held, best = set(), counts.sum(axis=0), np.zeros_like(counts[0]), inf
    while (costs := _imbalance(held + counts[left], total, share)).min() < best:
        best, pick = costs.min(), costs.argmin()
        chosen.add(int(left[pick]))
        held, left = held + counts[left[pick]], np.delete(left, pick)
    return chosen if 1 / _TOLERANCE <= held.sum() / total.sum() / share <= _TOLERANCE else set()


def _cut(tile: Piece, codes: Sequence[int], share: float) -> tuple[str, Box, Box] | None:
    """The side of a tile with the most typical labels, its box and the rest's; None without labels."""
    chunks = np.flatnonzero(_chunk_counts(tile, codes).any(axis=1))
    if len(chunks) == 0:
        return None
    chunks = chunks[:: len(chunks) // _SAMPLED_CHUNKS + 1]
    sample = concatenate([tile.shards.read_chunk(tile.index, chunk) for chunk in chunks.tolist()])
    rows = np.flatnonzero(np.isin(sample.codes, codes))
    sample = sample.take(rows[:: len(rows) // _SAMPLED_POINTS + 1])
    _, kinds, total = np.unique(sample.codes, return_inverse=True, return_counts=True)
    low, high = np.quantile(sample.xyz[:, :2], [share, 1 - share], axis=0)
    cuts = []
    for axis, (near, far) in enumerate((("west", "east"), ("south", "north"))):
        if high[axis] - low[axis] >= (high - low).max() / 2:  # a corridor is cut across, not along
            for side, opposite, at in ((near, far, low[axis]), (far, near, high[axis])):
                at += tile.shards.manifest.resolution / 4  # between two stored coordinates
                held, kept = _EVERYWHERE._replace(**{opposite: at}), _EVERYWHERE._replace(**{side: at})
                if 0 < (inside := held.holds(sample.xyz)).sum() < len(sample):
                    cost = _imbalance(np.bincount(kinds[inside], minlength=len(total)), total, share)
                    cuts.append((float(cost), side, held, kept))
    return min(cuts)[1:] if cuts else None
