"""What the named fields of a text or PLY file mean, and the scene that they make."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import UNLABELLED
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.io.units import Units, degrees_error, look_like_degrees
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


def scenes(
    parts: Iterable[Mapping[str, NDArray]], path: Path, *, units: str | None, labelled: bool
) -> Iterator[Scene]:
    """Scenes from the successive parts of one file, each with its fields by meaning."""
    factors, gains = Units.parse(units).factors, None
    for fields in parts:
        xyz = np.stack([fields[axis] for axis in AXES], axis=1, dtype=np.float64)
        if gains is None:
            gains = _gains(fields)
            if units is None and look_like_degrees(xyz):
                raise degrees_error(path, xyz)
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


def _gains(fields: Mapping[str, NDArray]) -> dict[str, float]:
    """What brings colours in 0 to 1 or in 16 bits to 8 bits, and intensities in 0 to 1 to 16."""

    def top(*names: str) -> float:
        return max(
            (float(np.nan_to_num(fields[name]).max()) for name in names if name in fields), default=0.0
        )

    brightest = top(*_COLOURS)
    colour = 255.0 if 0 < brightest <= 1 else 1 / 257 if brightest > 255 else 1.0
    return dict.fromkeys(_COLOURS, colour) | {"intensity": 65535.0 if 0 < top("intensity") <= 1 else 1.0}


def _cast(values: NDArray, gain: float, kind: type[np.generic]) -> NDArray:
    if gain == 1 and values.dtype.kind == "u" and np.can_cast(values.dtype, kind):
        return values.astype(kind)
    scaled = np.nan_to_num(values.astype(np.float64) * gain, copy=False, posinf=0, neginf=0)
    if issubclass(kind, np.integer):
        scaled = np.rint(scaled).clip(0, np.iinfo(kind).max)
    return scaled.astype(kind)
