"""Where the pipeline's points come from: files, shards or arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fractalgen.generator.io.formats.crs import Crs
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.console import warn


class PointSource(Protocol):
    """The points of one tile. A source is hashable, and gives the same points each time that it is read."""

    @property
    def name(self) -> str: ...

    @property
    def crs(self) -> Crs: ...

    def parts(self, folder: Path) -> Iterable[Scene]:
        """All points in metres, in parts of bounded size, with the codes that they may keep.

        The source may leave files of its own in ``folder``, which lasts as long as the tile.
        """


@dataclass(frozen=True, eq=False)
class SingleTile:
    """Points without neighbours, which the pipeline reads only once."""

    scenes: Iterable[Scene]
    name: str = "the input"

    @property
    def crs(self) -> Crs:
        return Crs()

    def parts(self, folder: Path) -> Iterable[Scene]:
        return self.scenes


def warn_of_assumed_units(names: Sequence[object]) -> None:
    if names:
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        warn(f"no readable CRS in {names[0]}{others}: metres are assumed; --units says otherwise")
