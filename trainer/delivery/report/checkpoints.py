"""Reading a table of surveyed check points."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fractalgen.generator.io.formats import fields, text
from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError

Cover = Literal["open", "vegetated"]

MOST_CHECKPOINTS = 20_000
_LARGEST_FILE = 2**23

_NAMES = (
    "name",
    "pointname",
    "pointid",
    "id",
    "point",
    "pt",
    "ptid",
    "station",
    "pointnumber",
    "number",
    "no",
    "p",
)
_COVERS = (
    "cover",
    "landcover",
    "covertype",
    "landcovertype",
    "landcoverclass",
    "type",
    "category",
    "description",
    "desc",
)
_SUMMARIES = ("total", "sum", "mean", "average")
_OPEN = re.compile(
    r"(?<![a-z])(nva|(non|un|not).?veg|open|bare|urban|hard|paved|asphalt|concrete|gravel|road|short.?grass)"
)
_VEGETATED = re.compile(
    r"(?<![a-z])(vva|veg|forest|wood|tree|brush|shrub|scrub|crop|weed|(tall|high).?grass)"
)
_UNIT = re.compile(r"[(\[].*?(?:(ft|feet|foot)|\b(m|metres?|meters?)\b)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A point in the delivery's own CRS and units.

    Attributes:
        cover: None if the table does not say.
        feet: Whether the table says that z is in feet; None if it names no unit.
    """

    name: str
    x: float
    y: float
    z: float
    cover: Cover | None
    feet: bool | None = None


def read_checkpoints(path: Path) -> list[Checkpoint]:
    if path.stat().st_size > _LARGEST_FILE:
        raise FractalgenError(f"{path} is larger than {_LARGEST_FILE >> 20} MB; give a table of check points")
    header, rows = text.read_cells(path)
    if not 0 < len(rows) <= MOST_CHECKPOINTS:
        raise FractalgenError(f"{path} has {len(rows):,} check points; give from 1 to {MOST_CHECKPOINTS:,}")
    if header is None and any(rows[0][3:]):
        raise FractalgenError(
            f"{path} has {len(rows[0])} columns and no header, so their order is unknown; "
            'add a first line that names them, as in "name,easting,northing,elevation"'
        )
    factors = text.crs_of(path).units("m").factors  # a .prj beside the table must not change its numbers
    xyz = [point for part in text.read_parts(path, units="m") for point in (part.xyz / factors).tolist()]
    keys = [fields.key(name) for name in header or ()]
    axes = [place for meaning, place in fields.meanings(header or (), path).items() if meaning in fields.AXES]
    unit = _UNIT.search(header[axes[2]]) if header else None
    name_at = next((keys.index(key) for key in _NAMES if key in keys), 0 if axes and min(axes) > 0 else None)
    covers_at = [keys.index(key) for key in _COVERS if key in keys]
    points, unknown = [], []
    for number, (row, (x, y, z)) in enumerate(zip(rows, xyz, strict=True), 1):
        name = readable("" if name_at is None else row[name_at]) or str(number)
        if name.lower().rstrip(":") in _SUMMARIES:
            raise FractalgenError(f"{path} has a row named {name!r}, which is no check point; delete the row")
        cover = _cover([row[at] for at in covers_at], name)
        if cover is None:
            unknown += [row[at] for at in covers_at if "cover" in keys[at] and row[at]]
        points.append(Checkpoint(name=name, x=x, y=y, z=z, cover=cover, feet=bool(unit[1]) if unit else None))
    if unknown:
        warn(
            f"{path}: the cover {readable(unknown[0])!r} is neither open nor vegetated, "
            f"so the point cloud decides for {len(unknown):,} check points"
        )
    return points


def readable(name: str) -> str:
    """A name with any bytes that are not UTF-8 replaced, since no browser or GIS could show them."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _cover(cells: Sequence[str], name: str) -> Cover | None:
    for words in (cell.lower() for cell in (*cells, *re.findall("^[nv]va", name, re.IGNORECASE))):
        is_open, vegetated = bool(_OPEN.search(words)), bool(_VEGETATED.search(_OPEN.sub("_x", words)))
        if is_open != vegetated:
            return "open" if is_open else "vegetated"
    return None
