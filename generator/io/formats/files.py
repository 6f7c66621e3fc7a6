"""Point files of any format, told apart by suffix."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats import las, ply, text
from fractalgen.generator.io.formats.crs import Crs
from fractalgen.generator.io.formats.las.crs import read_crs
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.scene import Scene, concatenate
from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError

FORMATS: Mapping[str, ModuleType] = {
    **dict.fromkeys((".laz", ".las"), las),
    ".ply": ply,
    **dict.fromkeys((".txt", ".csv", ".tsv", ".xyz", ".asc", ".pts"), text),
}


def format_of(path: str | Path) -> ModuleType:
    """The module that reads this file: ``las``, ``ply`` or ``text``."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise FractalgenError(f"{path} has the suffix {suffix!r}; point files end in {', '.join(FORMATS)}")
    return FORMATS[suffix]


def read(path: str | Path, *, units: str | None = None, labelled: bool = False) -> Scene:
    """A whole LAS, LAZ, PLY or text file, in metres and in file order. The options are ``read_parts``'s."""
    nothing = Scene(xyz=np.empty((0, 3)), codes=np.empty(0, np.uint16), name=Path(path).stem)
    return concatenate(list(read_parts(path, units=units, labelled=labelled)) or [nothing])


def read_parts(path: str | Path, *, units: str | None = None, labelled: bool = False) -> Iterator[Scene]:
    """All the points in file order, in metres, in parts of bounded size.

    ``labelled`` says that the file's classes are a reference: the fourth of four unnamed text columns is
    then the class, and a negative class is ``UNLABELLED``, not 0.
    """
    module = format_of(path)
    if module is las:
        return las.read_parts(Path(path), units=units)
    return module.read_parts(path, units=units, labelled=labelled)


def copy_with_classes(
    source: str | Path,
    target: str | Path,
    codes: NDArray[np.integer],
    extras: Mapping[str, NDArray[np.float32]],
) -> None:
    """Copy a file in its own format with (n,) new ``codes`` and ``extras``, and all else as it was."""
    format_of(source).copy_with_classes(source, target, codes, extras)


def highest_code(path: str | Path) -> int:
    """The highest class code that a copy of this file can hold."""
    module = format_of(path)
    if module is las:
        return LasFile(path).highest_code
    return ply.highest_code(path) if module is ply else 2**16 - 1


def crs_of(path: str | Path) -> Crs:
    """The CRS of a LAS file, or that of the ``.prj`` beside a file of any format."""
    module = format_of(path)
    return read_crs(LasFile(path)) if module is las else module.crs_of(Path(path))


def files_under(folder: Path) -> list[Path]:
    """The files in a folder, sorted, through links and without hidden ones."""
    found, seen = [], set()
    for root, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        seen.add(Path(root).resolve())
        folders[:] = sorted(
            name for name in folders if name[0] != "." and Path(root, name).resolve() not in seen
        )
        found += [Path(root, name) for name in names if name[0] != "."]
    return sorted(found)


def point_files(folder: str | Path) -> list[Path]:
    """The point files in a folder, sorted. Text that holds something else is left out, with a notice."""
    found = []
    for path in files_under(Path(folder)):
        module = FORMATS.get(path.suffix.lower())
        if module is text and (content := text.other_content(path)):
            warn(f"{path} {content} and is left out")
        elif module:
            found.append(path)
    return found


def _raise(error: OSError) -> None:
    raise error
