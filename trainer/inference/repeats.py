"""Overlapping tiles and merged files repeat points. The network sees each once, since it counts points."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box, Scene

Read = Callable[[Box], Scene]
Blocks = Iterable[tuple[Scene, NDArray[np.float32]]]

_STEP = 1e-4  # metres; files with other offsets give the same point with other rounding
_SAMPLED = 61  # one x in so many; a prime, so that it takes an even share of any file's lattice
_FEW_REPEATS = 0.02
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def once_each(classify: Callable[[Read], Blocks], read: Read) -> Iterator[tuple[Scene, NDArray[np.float32]]]:
    """The blocks that ``classify`` gives for the distinct points, with each repeat put back."""

    def distinct(box: Box) -> Scene:
        scene = read(box)
        return scene.take(np.sort(np.unique(_keys(scene.xyz), return_index=True)[1]))

    for scene, probabilities in classify(distinct):
        x, y, _ = scene.xyz.T
        whole = read(Box(x.min(), y.min(), x.max(), y.max()).grown(_STEP))
        known, wanted = _keys(scene.xyz), _keys(whole.xyz)
        order = np.argsort(known)
        places = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
        found = known[places] == wanted
        yield whole.take(found), probabilities[places[found]]


def sample_places(xyz: NDArray[np.float64]) -> NDArray[np.uint64]:
    """The hashes of a few of the (n, 3) points' places, which include every repeat of those places."""
    return _keys(xyz[np.rint(xyz[:, 0] / _STEP).astype(np.int64) % _SAMPLED == 0])


def repeated_share(samples: list[NDArray[np.uint64]]) -> float:
    """The share of a tile's points that repeat another; 0 if there are too few to matter."""
    places = np.concatenate(samples)
    share = 1 - len(np.unique(places)) / len(places) if len(places) else 0.0
    return share if share >= _FEW_REPEATS else 0.0


def _keys(xyz: NDArray[np.float64]) -> NDArray[np.uint64]:
    """A hash of each point's place."""
    return np.rint(xyz / _STEP).astype(np.int64).view(np.uint64) @ _MIXERS
