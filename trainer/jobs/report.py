"""``fractalgen report``: describe a classified delivery, and list the places to inspect."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fractalgen.generator.io.classes import GROUND, Classes, ClassMap
from fractalgen.generator.io.formats.files import point_files
from fractalgen.generator.io.units import Units
from fractalgen.generator.plot.palette import asprs_style
from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.report import document
from fractalgen.trainer.delivery.report.checkpoints import read_checkpoints, readable
from fractalgen.trainer.delivery.report.delivery import PROGRAM, Delivery, ReportedTile
from fractalgen.trainer.delivery.report.page import page
from fractalgen.trainer.delivery.report.reference import classes_in, scores_of, standard_classes
from fractalgen.trainer.delivery.report.store import FIGURES, PAGE, REVIEW, ReportFolder
from fractalgen.trainer.evaluation.compare import pair_files


@dataclass(frozen=True, kw_only=True)
class DeliveryReport:
    """A finished report.

    Attributes:
        page: The path of report.html.
        figures: The contents of report.json.
        reused: The number of files that had not changed, and were not read again.
    """

    page: Path
    figures: dict[str, Any]
    reused: int

    @property
    def places(self) -> list[dict[str, Any]]:
        return self.figures["places"]

    @property
    def failures(self) -> list[str]:
        return self.figures["failures"]

    def __str__(self) -> str:
        summary, checkpoints, reference = (
            self.figures[key] for key in ("summary", "checkpoints", "reference")
        )
        kinds = Counter(place["kind"].replace("_", " ") for place in self.places)
        lines = [
            f"{summary['points']:,} points; files: {summary['tiles'] - self.reused:,} read, "
            f"{self.reused:,} unchanged, {len(self.figures['tiles']) - summary['tiles']:,} unreadable",
            f"places to inspect: {', '.join(f'{kind} {n:,}' for kind, n in kinds.most_common()) or 'none'}",
        ]
        for cover in ("open", "vegetated"):
            if found := checkpoints and checkpoints[cover]:
                lines.append(
                    f"{cover} check points: {found['count']:,}, RMSEz {found['rmse_z']:.3f} m, "
                    f"95th percentile {found['percentile_95']:.3f} m"
                )
        if reference:
            lines.append(
                f"against the reference: mIoU {reference['miou']:.2f}, accuracy {reference['accuracy']:.2f}"
            )
        return "\n".join([*lines, str(self.page)])


def report(
    tiles: str | Path,
    out: str | Path,
    *,
    reference: str | Path | None = None,
    checkpoints: str | Path | None = None,
    classes: Classes | None = None,
    units: str | None = None,
) -> DeliveryReport:
    """Write report.html, report.json and review.geojson into ``out``, for a classified file or a folder.

    A file that cannot be read is named in the failures, and the others go on.

    Args:
        reference: The same points with true classes, for all or some of the files.
        checkpoints: A table of surveyed points, in the delivery's CRS and units.
        classes: What the reference is scored on. By default each of its codes, with vegetation as one.
        units: "m", "ft", "us-ft" or "HORIZONTAL,VERTICAL", in place of those of each file's CRS.
    """
    Units.parse(units)
    root, out = Path(tiles).expanduser(), Path(out).expanduser()
    truth, table = (None if path is None else Path(path).expanduser() for path in (reference, checkpoints))
    for path in filter(None, (root, truth, table)):
        if not path.exists():
            raise FractalgenError(f"{path} does not exist; check the path")
    if classes and not truth:
        raise FractalgenError("--classes says how a reference is scored; give --reference too")
    task = ClassMap.of(classes) if classes else standard_classes()
    points, files = read_checkpoints(table) if table else [], _files(root, [out, truth, table])
    pairs = pair_files(root, truth, None, every_file=False) if truth else {}
    with ReportFolder.claimed(out) as folder:
        delivery = Delivery(
            files=files,
            references={path: its_reference for its_reference, path in pairs.items()},
            task=task,
            checkpoints=points,
            units=units,
            palette=lambda code: asprs_style(code).colour,
            folder=folder,
        )
        found = delivery.examine()
        figures = _figures(readable(root.resolve().name), delivery, found, every_class=bool(classes))
        review = document.review(figures["places"], found)
        texts = {FIGURES: figures, REVIEW: review}
        contents = {
            name: json.dumps(text, indent=1, ensure_ascii=False).encode() for name, text in texts.items()
        }
        folder.publish(contents | {PAGE: page(figures, found, delivery)}, files)
    for notice in figures["notices"]:
        warn(notice)
    return DeliveryReport(page=out / PAGE, figures=figures, reused=sum(tile.reused for tile in found))


def _files(root: Path, apart: Sequence[Path | None]) -> dict[str, Path]:
    """The point files by name, without the other inputs and the outputs that lie among them."""
    if root.is_file():
        return {readable(root.name): root}
    inner = [path.resolve() for path in apart if path and root.resolve() in path.resolve().parents]
    files: dict[str, Path] = {}
    for path in point_files(root):
        if not any(map(path.resolve().is_relative_to, inner)):
            name = readable(path.relative_to(root).as_posix())
            files[f"{name} ({len(files) + 1})" if name in files else name] = path
    if not files:
        raise FractalgenError(f"{root} holds no LAS, LAZ, PLY or text points; name a folder that does")
    return files


def _figures(
    name: str, delivery: Delivery, tiles: Sequence[ReportedTile], *, every_class: bool
) -> dict[str, Any]:
    read, steps = [tile.figures for tile in tiles if tile.figures], delivery.steps(tiles)
    counts = [entry for figures in read for entry in figures.confusion or ()]
    scored = delivery.task if every_class else classes_in(delivery.task, counts)
    entries = [document.tile_entry(t, len(steps.get(t.name, ())), delivery.task, scored) for t in tiles]
    summary = {
        "tiles": len(read),
        **document.coverage(read),
        "places": sum(e.get("places", 0) for e in entries),
    }
    residuals, failures = delivery.residuals(tiles), [tile.failure for tile in tiles if tile.failure]
    if residuals and not any(one.tile for one in residuals):
        first = residuals[0].checkpoint
        failures.append(
            f"no check point lies in the delivery (the first has x {first.x}, y {first.y}); "
            "give them in the tiles' CRS and units, with x as the easting"
        )
    if not counts and any(figures.confusion is not None for figures in read):
        failures.append(
            "no point of the reference has a class that is scored; give --classes the codes present"
        )
    scores = {"class_map": str(scored), "tiles": sum(bool(figures.confusion) for figures in read)}
    return {
        "format_version": document.FORMAT_VERSION,
        "program": PROGRAM,
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "delivery": name,
        "summary": summary,
        "class_names": document.class_names(list(summary["classes"])),
        "failures": failures,
        "notices": _notices(tiles, delivery.units),
        "checkpoints": document.checkpoint_section(residuals) if residuals else None,
        "reference": scores | scores_of(delivery.task, scored, counts).to_json() if counts else None,
        "places": document.place_entries(tiles, steps),
        "tiles": entries,
    }


def _notices(tiles: Sequence[ReportedTile], units: str | None) -> list[str]:
    read = [(tile, tile.figures.counts) for tile in tiles if tile.figures]
    named = {
        "There are no points in {}.": [tile for tile, counts in read if not counts],
        "There is no ground (class 2) in {}.": [
            tile for tile, counts in read if counts and GROUND not in counts
        ],
        "No units are declared in {}, so metres are assumed; --units says otherwise.": [
            tile for tile, counts in read if counts and not units and not tile.crs.readable
        ],
    }
    notices = [
        text.format(document.some([tile.name for tile in found])) for text, found in named.items() if found
    ]
    if len(systems := {tile.crs.name for tile, _ in read if tile.crs.name}) > 1:
        notices.append(f"The tiles are in {len(systems)} different coordinate reference systems.")
    return notices + document.coordinates_notice(tiles)
