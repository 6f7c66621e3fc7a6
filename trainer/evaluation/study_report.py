"""A study's results as Markdown, CSV and the label-efficiency plot."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fractalgen.generator.support.folder import Folder

OUTPUTS = ("table.md", "table.csv", "runs.csv", "labels.png")


@dataclass(frozen=True, kw_only=True)
class StudyRun:
    """One run. ``start_digest`` and ``digest`` are the SHA-256 of its first and its kept weights."""

    model: str
    start: str
    labels: str
    seed: int
    lr: float | None
    val_miou: float | None
    miou: float
    start_digest: str
    digest: str


@dataclass(frozen=True)
class StudyResult:
    """Every run of a study, and the Markdown table of their mean scores."""

    runs: tuple[StudyRun, ...]
    table: str

    def __str__(self) -> str:
        return self.table


Cells = dict[tuple[str, str], dict[str, tuple[float, float, int]]]
"""By model and initialisation, then by labels: the mean mIoU, its deviation over seeds, and the runs."""


def write_report(results: Sequence[StudyRun], out: Path) -> StudyResult:
    scores: dict[tuple[str, str], dict[str, list[float]]] = {}
    for result in results:
        scores.setdefault((result.model, result.start), {}).setdefault(result.labels, []).append(result.miou)
    cells: Cells = {
        row: {
            labels: (
                float(np.mean(values)),
                float(np.std(values, ddof=1)) if len(values) > 1 else 0.0,
                len(values),
            )
            for labels, values in columns.items()
        }
        for row, columns in scores.items()
    }
    means = [(*row, labels, *cell) for row, columns in cells.items() for labels, cell in columns.items()]
    table = _markdown(cells)
    contents = (
        table.encode(),
        _csv([("model", "start", "labels", "miou", "deviation", "runs"), *means]),
        _csv([tuple(field.name for field in fields(StudyRun)), *map(astuple, results)]),
        _plot(cells),
    )
    for name, content in zip(OUTPUTS, contents, strict=True):
        Folder(out).write(name, content)
    return StudyResult(tuple(results), table)


def _markdown(cells: Cells) -> str:
    def text(name: str) -> str:
        return re.sub(r"([\\`*_|<>\[\]&~$])", r"\\\1", " ".join(name.split()))

    labels = list(next(iter(cells.values())))
    rows = [["Model", "Start", *map(text, labels)], ["---", "---", *["---:"] * len(labels)]]
    for (model, start), columns in cells.items():
        shown = [
            f"{mean:.1f}" + (f" ± {spread:.1f}" if runs > 1 else "")
            for mean, spread, runs in columns.values()
        ]
        rows.append([model, text(start), *shown])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _csv(rows: Sequence[tuple]) -> bytes:
    """A name that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [
            f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
            for value in row
        ]
        for row in rows
    )
    return text.getvalue().encode()


def _plot(cells: Cells) -> bytes:
    models = list(dict.fromkeys(model for model, _ in cells))
    figure = Figure(figsize=(2 + 4.5 * len(models), 4), layout="constrained")
    for axes, model in zip(
        figure.subplots(1, len(models), sharey=True, squeeze=False)[0], models, strict=True
    ):
        rows = {start: columns for (name, start), columns in cells.items() if name == model}
        lines = []
        for columns in rows.values():
            means, spreads, _ = np.array(list(columns.values())).T
            lines.append(axes.errorbar(range(len(means)), means, spreads, marker="o", capsize=3))
            axes.set_xticks(range(len(means)), list(columns), parse_math=False)
        axes.set(title=model, xlabel="labels", ylabel="mIoU")
        axes.grid(alpha=0.3)
    for label in figure.legend(lines, list(rows), loc="outside right center").get_texts():
        label.set_parse_math(False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
