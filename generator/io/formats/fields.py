"""What the named fields of a text or PLY file mean, and the scene that they make."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import UNLABELLED
from fractalgen.generator.io.formats.crs import Crs, from_prj
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.support.errors import FractalgenError

PART_POINTS = 250_000
AXES = ("x", "y", "z")
CLASS = "classification"


_COLOURS = ("red", "green", "blue")
_SPELLINGS = {  # each in order of preference, as ``key`` writes them
    "x": ("x", "easting", "east", "e"),
    "y": ("y", "northing", "north", "n"),
    "z": ("z", "elevation", "elev", "height", "h"),
    CLASS: ("classification", "class", "label", "labels", "semclass", "semantic", "classid"),
    "instance": ("instance", "insclass", "instanceid"),
    "return_number": ("returnnumber",),
    "number_of_returns": ("numberofreturns",),
    "intensity": ("intensity", "reflectance"),
    **{colour: (colour, colour[0], f"diffuse{colour}", f"{colour[0]}f") for colour in _COLOURS},
    **{f"n{axis}": (f"n{axis}", f"normal{axis}") for axis in AXES},
}


def key(name: str) -> str:
    """A field's name without case, punctuation, a unit in brackets or CloudCompare's prefix."""
    return re.sub(r"[(\[].*|[\W_]", "", name.lower()).removeprefix("scalar")


def meanings(names: Sequence[str], path: Path) -> dict[str, int]:
    """The place among ``names`` of each field that a scene can hold."""
    keys = [key(name) for name in names]
    places = {}
    for meaning, spellings in _SPELLINGS.items():
        if found := next((spelling for spelling in spellings if spelling in keys), None):
            if keys.count(found) > 1:
                raise FractalgenError(f"{path} has two fields named {names[keys.index(found)]!r}; rename one")
            places[meaning] = keys.index(found)
    return places


def has_axes(names: Sequence[str]) -> bool:
    keys = {key(name) for name in names}
    return all(keys.intersection(_SPELLINGS[axis]) for axis in AXES)


def fault(fields: Mapping[str, NDArray]) -> tuple[int, str] | None:
    """A point that no scene can hold, and what is wrong with it."""
    for axis in AXES:
        if not (finite := np.isfinite(fields[axis])).all():
            row = int(finite.argmin())
            return row, f"{axis} is {fields[axis][row]}"
    if CLASS in fields:
        codes = fields[CLASS].astype(np.float64, copy=False)
        if (bad := (codes > np.floor(codes)) | (codes >= UNLABELLED)).any():
            row = int(bad.argmax())
            return row, f"the class is {codes[row]:g}, not a whole number below {UNLABELLED}"
    return None


Parts = Callable[[], Iterator[Mapping[str, NDArray]]]
"""Reads a file from its start, in parts that hold its fields by meaning."""


def crs_of(path: Path, parts: Parts) -> Crs:
    return from_prj(path).located(lambda: next(map(_coordinates, parts()), np.empty((0, 3))))


def scenes(parts: Parts, path: Path, *, units: str | None, labelled: bool) -> Iterator[Scene]:
    """The parts of one file as scenes."""
    unread = parts()
    if not (start := list(islice(unread, 2))):
        return
    crs = from_prj(path).located(partial(_coordinates, start[0]))
    crs.require_a_map(path, _coordinates(start[0]), units)
    factors = crs.units(units).factors
    gains = _gains(chain(start, islice(parts(), 2, None)) if len(start) > 1 else start)
    for fields in chain(start, unread):
        xyz = _coordinates(fields)
        xyz *= factors
        codes = np.zeros(len(xyz), np.uint16)
        if CLASS in fields:
            missing = np.uint16(UNLABELLED if labelled else 0)
            codes = np.where(fields[CLASS] >= 0, fields[CLASS], missing).astype(np.uint16)
        columns = {
            name: _cast(fields[name], gains.get(name, 1.0), kind)
            for name, kind in COLUMNS.items()
            if name in fields
        }
        yield Scene(xyz=xyz, codes=codes, columns=columns, name=path.stem)


def _coordinates(fields: Mapping[str, NDArray]) -> NDArray[np.float64]:
    return np.stack([fields[axis] for axis in AXES], axis=1, dtype=np.float64)


def _gains(parts: Iterable[Mapping[str, NDArray]]) -> dict[str, float]:
    """What brings colours in 0 to 1 or in 16 bits to 8 bits, and intensities in 0 to 1 to 16.

    Parts are read until a value or a field's type settles both ranges, which may take the whole file.
    """
    brightest = strongest = 0.0
    for fields in parts:
        colours = [fields[name] for name in _COLOURS if name in fields]
        brightest = max([brightest, *map(_top, colours)])
        strongest = max(strongest, _top(fields["intensity"]) if "intensity" in fields else np.inf)
        if strongest > 1 and (brightest > 255 or all(values.dtype == np.uint8 for values in colours)):
            break
    colour = 255.0 if 0 < brightest <= 1 else 1 / 257 if brightest > 255 else 1.0
    return dict.fromkeys(_COLOURS, colour) | {"intensity": 65535.0 if 0 < strongest <= 1 else 1.0}


def _top(values: NDArray) -> float:
    return 255.0 if values.dtype == np.uint8 else float(values.max(where=np.isfinite(values), initial=0))


def _cast(values: NDArray, gain: float, kind: type[np.generic]) -> NDArray:
    if gain == 1 and values.dtype.kind == "u" and np.can_cast(values.dtype, kind):
        return values.astype(kind)
    scaled = np.nan_to_num(values.astype(np.float64) * gain, copy=False, posinf=0, neginf=0)
    if issubclass(kind, np.integer):
        scaled = np.rint(scaled).clip(0, np.iinfo(kind).max)
    return scaled.astype(kind)
