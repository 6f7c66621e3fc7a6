"""A model's view of the training labels, which shows how the survey uses its codes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import UNLABELLED
from fractalgen.generator.io.scene import Box, Scene
from fractalgen.trainer.data.crops import Crops
from fractalgen.trainer.data.scenes import hidden_codes, without
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.model import Model

_WINDOWS, _WINDOW_POINTS = 8, 200_000


class Sample(NamedTuple):
    """(n,) arrays: the survey's codes, and the model's codes, confidence and metres above its terrain."""

    codes: NDArray[np.uint16]
    predicted: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    heights: NDArray[np.float32]


def sample(classifier: Classifier, crops: Crops) -> Sample:
    """Classify the labelled parts of a few training scenes. The cost is bounded, whatever their size."""
    model, parts = Model(classifier), []
    for scene in _windows(crops):
        found = model.classify(scene)
        parts.append((scene.codes, found.codes, found.confidence, found.height_above_ground))
    return Sample(*map(np.concatenate, zip(*parts, strict=True)))


def _windows(crops: Crops) -> Iterator[Scene]:
    shards = crops.shards
    labelled = [index for index in crops.scenes if crops.chunk_weights(index).any()]
    for index in labelled[:: -(-len(labelled) // _WINDOWS)]:
        info, box = shards.info(index), None
        if info.points > _WINDOW_POINTS:
            centres = info.chunk_bounds[:, :, :2].mean(1)
            middle = centres[crops.chunk_weights(index).argmax()]
            reach = np.abs(info.chunk_bounds[:, :, :2] - middle).max((1, 2))
            box = Box(*middle, *middle).grown(np.quantile(reach, _WINDOW_POINTS / info.points))
        scene = without(shards.read(index, box), hidden_codes(shards))
        shown = scene.xyz[:, 0] <= crops.east_limits.get(index, np.inf)
        yield replace(scene, codes=np.where(shown, scene.codes, np.uint16(UNLABELLED)))
