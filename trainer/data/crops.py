"""Choosing and reading training crops. Each is a pure function of the seed and its number."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import IGNORED, ClassMap
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.shard import SceneInfo
from fractalgen.trainer.data.batch import Crop
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.data.scenes import (
    RETURN_COUNT,
    hidden_codes,
    returns_vary,
    scene_grid,
    scene_parts,
    without,
)
from fractalgen.trainer.data.spec import MIN_HEIGHT_CELLS, ModelSpec

_GRID_BYTES = 2**29
"""Real tiles' minimum-height grids are cached up to this size, so that a crop reads only its own points."""
_GROUP = 128
"""Generated scenes whose grids are cached while they are visited again."""
_SURPLUS = 1.25
"""Points read for each one wanted, since a crop's size is only estimated from the chunks' bounds."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Crops:
    """An endless sequence of crops from some scenes of a shard set.

    Attributes:
        classes: None where the objective needs no labels.
        columns: The columns to read, of those that the shards have.
        heights: Whether the crops carry heights above the minimum-height grid.
        balance: A crop is centred on a class's points with a chance of their share to the power of
            ``1 - balance``: 0 leaves the shares as they are, and 1 makes all classes alike.
        crops_a_scene: Generated scenes are taken in groups, and each group is visited this many times.
        smallest_crop: Each crop's points are drawn, evenly in the logarithm, from this share of the most.
        east_limits: For partly labelled scenes, the x beyond which the labels are hidden.
    """

    shards: Shards
    scenes: Sequence[int]
    classes: ClassMap | None
    spec: ModelSpec
    columns: Sequence[str]
    heights: bool
    seed: int
    balance: float
    crops_a_scene: int = 1
    smallest_crop: float = 1.0
    east_limits: Mapping[int, float] = field(default_factory=dict)
    _grids: dict[int, MinHeightGrid] = field(default_factory=dict, init=False)
    _returns_vary: dict[int, bool] = field(default_factory=dict, init=False)

    def __getitem__(self, number: int) -> Crop:
        rng = np.random.default_rng([self.seed, number])
        index = self._scene(number, rng)
        info, limit = self.shards.info(index), self.east_limits.get(index, math.inf)
        patch = self.shards.read_chunk(index, _draw(self.chunk_weights(index), rng))
        centre = patch.xyz[_draw(self._code_weights(patch.codes) * (patch.xyz[:, 0] <= limit), rng)]
        columns = [name for name in self.columns if name in self.shards.manifest.columns]
        points = round(self.spec.points * self.smallest_crop ** rng.random())
        box = Box(*centre[:2], *centre[:2]).grown(self._half_width(info, centre, points))
        scene = without(self.shards.read(index, box, columns), self._hidden)
        if len(scene) > points:
            distance = np.maximum(abs(scene.xyz[:, 0] - centre[0]), abs(scene.xyz[:, 1] - centre[1]))
            scene = scene.take(np.sort(distance.argpartition(points)[:points]))
        if RETURN_COUNT in columns and not self._has_returns(index, scene):
            scene.columns[RETURN_COUNT][:] = 0
        crop = Crop.of(scene, centre, self._grid(index), self.classes, heights=self.heights)
        crop.labels[scene.xyz[:, 0] > limit] = IGNORED
        return crop

    @cached_property
    def code_counts(self) -> Mapping[int, int]:
        """The points of each code in the scenes, without those whose labels are hidden."""
        if self.scenes == self.shards.manifest.splits["train"] and not self.east_limits:
            return self.shards.code_counts("train")
        counts = Counter[int]()
        for index in self.scenes:
            codes, points = self.shards.info(index).codes, self._chunk_counts(index).sum(0)
            counts.update(dict(zip(codes.tolist(), points.tolist(), strict=True)))
        return +counts

    @cached_property
    def class_counts(self) -> NDArray[np.int64]:
        """The labelled points of each class."""
        assert self.classes is not None
        indices = self.classes.indices(np.array(list(self.code_counts), int))
        counts = np.bincount(indices + 1, list(self.code_counts.values()), len(self.classes) + 1)
        return counts[1:].astype(np.int64)

    def chunk_weights(self, index: int) -> NDArray[np.float64]:
        """How often a crop is centred in each of a scene's chunks."""
        return self._chunk_counts(index) @ self._code_weights(self.shards.info(index).codes)

    def _scene(self, number: int, rng: np.random.Generator) -> int:
        """Real tiles are drawn by weight. Generated scenes are alike, so each epoch visits each one once."""
        if not self.shards.manifest.generated:
            return self.scenes[_draw(self._scene_weights, rng)]
        count = len(self.scenes)
        group = number // (_GROUP * self.crops_a_scene)
        epoch, place = divmod(group * _GROUP + number % _GROUP, count)
        stride, offset = np.random.default_rng([self.seed, epoch, 1]).integers(count, size=2).tolist()
        while math.gcd(stride, count) != 1:
            stride += 1
        return self.scenes[(place * stride + offset) % count]

    @cached_property
    def _scene_weights(self) -> NDArray[np.float64]:
        return np.array([self.chunk_weights(index).sum() for index in self.scenes])

    def _chunk_counts(self, index: int) -> NDArray[np.int64]:
        """(chunks, codes) points of a scene, without those whose labels are hidden."""
        return self._shown_counts[index] if index in self.east_limits else self.shards.info(index).code_counts

    @cached_property
    def _shown_counts(self) -> dict[int, NDArray[np.int64]]:
        shown = {}
        for index, limit in self.east_limits.items():
            info = self.shards.info(index)
            west, east = info.chunk_bounds[:, :, 0].T
            shown[index] = info.code_counts * (east <= limit)[:, None]
            for chunk in np.flatnonzero((west <= limit) & (east > limit)).tolist():
                patch = self.shards.read_chunk(index, chunk)
                places = info.codes.searchsorted(patch.codes[patch.xyz[:, 0] <= limit])
                shown[index][chunk] = np.bincount(places, minlength=len(info.codes))
        return shown

    def _code_weights(self, codes: NDArray[np.uint16]) -> NDArray[np.float64]:
        if self.classes is None:
            return np.where(np.isin(codes, self._hidden), 0.0, 1.0)
        weights = np.maximum(self.class_counts, 1.0) ** -self.balance
        return np.append(weights, 0.0)[self.classes.indices(codes)]

    def _half_width(self, info: SceneInfo, centre: NDArray[np.float64], points: int) -> float:
        """Half the side of the smallest square with enough points, if each chunk's were spread evenly."""
        widths = self.spec.crop / 2 * 2 ** np.linspace(-6, 0, 49)[:, None, None]
        near = np.abs(info.chunk_bounds[:, :, :2].mean(1) - centre[:2]).max(1).argsort()[:512]
        low, high = (info.chunk_bounds[near, side, :2] - centre[:2] for side in (0, 1))
        inside = (np.minimum(high, widths) - np.maximum(low, -widths) + 1e-6).clip(0) / (high - low + 1e-6)
        enough = inside.prod(2) @ info.chunk_points[near] >= _SURPLUS * points
        return float(widths.ravel()[enough.argmax() if enough.any() else -1])

    def _has_returns(self, index: int, crop: Scene) -> bool:
        if index not in self._returns_vary:
            whole = (part.columns[RETURN_COUNT] for part in scene_parts(self.shards, index, [RETURN_COUNT]))
            self._returns_vary[index] = returns_vary([crop.columns[RETURN_COUNT]]) or returns_vary(whole)
        return self._returns_vary[index]

    def _grid(self, index: int) -> MinHeightGrid:
        grid = self._grids.get(index) or scene_grid(
            self.shards, index, MIN_HEIGHT_CELLS * self.spec.cell, self._hidden
        )
        most = _GROUP * (self.crops_a_scene > 1) if self.shards.manifest.generated else math.inf
        if index not in self._grids:
            self._grids[index] = grid
            while len(self._grids) > most or sum(kept.bytes for kept in self._grids.values()) > _GRID_BYTES:
                del self._grids[next(iter(self._grids))]
        return grid

    @cached_property
    def _hidden(self) -> list[int]:
        return hidden_codes(self.shards)


def _draw(weights: NDArray[np.float64], rng: np.random.Generator) -> int:
    sums = weights.cumsum()
    return min(int(sums.searchsorted(rng.random() * sums[-1], side="right")), len(sums) - 1)


def share_of_labels(
    shards: Shards, scenes: Sequence[int], classes: ClassMap, fraction: float, seed: int
) -> tuple[list[int], dict[int, float]]:
    """Whole scenes in a seeded order, and the west of one more, that hold this share of the labels."""

    def labelled(index: int) -> int:
        info = shards.info(index)
        return int(info.code_counts.sum(0) @ (classes.indices(info.codes) != IGNORED))

    order = np.random.default_rng(seed).permutation(scenes).tolist()
    sums = np.cumsum([0, *map(labelled, order)])
    whole = int(sums[1:].searchsorted(fraction * sums[-1]))
    last, share = order[whole], (fraction * sums[-1] - sums[whole]) / labelled(order[whole])
    easts = [part.xyz[classes.indices(part.codes) != IGNORED, 0] for part in scene_parts(shards, last)]
    return order[: whole + 1], {last: float(np.quantile(np.concatenate(easts), share))}
