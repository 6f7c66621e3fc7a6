"""What identifies a model, apart from its weights."""

from dataclasses import dataclass

from fractalgen.generator.io.scene import Scale
from fractalgen.generator.support.config import require

MIN_HEIGHT_CELLS = 4
"""The side of a cell of ``MinHeightGrid``, in a model's cells."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """Every length inside a model is in cells, so its weights carry over to another scale."""

    name: str = "kpconv-lite"
    features: tuple[str, ...] = ("heights", "walls", "returns")
    scale: Scale = "airborne"
    cell: float = 0.5
    """The side of the first grid, in metres."""
    crop: float = 256.0
    """The greatest width of a training crop, in metres."""
    points: int = 24_000
    """The most points in a training crop; a denser one is narrowed."""

    def __post_init__(self) -> None:
        require(self.cell > 0, "cell", self.cell, "above 0")
        require(4 <= self.crop / self.cell <= 4096, "crop", self.crop, f"4 to 4,096 cells of {self.cell} m")
        require(16 <= self.points <= 4_000_000, "points", self.points, "from 16 to 4,000,000")
        require(len(set(self.features)) == len(self.features), "features", self.features, "without repeats")
