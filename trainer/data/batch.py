"""Crops of scenes, end to end in tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fractalgen.generator.io.classes import IGNORED
from fractalgen.trainer.ops import Points


class Crop(NamedTuple):
    """A piece of a scene.

    Attributes:
        xyz: (n, 3) float32, metres from an origin near the crop.
        columns: (n,) columns of the scene, and "floor", the (n, HEIGHTS) float32 heights of ``Floor``.
        labels: (n,) int32 class indices, or ``IGNORED``.
        label: The class of the whole scene, or ``IGNORED``.
    """

    xyz: NDArray[np.float32]
    columns: Mapping[str, NDArray]
    labels: NDArray[np.int32]
    label: int = IGNORED


@dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """The fields of ``Crop``, concatenated. ``sizes`` repeats the offsets on the host."""

    points: Points
    sizes: tuple[int, ...]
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
            columns={name: joined([crop.columns[name] for crop in crops]) for name in crops[0].columns},
            labels=joined([crop.labels for crop in crops]),
            scene_labels=torch.tensor([crop.label for crop in crops]),
        )

    def to(self, device: torch.device) -> Self:
        def moved(tensor: Tensor) -> Tensor:
            return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)

        return replace(
            self,
            points=Points(*map(moved, self.points)),
            columns={name: moved(column) for name, column in self.columns.items()},
            labels=moved(self.labels),
            scene_labels=moved(self.scene_labels),
        )
