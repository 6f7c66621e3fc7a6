"""Which of a cloud's points a picture shows, and how far apart they lie."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fractalgen.generator.io.scene import Scene, concatenate

_NEIGHBOURS = 6
"""A point is alone without this many near it, and spacing is the usual distance to them."""

_CORE = 0.02
"""The share of points at each end of an axis that may be strays."""

_TALLEST = 40.0
"""Metres of empty air above or below which points are strays; a wire hangs lower."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A random share of a cloud's points, and the (65536,) count of each code among all of them."""

    scene: Scene
    counts: NDArray[np.int64]

    @property
    def codes(self) -> list[int]:
        return np.flatnonzero(self.counts).tolist()


def thin(parts: Iterable[Scene], most: int) -> Sample:
    """At most ``most`` points, each as likely as any other, in memory that does not grow with the input."""
    rng, counts = np.random.default_rng(0), np.zeros(2**16, np.int64)
    kept = [Scene(xyz=np.empty((0, 3)), codes=np.empty(0, np.uint16))]
    share, held = 1.0, 0
    for part in parts:
        counts += np.bincount(part.codes, minlength=len(counts))
        kept.append(Scene(xyz=part.xyz, codes=part.codes).take(rng.random(len(part)) < share))
        held += len(kept[-1])
        while held > most:
            cut = 0.8 * most / held
            kept = [concatenate([piece.take(rng.random(len(piece)) < cut) for piece in kept])]
            share, held = share * cut, len(kept[0])
    return Sample(concatenate(kept), counts)


def without_strays(scene: Scene) -> Scene:
    """The points that belong in the view: all but those beyond a wide gap, very far out, or out and alone."""
    ordered = np.sort(scene.xyz.T, axis=1)
    first = int(_CORE * len(scene))
    last = len(scene) - 1 - first
    spans = ordered[:, last] - ordered[:, first]
    if not (widest := spans.max()):
        return scene
    inside = np.ones(len(scene), np.bool_)
    gaps = (widest / 2, widest / 2, max(spans[2], min(widest, _TALLEST)))
    for values, along, gap in zip(scene.xyz.T, ordered, gaps, strict=True):
        breaks = np.flatnonzero(np.diff(along) > gap)
        low = max(along[breaks[breaks < first].max(initial=-1) + 1], along[first] - 2 * gap)
        high = min(along[breaks[breaks >= last].min(initial=len(along) - 1)], along[last] + 2 * gap)
        inside &= (values >= low) & (values <= high)
    reach = widest / 10
    outside = np.maximum(ordered[:, first] - scene.xyz, scene.xyz - ordered[:, last]).max(axis=1)
    doubtful = np.flatnonzero(inside & (outside > reach))
    distances, _ = _tree(scene.xyz[outside > 0]).query(
        scene.xyz[doubtful], [_NEIGHBOURS], distance_upper_bound=reach
    )
    inside[doubtful] = np.isfinite(distances[:, 0])
    return scene.take(inside)


def spacing(xyz: NDArray[np.float64], widest: float) -> float:
    """The usual metres from a point to its neighbours, within what a view ``widest`` across can draw."""
    probes = xyz[:: len(xyz) // 500 + 1]
    distances, _ = _tree(xyz).query(probes, [_NEIGHBOURS + 1])
    return float(np.clip(np.median(distances), widest / 4000, widest / 40))


def _tree(xyz: NDArray[np.float64]) -> KDTree:
    """A tree that is quick to build, since it answers few questions."""
    return KDTree(xyz, leafsize=64, balanced_tree=False, compact_nodes=False)
