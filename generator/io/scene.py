"""A labelled point cloud in memory. Metres, z up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Scale = Literal["airborne", "indoor", "objects"]
"""What a set of scenes shows, which decides a model's cell size. Objects are about 2 m wide."""

COLUMNS: Mapping[str, type[np.generic]] = {
    "instance": np.uint32,  # 0 where a point belongs to no object
    "return_number": np.uint8,  # from 1
    "number_of_returns": np.uint8,
    "intensity": np.uint16,
    "red": np.uint8,
    "green": np.uint8,
    "blue": np.uint8,
    "nx": np.float32,
    "ny": np.float32,
    "nz": np.float32,
}
"""The optional columns of a scene, and their types."""


class Box(NamedTuple):
    """A rectangle in plan that holds its west and south edges, and not the other two."""

    west: float
    south: float
    east: float
    north: float

    def grown(self, margin: float) -> "Box":
        return Box(self.west - margin, self.south - margin, self.east + margin, self.north + margin)

    def holds(self, xyz: NDArray) -> NDArray[np.bool_]:
        """Which of the (n, 2 or 3) points lie inside."""
        x, y = xyz[:, 0], xyz[:, 1]
        return (x >= self.west) & (x < self.east) & (y >= self.south) & (y < self.north)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """Points with their raw class codes.

    Attributes:
        xyz: (n, 3) float64, metres.
        codes: (n,) uint16, numbered as the recipe or data set numbers its classes.
        columns: (n,) arrays, named and typed as in ``COLUMNS``.
        label: The class of the whole scene, where it has one.
        name: The tile or room that a real scene came from.
    """

    xyz: NDArray[np.float64]
    codes: NDArray[np.uint16]
    columns: Mapping[str, NDArray] = field(default_factory=dict)
    label: int | None = None
    name: str = ""

    def __len__(self) -> int:
        return len(self.xyz)

    def take(self, which: NDArray[np.bool_] | NDArray[np.integer]) -> Self:
        """The points that a mask or a list of indices selects."""
        rows = np.flatnonzero(which) if which.dtype == np.bool_ else which
        return replace(
            self,
            xyz=self.xyz.take(rows, axis=0),
            codes=self.codes.take(rows),
            columns={name: column.take(rows) for name, column in self.columns.items()},
        )


def concatenate(parts: Sequence[Scene]) -> Scene:
    """One scene from one or more parts, with the columns that all have and the first part's name."""
    first = parts[0]
    shared = [name for name in first.columns if all(name in part.columns for part in parts)]
    return replace(
        first,
        xyz=np.concatenate([part.xyz for part in parts]),
        codes=np.concatenate([part.codes for part in parts]),
        columns={name: np.concatenate([part.columns[name] for part in parts]) for name in shared},
    )
