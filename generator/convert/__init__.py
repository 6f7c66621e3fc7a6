"""``fractalgen convert``: a real data set, as the same shards that recipes make."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from fractalgen.generator.convert.cache import cache_entry
from fractalgen.generator.convert.conversion import Conversion
from fractalgen.generator.io.classes import Classes, ClassMap
from fractalgen.generator.io.labels import NOT_LABELS, describe_labels
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.writer import program
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import say
from fractalgen.generator.support.errors import FractalgenError

MOST_CODES = 64
"""Without a class map, files with more codes than this are refused as labels."""


def convert(
    dataset: str,
    data: str | Path,
    out: str | Path,
    *,
    classes: Classes | None = None,
    units: str | None = None,
    format: str = "zarr",
    workers: int | None = None,
    scheduler: str | None = None,
) -> Shards:
    """Convert the files under ``data`` into shards in ``out``. Run again, it continues or repairs them.

    Args:
        dataset: One of ``datasets.DATASETS``; "las" is a user's own folder or file, of any format.
        classes: A map such as ``"ground=2 other=1,3"`` or ``{"ground": 2, "other": [1, 3]}``, in place of the
            official one or the codes present.
        units: As for ``Units.parse``, in place of those of the files.
    """
    conversion = Conversion.plan(dataset, data, units, hold_out=True)
    report = partial(_report, conversion, asked=_asked(classes, conversion))
    return conversion.write(out, classes=report, format=format, workers=workers, scheduler=scheduler)


def cached(
    dataset: str,
    data: str | Path,
    *,
    classes: Classes | None = None,
    units: str | None = None,
    hold_out: bool = True,
    before: str | Path | None = None,
    default: Callable[[Shards], ClassMap | None] = lambda _: None,
) -> Shards:
    """The shards that ``convert`` gives, from the user's cache. Another class map converts nothing again.

    Args:
        hold_out: If false, a file or a folder without splits becomes the "test" split, whole.
        before: The files that those of ``data`` were edited from. Only the corrections are then labels.
        default: May choose the classes of a user's own files, where ``classes`` does not.
    """
    conversion = Conversion.plan(dataset, data, units, hold_out=hold_out, before=before)
    asked = _asked(classes, conversion)
    kind = "-".join([conversion.name, *conversion.splits, *["corrections"] * (before is not None)])
    folder = cache_entry(kind, conversion.data, [conversion.source, program()], conversion.write)
    stored, chosen = Shards(folder), None
    if before is not None and stored.code_counts().keys() <= NOT_LABELS.keys():
        raise FractalgenError(f"no class in {data} differs from {before}; give --data the edited files")
    if asked is None and conversion.official is None:
        _require_few_codes(stored, data)
        chosen = default(stored)
    return Shards(folder, replace(stored.manifest, classes=_report(conversion, stored, asked, chosen)))


def _require_few_codes(shards: Shards, data: str | Path) -> None:
    if (count := len(shards.code_counts())) > MOST_CODES:
        raise FractalgenError(
            f"{data} has {count:,} different class codes, so that column is likely an intensity or an ID; "
            "name the columns in a header, or choose the codes with --classes"
        )


def _asked(classes: Classes | None, conversion: Conversion) -> ClassMap | None:
    """The user's map. In a published data set, a class takes the ASPRS code of its first official class."""
    if classes is None:
        return None
    require(conversion.dataset.scale != "objects", "--classes", classes, "left out: folders name the classes")
    written = {code: entry.asprs for entry in conversion.official or () for code in entry.codes}
    return ClassMap(
        tuple(replace(entry, asprs=written.get(entry.asprs, entry.asprs)) for entry in ClassMap.of(classes))
    )


def _report(
    conversion: Conversion, shards: Shards, asked: ClassMap | None, default: ClassMap | None = None
) -> ClassMap:
    """Say what the shards hold, and return the classes to use."""
    data, manifest, counts = conversion.data, shards.manifest, shards.code_counts()
    if not counts:
        raise FractalgenError(f"the files in {data} hold no points; name a folder of labelled tiles")
    if asked and not any(code in counts for entry in asked for code in entry.codes):
        raise FractalgenError(
            f"no point in {data} has a code of --classes {str(asked)!r}; "
            f"choose from {', '.join(map(str, counts))}"
        )
    own_folder, classes = conversion.official is None, asked or default or manifest.classes
    scenes = ", ".join(f"{len(members):,} {split}" for split, members in manifest.splits.items())
    guess = f"; {manifest.scale} data, to judge by extent and density" if own_folder else ""
    say(f"{data}: {shards.totals.points:,} points; scenes: {scenes}{guess}")
    if own_folder:
        say(f"columns that every file has values in: {', '.join(manifest.columns) or 'none'}")
    if manifest.scale != "objects":
        say(describe_labels(classes, counts, asprs=manifest.asprs_codes and manifest.scale == "airborne"))
    if own_folder and asked is None:
        whose = "the initial model's" if default else "the codes present"
        say(f"the classes are {whose}; --classes adds, merges and names them")
    return classes
