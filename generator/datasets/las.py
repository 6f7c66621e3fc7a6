"""A user's own LAS, LAZ, PLY or text files, with any or none of train/, val/ and test/."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fractalgen.generator.io.formats import files
from fractalgen.generator.io.formats.description import Dataset, SceneFiles, read_tile, split_of
from fractalgen.generator.io.labels import reference_codes
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.console import warn

_RECORDS = ".fractalgen/receipts"
"""Where an output folder of ``predict`` has a completion record for each file."""


def tiles(data: Path) -> list[SceneFiles]:
    if data.is_file():
        files.format_of(data)
        return [SceneFiles(name=data.stem, split=None, paths=(data,))]
    splits = {path: split_of(path, data) for path in _labelled_files(data)}
    if any(splits.values()) and (loose := [path for path, split in splits.items() if split is None]):
        warn(
            f"left out, as they are in none of train, val and test: {len(loose):,} files, such as {loose[0]}"
        )
        splits = {path: split for path, split in splits.items() if split}
    stems = Counter(path.stem for path in splits)
    return [
        SceneFiles(
            name=path.stem if stems[path.stem] == 1 else path.relative_to(data).as_posix(),
            split=split,
            paths=(path,),
        )
        for path, split in splits.items()
    ]


def _labelled_files(data: Path) -> list[Path]:
    """What ``predict`` wrote into a folder below ``data`` is no reference."""

    def predicted(path: Path) -> bool:
        below = (data / folder for folder in path.relative_to(data).parents[:-1])
        return any((out / _RECORDS / f"{path.relative_to(out)}.json").is_file() for out in below)

    found = {path: predicted(path) for path in files.point_files(data)}
    if ours := [path for path in found if found[path]]:
        warn(
            f"left out, as predict wrote them: {len(ours):,} files, such as {ours[0]}; "
            "to use them, give their folder as --data"
        )
    return [path for path in found if not found[path]]


def read(tile: SceneFiles, units: str | None) -> Iterator[Scene]:
    return (replace(part, codes=reference_codes(part)) for part in read_tile(tile, units))


DATASET = Dataset(
    missing="put labelled LAS, LAZ, PLY or text files in {data}, or in train/, val/ and test/ inside it",
    tiles=tiles,
    read=read,
    classes=None,
    scale=None,
    asprs_codes=True,
    val_share=0.2,
)
