"""Scores from one pooled confusion matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import IGNORED, ClassMap
from fractalgen.generator.support.errors import FractalgenError

_PART_POINTS = 2**22


def confusion(
    reference: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> NDArray[np.int64]:
    """(classes, classes + 1) counts by reference and prediction.

    An ``IGNORED`` reference is left out. An ``IGNORED`` prediction is an error, and has the last column.
    """
    counts = np.zeros(classes * (classes + 1), np.int64)
    for start in range(0, len(reference), _PART_POINTS):
        rows, columns = reference[start : start + _PART_POINTS], predicted[start : start + _PART_POINTS]
        pairs = (rows * (classes + 1) + columns % (classes + 1))[rows != IGNORED]
        counts += np.bincount(pairs, minlength=len(counts))
    return counts.reshape(classes, classes + 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """Scores in percent; NaN where a class has no points to score.

    Attributes:
        matrix: As ``confusion`` gives it.
        left_out: The names of the classes that stay out of the mean.
        terrain_rmse: Metres between the terrain models of the predicted and the reference ground.
        scenes: The scores of each scene by itself.
    """

    names: Sequence[str]
    matrix: NDArray[np.int64]
    left_out: Sequence[str] = ()
    terrain_rmse: float | None = None
    scenes: Mapping[str, "Scores"] = field(default_factory=dict)

    @property
    def iou(self) -> NDArray[np.float64]:
        return self._share(self.matrix.sum(1) + self.matrix.sum(0)[:-1] - self.matrix.diagonal())

    @property
    def precision(self) -> NDArray[np.float64]:
        return self._share(self.matrix.sum(0)[:-1])

    @property
    def recall(self) -> NDArray[np.float64]:
        return self._share(self.matrix.sum(1))

    @property
    def miou(self) -> float:
        """Over the classes that are in the reference or the prediction."""
        counted = ~np.isnan(self.iou) & ~np.isin(self.names, self.left_out)
        return float(self.iou[counted].mean()) if counted.any() else np.nan

    @property
    def accuracy(self) -> float:
        return float(100 * self.matrix.trace() / self.matrix.sum()) if self.matrix.any() else np.nan

    def to_json(self) -> dict[str, Any]:
        def known(value: float) -> float | None:
            return None if np.isnan(value) else float(value)

        by_class = {"iou": self.iou, "precision": self.precision, "recall": self.recall}
        return {
            "miou": known(self.miou),
            "accuracy": known(self.accuracy),
            "points": int(self.matrix.sum()),
            "classes": list(self.names),
            **{
                key: dict(zip(self.names, map(known, values), strict=True))
                for key, values in by_class.items()
            },
            "confusion": self.matrix[:, :-1].tolist(),
            "unlisted": self.matrix[:, -1].tolist(),
            **({} if self.terrain_rmse is None else {"terrain_rmse": known(self.terrain_rmse)}),
            **(
                {"scenes": {name: scene.to_json() for name, scene in self.scenes.items()}}
                if self.scenes
                else {}
            ),
        }

    def __str__(self) -> str:
        width = max(map(len, [*self.names, *self.scenes, "class"]))
        lines = []
        if len(self.scenes) > 1 or any(scene.terrain_rmse is not None for scene in self.scenes.values()):
            lines += [f"{name:<{width}}  {scene._headline()}" for name, scene in self.scenes.items()] + [""]
        lines.append(f"{'class':<{width}}  {'IoU':>9} {'precision':>9} {'recall':>9} {'points':>13}")
        for name, *shares, points in zip(
            self.names, self.iou, self.precision, self.recall, self.matrix.sum(1), strict=True
        ):
            cells = " ".join(f"{'-':>9}" if np.isnan(share) else f"{share:9.2f}" for share in shares)
            lines.append(f"{name:<{width}}  {cells} {points:13,}")
        if unlisted := self.matrix[:, -1].sum():
            lines.append(
                f"{unlisted:,} points were given a class that the map does not list, and count as errors"
            )
        return "\n".join([*lines, self._headline()])

    def _headline(self) -> str:
        ious = " / ".join(f"{iou:.2f}" for iou in self.iou)
        terrain = (
            "" if self.terrain_rmse is None else f"  IoUs {ious}  terrain RMSE {self.terrain_rmse:.3f} m"
        )
        return f"mIoU {self.miou:.2f}  accuracy {self.accuracy:.2f}{terrain}"

    def _share(self, totals: NDArray[np.int64]) -> NDArray[np.float64]:
        return 100 * self.matrix.diagonal() / np.where(totals > 0, totals, np.nan)


def pooled(scenes: Mapping[str, Scores], task: ClassMap, where: str) -> Scores:
    """The scores of the sum of some scenes' matrices. ``where`` names the points if none was scored."""
    if not any(scores.matrix.any() for scores in scenes.values()):
        raise FractalgenError(
            f"no point of {where} has a code of {str(task)!r}; give --classes the codes present"
        )
    matrix = np.sum([scores.matrix for scores in scenes.values()], axis=0)
    return Scores(
        names=task.names, matrix=matrix, left_out=next(iter(scenes.values())).left_out, scenes=scenes
    )
