"""A tile's classes against those of its reference file, on the rules of ``evaluate``."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import (
    GROUND,
    HIGH_VEGETATION,
    IGNORED,
    VEGETATION,
    ClassMap,
    PointClass,
)
from fractalgen.generator.io.labels import classes_present, reference_codes
from fractalgen.generator.io.scene import Scene
from fractalgen.trainer.evaluation.metrics import Scores, confusion
from fractalgen.trainer.evaluation.task import class_of_code


def standard_classes() -> ClassMap:
    """A class for each code that can be a label. Vegetation is one, since surveys split it differently."""
    vegetation = PointClass(name="vegetation", codes=VEGETATION[::-1], asprs=HIGH_VEGETATION)
    others = classes_present(set(range(256)) - set(VEGETATION), "airborne")
    return ClassMap(tuple(sorted([*others, vegetation], key=lambda entry: entry.asprs)))


class Comparison:
    """The confusion matrix of one file, which grows part by part."""

    def __init__(self, reference: Path, task: ClassMap) -> None:
        self.reference, self._task, self._table = reference, task, class_of_code(task)
        self._matrix = np.zeros((len(task), len(task) + 1), np.int64)

    def add(self, part: Scene, truth: Scene) -> dict[str, NDArray[np.bool_]]:
        """Count the same points of the two files, and mark each kind of error."""
        expected, found = self._task.indices(reference_codes(truth)), self._table.take(part.codes)
        self._matrix += confusion(expected, found, len(self._task))
        wrong = (expected != found) & (expected != IGNORED)
        missed, added = wrong & (truth.codes == GROUND), wrong & (part.codes == GROUND)
        return {"missed": missed, "added": added, "confused": wrong & ~missed & ~added}

    def counts(self) -> list[list[int]]:
        """The row, column and count of each entry that is not 0."""
        return np.column_stack([*self._matrix.nonzero(), self._matrix[self._matrix > 0]]).tolist()


def classes_in(task: ClassMap, counts: Iterable[Sequence[int]]) -> ClassMap:
    """The classes of a task that some reference point has."""
    rows = {row for row, _, _ in counts}
    return ClassMap(tuple(entry for row, entry in enumerate(task) if row in rows))


def scores_of(task: ClassMap, scored: ClassMap, counts: Iterable[Sequence[int]]) -> Scores:
    """Scores on ``scored``, some of the classes of the task that was counted. Any other is an error."""
    places: dict[PointClass | None, int] = {entry: place for place, entry in enumerate(scored)}
    matrix = np.zeros((len(scored), len(scored) + 1), np.int64)
    for row, column, count in counts:
        found = task.classes[column] if column < len(task) else None
        matrix[places[task.classes[row]], places.get(found, -1)] += count
    return Scores(names=scored.names, matrix=matrix)
