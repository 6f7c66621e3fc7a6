"""S3DIS (Armeni et al. 2016): 272 rooms in six areas, with a text file for each object."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fractalgen.generator.io.formats import files, text
from fractalgen.generator.io.formats.description import Dataset, SceneFiles, numbered
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError

TEST_AREA = "area_5"
NAMES = (
    *("ceiling", "floor", "wall", "beam", "column", "window", "door"),
    *("table", "chair", "sofa", "bookcase", "board", "clutter"),
)

_CODES = {name: code for code, name in enumerate(NAMES)} | {"stairs": NAMES.index("clutter")}
_COLUMNS = ("x", "y", "z", "red", "green", "blue")
_OBJECT = re.compile(r"/area_\d/[^/]+/annotations/[^/]+\.txt$", re.IGNORECASE)


def tiles(data: Path) -> list[SceneFiles]:
    rooms = defaultdict(list)
    for path in files.files_under(data):
        if _OBJECT.search(path.as_posix()):
            _code(path)
            rooms[path.parents[1]].append(path)
    return [
        SceneFiles(
            name=f"{room.parent.name}/{room.name}",
            split="test" if room.parent.name.lower() == TEST_AREA else "train",
            paths=tuple(paths),
        )
        for room, paths in rooms.items()
    ]


def read(tile: SceneFiles, units: str | None) -> Iterator[Scene]:
    """Every release has a line or two with a control byte in a number. They are dropped and reported."""
    for instance, path in enumerate(tile.paths, 1):
        dropped: list[int] = []
        for part in text.read_parts(path, units=units or "m", names=_COLUMNS, dropped=dropped):
            columns = {**part.columns, "instance": np.full(len(part), instance, np.uint32)}
            yield replace(part, codes=np.full(len(part), _code(path), np.uint16), columns=columns)
        if dropped:
            warn(f"{path}: dropped {len(dropped)} as damaged: line {', '.join(map(str, dropped))}")


def _code(path: Path) -> int:
    name = path.stem.rpartition("_")[0].lower()
    if name not in _CODES:
        raise FractalgenError(
            f"{path} is named for none of the classes {', '.join(_CODES)}; rename or remove it"
        )
    return _CODES[name]


DATASET = Dataset(
    missing="download Stanford3dDataset_v1.2_Aligned_Version.zip from https://cvg-data.inf.ethz.ch/s3dis/ "
    "and unpack it there, so that {data} holds Area_1/ to Area_6/",
    tiles=tiles,
    read=read,
    classes=numbered(NAMES),
    scale="indoor",
    size=272,
    test_size=68,
)
