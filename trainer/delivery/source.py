"""An input file, with what differs between the formats."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats import files, las
from fractalgen.generator.io.formats.las.copy import place_extras
from fractalgen.generator.io.formats.las.crs import Crs, read_crs
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.scene import Scene


class Source:
    """A point file whose header has been read."""

    def __init__(self, path: Path, units: str | None) -> None:
        self.path, self._units = path, units
        self._las = LasFile(path) if files.format_of(path) is las else None
        self._decoded: Path | None = None

    @property
    def crs(self) -> Crs:
        return read_crs(self._las) if self._las else Crs()

    def require_room(self, extras: Sequence[str]) -> None:
        """Refuse extra dimensions that the copy could not take."""
        if self._las:
            place_extras(self._las, extras)

    def parts(self, scratch: Path) -> Iterator[Scene]:
        """All points in metres. A LAZ leaves its records in the folder ``scratch``, for ``copy``."""
        if self._las:
            records = self._las.records()
            kept = self._keeping(records, scratch / "decoded") if self._las.compressed else records
            yield from las.unpack(self._las, kept, self._units)
        else:
            yield from files.read_parts(self.path, units=self._units)

    def copy(self, target: Path, codes: NDArray[np.uint16], extras: Mapping[str, NDArray]) -> None:
        if self._las:
            las.copy_with_classes(self.path, target, codes, extras, decoded=self._decoded)
        else:
            files.copy_with_classes(self.path, target, codes, extras)

    def _keeping(self, parts: Iterator[NDArray[np.uint8]], path: Path) -> Iterator[NDArray[np.uint8]]:
        with path.open("wb") as file:
            for part in parts:
                file.write(part.data)
                yield part
        self._decoded = path
