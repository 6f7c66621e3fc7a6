"""Which of a cloud's points a picture shows, and how far apart they lie."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fractalgen.generator.io.outliers import outlier_mask
from fractalgen.generator.io.scene import Scene, concatenate

_NEIGHBOURS = 6
"""Spacing is the usual distance to this many of a point's neighbours."""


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


def without_outliers(scene: Scene) -> Scene:
    return scene.take(~outlier_mask(scene.xyz))


def spacing(xyz: NDArray[np.float64], widest: float) -> float:
    """The usual metres from a point to its neighbours, within what a view ``widest`` across can draw."""
    probes = xyz[:: len(xyz) // 500 + 1]
    tree = KDTree(xyz, leafsize=64, balanced_tree=False, compact_nodes=False)  # quick to build
    distances, _ = tree.query(probes, [_NEIGHBOURS + 1])
    return float(np.clip(np.median(distances), widest / 4000, widest / 40))
