"""ArCH (Matrone et al. 2020): heritage buildings, with fifteen training scenes and two for testing."""

from collections.abc import Iterator
from pathlib import Path

from fractalgen.generator.io.formats import fields, text
from fractalgen.generator.io.formats.description import Dataset, SceneFiles, numbered, tiles_in_splits
from fractalgen.generator.io.labels import Scoring
from fractalgen.generator.io.scene import Scene

NAMES = ("arch", "column", "moulding", "floor", "door_window", "wall", "stairs", "vault", "roof", "other")

_COLUMNS = ("x", "y", "z", "red", "green", "blue", fields.CLASS, "nx", "ny", "nz")


def tiles(data: Path) -> list[SceneFiles]:
    return [tile for tile in tiles_in_splits(data, ".txt") if not text.other_content(tile.paths[0])]


def read(tile: SceneFiles, units: str | None) -> Iterator[Scene]:
    return text.read_parts(tile.paths[0], units=units or "m", labelled=True, names=_COLUMNS)


DATASET = Dataset(
    missing="request it at https://archdataset.polito.it and put Training/ and Test/ there",
    tiles=tiles,
    read=read,
    classes=numbered(NAMES),
    scale="indoor",
    size=17,
    test_size=2,
    scoring=Scoring(left_out=("other",)),
)
