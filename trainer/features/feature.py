"""What every feature declares."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from fractalgen.trainer.data.augment import ColumnChange
from fractalgen.trainer.data.batch import Batch
from fractalgen.trainer.data.spec import ModelSpec


@dataclass(frozen=True, kw_only=True)
class Feature:
    """An input of the models. The fields that would give wrong results if forgotten have no default.

    Attributes:
        compute: Gives the (n, width) float32 values of a batch.
        crop_relative: Whether a point's value depends on the whole crop, and not only on its surroundings.
        augment: Gives the columns that change with the points; None if none does.
        columns: The columns of a scene that it reads.
        optional: Whether a model can do without those columns, which are then absent or zero.
        reads_grid: Whether it reads ``Batch.columns[GRID_HEIGHTS]``.
    """

    width: int
    compute: Callable[[Batch, ModelSpec], Tensor]
    crop_relative: bool
    augment: ColumnChange | None
    columns: tuple[str, ...] = ()
    optional: bool = False
    reads_grid: bool = False
