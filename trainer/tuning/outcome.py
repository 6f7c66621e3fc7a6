"""What tuning changed: each class before and after, on held-out labels and on generated scenes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from fractalgen.trainer.evaluation.metrics import Scores
from fractalgen.trainer.tuning.conventions import NEVER
from fractalgen.trainer.weights.format import Weights

Changes = Mapping[str, tuple[float, float]]
"""By class, the IoU before and after, in percent."""

_FEWEST_POINTS = 200  # of a class in the generated scenes, for its IoU to mean something
_NOTABLE_LOSS = 5.0


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The comparison of tuned weights with the initial ones.

    Attributes:
        held_out: The classes of the labels, and "mean"; empty if no labels are held out.
        generated: The classes that no label singles out.
        helped: If false, the weights are the initial ones.
    """

    held_out: Changes
    generated: Changes
    helped: bool

    @property
    def forgotten(self) -> list[str]:
        return [name for name, (before, after) in self.generated.items() if after < before - _NOTABLE_LOSS]

    def __str__(self) -> str:
        tables = {"IoU on held-out labels": self.held_out, "untaught, on generated scenes": self.generated}
        width, lines = max(map(len, [*tables, *self.held_out, *self.generated])), []
        for title, changes in tables.items():
            lines += [f"{title:<{width}}  before   after  change"] if changes else []
            lines += [f"  {n:<{width}}{a:6.1f}  {b:6.1f}  {b - a:+6.1f}" for n, (a, b) in changes.items()]
        return "\n".join(lines)


def held_out_changes(before: Scores, after: Scores) -> Changes:
    return {**_changes(before, after, before.names, 1), "mean": (labelled_miou(before), labelled_miou(after))}


def generated_changes(before: Scores, after: Scores, untaught: Collection[str]) -> Changes:
    return _changes(before, after, untaught, _FEWEST_POINTS)


def labelled_miou(scores: Scores) -> float:
    """The mean over the classes in the reference, so that a few stray predictions add no class to it."""
    present = scores.matrix.any(1)
    return float(scores.iou[present].mean()) if present.any() else 0.0


def describe_bands(weights: Weights) -> str:
    """Where the survey's ground ends and its vegetation codes start; empty if the labels did not say."""
    starts = dict(zip((4, 5), weights.vegetation_heights or (), strict=False))
    parts = [f"ground up to {weights.ground_band:g} m"] if weights.ground_band else []
    parts += [f"code {code} from {height:g} m" for code, height in starts.items() if height < NEVER]
    return ", ".join(parts)


def _changes(before: Scores, after: Scores, names: Collection[str], fewest: int) -> Changes:
    rows = np.flatnonzero(np.isin(before.names, list(names)) & (before.matrix.sum(1) >= fewest))
    return {before.names[row]: (float(before.iou[row]), float(after.iou[row])) for row in rows.tolist()}
