"""Running a model over the labelled scenes of a shard set."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import IGNORED
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.trainer.data.scenes import has_asprs_codes, hidden_codes, scene_floor, without
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.class_mapping import match


@dataclass(frozen=True, eq=False)
class Labeller:
    """Gives the points of a shard set the classes of its manifest, from a model that may have others."""

    classifier: Classifier
    shards: Shards

    def blocks(
        self, index: int, sample: slice = slice(None), deleted: Collection[int] = ()
    ) -> Iterator[tuple[Scene, NDArray[np.int64]]]:
        """A scene's blocks with each point's class index, or ``IGNORED`` for one that the task does not list.

        Args:
            sample: Which of the blocks.
            deleted: The raw codes of points to delete first.
        """
        columns = [name for name in self.classifier.columns if name in self.shards.manifest.columns]
        hidden = [*deleted, *hidden_codes(self.shards)]

        def read(box: Box) -> Scene:
            return without(self.shards.read(index, box, columns), hidden)

        floor = scene_floor(self.shards, index, self.classifier.floor().cell, hidden)
        merging, outcomes = self._merging()
        for scene, probabilities in self.classifier.blocks(read, floor, sample=sample):
            yield scene, outcomes[(probabilities @ merging).argmax(1)]

    @property
    def unlisted(self) -> list[str]:
        """The model's classes that are none of the task's."""
        return [
            name
            for name, found in zip(self.classifier.classes.names, self._matches, strict=True)
            if not found
        ]

    @cached_property
    def _matches(self) -> list[list[int]]:
        model, task = self.classifier, self.shards.manifest.classes
        return match(model.classes, model.trusted, task, asprs=has_asprs_codes(self.shards))

    def _merging(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The matrix that sums the model's classes into outcomes, and each outcome's class index."""
        listed = len(self.shards.manifest.classes)
        targets = [found[0] if found else listed + i for i, found in enumerate(self._matches)]
        outcomes = np.unique(targets)
        return np.equal.outer(targets, outcomes).astype(np.float32), np.where(
            outcomes < listed, outcomes, IGNORED
        )
