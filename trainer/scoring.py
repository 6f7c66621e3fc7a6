"""Running a model over the labelled scenes of a shard set."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import IGNORED, ClassMap
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.data.crops import scene_parts
from fractalgen.trainer.inference import Classifier
from fractalgen.trainer.matching import match


def has_asprs_codes(shards: Shards) -> bool:
    return shards.manifest.source.get("dataset") in ("las", "demo")


@dataclass(frozen=True, eq=False)
class Labeller:
    """Gives the points of ``shards`` the classes of ``task``, from a model that may have others."""

    classifier: Classifier
    shards: Shards
    task: ClassMap

    def blocks(
        self, index: int, every: int = 1, without: Collection[int] = ()
    ) -> Iterator[tuple[Scene, NDArray[np.int64]]]:
        """A scene's blocks with each point's class index, or ``IGNORED`` for one that the task does not list.

        Args:
            every: As for ``Classifier.blocks``.
            without: The raw codes of points to delete first.
        """
        columns = [name for name in self.classifier.columns if name in self.shards.manifest.columns]

        def kept(scene: Scene) -> Scene:
            return scene.take(~np.isin(scene.codes, list(without))) if without else scene

        def read(box: Box) -> Scene:
            return kept(self.shards.read(index, box, columns))

        floor = self.classifier.floor()
        for part in scene_parts(self.shards, index):
            floor.add(kept(part).xyz)
        merging, outcomes = self._merging()
        for scene, probabilities in self.classifier.blocks(read, floor, every=every):
            yield scene, outcomes[(probabilities @ merging).argmax(1)]

    def _merging(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The matrix that sums the model's classes into outcomes, and each outcome's class index."""
        model = self.classifier
        matches = match(model.classes, model.trusted, self.task, asprs=has_asprs_codes(self.shards))
        targets = [found[0] if found else len(self.task) + i for i, found in enumerate(matches)]
        outcomes = np.unique(targets)
        return np.equal.outer(targets, outcomes).astype(np.float32), np.where(
            outcomes < len(self.task), outcomes, IGNORED
        )
