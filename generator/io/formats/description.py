"""What describes a data set: its files, splits, classes and official scores."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fractalgen.generator.io.classes import OWN_CODES, ClassMap, PointClass
from fractalgen.generator.io.formats import files
from fractalgen.generator.io.labels import Scoring
from fractalgen.generator.io.scene import Scale, Scene

SPLITS = ("train", "val", "test")


_SPLIT_NAMED = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, kw_only=True)
class SceneFiles:
    """The files of one scene. ``split`` is None in a folder without splits."""

    name: str
    split: str | None
    paths: tuple[Path, ...]
    label: int | None = None


def read_tile(tile: SceneFiles, units: str | None) -> Iterator[Scene]:
    return files.read_parts(tile.paths[0], units=units, labelled=True)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The description of a data set, which a module of ``generator.datasets`` defines as ``DATASET``.

    Attributes:
        missing: What to tell a user who has no data, with ``{data}`` for the folder.
        tiles: Finds the scenes in a folder.
        read: Yields a tile's points in parts, given the user's ``units``.
        classes: The official ones, or a function of the tiles; None to take them from the codes present.
        scale: None to guess it from the points.
        size, test_size: The scenes of the whole download, and those of them for testing.
        asprs_codes: Whether the codes in the files are ASPRS codes, and not a numbering of its own.
        val_share: The share of the labels that is held out where there is no validation split.
    """

    missing: str
    tiles: Callable[[Path], list[SceneFiles]]
    read: Callable[[SceneFiles, str | None], Iterable[Scene]] = read_tile
    classes: ClassMap | Callable[[list[SceneFiles]], ClassMap] | None
    scale: Scale | None
    size: int = 0
    test_size: int = 0
    asprs_codes: bool = False
    val_share: float = 0.1
    scoring: Scoring = field(default_factory=Scoring)


def split_of(path: Path, data: Path) -> str | None:
    """The split that the outermost such folder between ``data`` and a file is named for."""
    folders = (name.lower() for name in path.relative_to(data).parts[:-1])
    return next((_SPLIT_NAMED[name] for name in folders if name in _SPLIT_NAMED), None)


def tiles_in_splits(data: Path, *suffixes: str) -> list[SceneFiles]:
    """A tile for each file with one of these suffixes in a split's folder, at any depth."""
    return [
        SceneFiles(name=path.stem, split=split, paths=(path,))
        for path in files.files_under(data)
        if path.suffix.lower() in suffixes and (split := split_of(path, data))
    ]


def numbered(names: Iterable[str]) -> ClassMap:
    """Classes with the codes 0, 1, 2 and so on, which ASPRS has no codes for."""
    return ClassMap(
        tuple(PointClass(name=name, codes=(code,), asprs=OWN_CODES + code) for code, name in enumerate(names))
    )
