"""Crops of scenes, end to end in tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.generator.io.classes import IGNORED, ClassMap
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.trainer.data.min_height_grid import MinHeightGrid
from fractalgen.trainer.ops import Graph, Points

GRID_HEIGHTS = "grid_heights"
"""The column that holds the result of ``MinHeightGrid.heights``."""


class Crop(NamedTuple):
    """A piece of a scene.

    Attributes:
        xyz: (n, 3) float32, metres from an origin near the crop.
        columns: (n,) columns of the scene, and ``GRID_HEIGHTS``.
        labels: (n,) int32 class indices, or ``IGNORED``.
        density: The points per covered square metre of the whole scene or survey.
        label: The class of the whole scene, or ``IGNORED``.
    """

    xyz: NDArray[np.float32]
    columns: Mapping[str, NDArray]
    labels: NDArray[np.int32]
    density: float
    label: int = IGNORED

    @classmethod
    def of(
        cls,
        scene: Scene,
        origin: NDArray,
        grid: MinHeightGrid,
        classes: ClassMap | None = None,
        *,
        heights: bool,
    ) -> "Crop":
        """A scene's points about a (3,) origin, with their labels and, if asked, heights above ``grid``."""
        columns = {name: column for name, column in scene.columns.items() if name in COLUMNS}
        if "intensity" in columns:  # torch has few operations on uint16
            columns["intensity"] = columns["intensity"].astype(np.float32)
        if heights:
            columns[GRID_HEIGHTS] = grid.heights(scene.xyz)
        xyz = np.empty(scene.xyz.shape, np.float32)
        for axis in range(3):
            np.subtract(scene.xyz[:, axis], origin[axis], out=xyz[:, axis])
        labels = np.full(len(scene), IGNORED, np.int32) if classes is None else classes.indices(scene.codes)
        return cls(xyz, columns, labels, grid.density, IGNORED if scene.label is None else scene.label)


@dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """The fields of ``Crop``, concatenated. ``sizes`` and ``densities`` stay on the host."""

    points: Points
    sizes: tuple[int, ...]
    densities: tuple[float, ...]
    columns: Mapping[str, Tensor]
    labels: Tensor
    scene_labels: Tensor

    @classmethod
    def of(cls, crops: Sequence[Crop]) -> Self:
        def joined(parts: list[NDArray]) -> Tensor:
            return torch.from_numpy(parts[0] if len(parts) == 1 else np.concatenate(parts))

        sizes = tuple(len(crop.xyz) for crop in crops)
        return cls(
            points=Points(joined([crop.xyz for crop in crops]), torch.tensor([0, *sizes]).cumsum(0)),
            sizes=sizes,
            densities=tuple(crop.density for crop in crops),
            columns={name: joined([crop.columns[name] for crop in crops]) for name in crops[0].columns},
            labels=joined([crop.labels for crop in crops]),
            scene_labels=torch.tensor([crop.label for crop in crops]),
        )

    def crop_links(self) -> Graph:
        """Each point's link to its crop."""
        return Graph(self.points.owners().int()[:, None], len(self.sizes))

    def select(self, kept: Tensor) -> Self:
        """The points that an (n,) mask keeps."""
        offsets = torch.cat([self.points.offsets[:1], kept.cumsum(0)])[self.points.offsets]
        return replace(
            self,
            points=Points(self.points.xyz[kept], offsets),
            sizes=tuple(offsets.diff().tolist()),
            columns={name: column[kept] for name, column in self.columns.items()},
            labels=self.labels[kept],
        )

    def to(self, device: torch.device) -> Self:
        return self._with(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> Self:
        """Called by torch's loader."""
        return self._with(Tensor.pin_memory)

    def _with(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(
            self,
            points=Points(*map(change, self.points)),
            columns={name: change(column) for name, column in self.columns.items()},
            labels=change(self.labels),
            scene_labels=change(self.scene_labels),
        )
