"""Outliers: the points that lie apart from a survey, found from its counts in coarse voxels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import numba
import numpy as np
from numpy.typing import NDArray

SIDE = 16.0
"""The side of a voxel, in metres."""
BELOW, BESIDE, ABOVE = -1, 0, 1

_PLAN_BITS, _HEIGHT_BITS = 24, 15
_SHIFTS = (_HEIGHT_BITS, _HEIGHT_BITS + _PLAN_BITS, 0)  # of x, y and z in a key, which sorts by y, x, z
_BITS = (_PLAN_BITS, _PLAN_BITS, _HEIGHT_BITS)
_STEPS = np.array(list(product((-1, 0, 1), repeat=3))) @ 2 ** np.array(_SHIFTS)  # from a key to those around
_COARSEST_LEVEL = 12
_MOST_VOXELS = 500_000
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, kw_only=True)
class OutlierRules:
    """Of the clusters of touching voxels, the large ones are the body, and tiny or far ones are outliers.

    A high roof with no points on its walls is a cluster of its own, and is neither tiny nor far. A cluster
    that is far away is a plot of its own if its points spread in plan, as those of a lost position do not.
    """

    body_share: float = 0.05  # a cluster with this share of the points is large,
    body_points: int = 10_000  # as is one with this many
    covered: float = 0.8  # voxels are doubled until the body has this share,
    voxel_points: float = 4.0  # and this many points in each on average
    tiny_points: int = 5
    tiny_area: float = 2.0  # or as many points as this many square metres have
    far_above: float = 500.0  # metres above or below the nearest part of the body
    far_away: float = 10_000.0  # metres in plan
    plot_points: int = 100
    plot_side: float = 3.0  # metres


@dataclass(frozen=True, kw_only=True, eq=False)
class Outliers:
    """Sorted keys of voxels that are doubled ``level`` times, and on which side of the body each lies."""

    keys: NDArray[np.int64]
    sides: NDArray[np.int64]
    level: int
    density: float
    """The density of the body, in points per square metre."""

    def locate(self, points: NDArray[np.float64]) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Which of (n, 3 or more) rows that start with x, y and z are outliers, and the side of each one."""
        found, places = self.places(points)
        return found, self.sides[places]

    def places(self, points: NDArray[np.float64]) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Like ``locate``, with the index in ``keys`` of each outlier in place of its side."""
        if not len(self.keys):
            return np.zeros(len(points), np.bool_), self.keys
        voxels, keys, _ = bin_points(points)
        keys = _coarsened(keys, self.level)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        found = (self.keys[places] == keys)[voxels] & ~np.isnan(points[:, 0])
        return found, places[voxels[found]]


class VoxelCounts:
    """The number of points in each voxel."""

    def __init__(self) -> None:
        self._keys, self._counts, self._level = np.empty(0, np.int64), np.empty(0, np.int64), 0

    def add(self, keys: NDArray[np.int64], counts: NDArray[np.int64]) -> None:
        self._keys, self._counts = np.append(self._keys, keys), np.append(self._counts, counts)
        self._merge(self._level)
        while len(self._keys) > _MOST_VOXELS:
            self._merge(self._level + 1)

    def outliers(self, parts: Iterable[NDArray[np.float64]]) -> Outliers:
        """At least one point must have been added.

        Args:
            parts: The same points, as rows that start with x, y and z. Read only if some lie far away.
        """
        rules, total = OutlierRules(), self._counts.sum()
        while True:
            cluster = _clusters(self._keys, self._level)
            points = np.bincount(cluster, self._counts)[cluster]
            body = points >= min(rules.body_share * total, rules.body_points)
            if self._counts[body].sum() >= max(rules.covered * total, rules.voxel_points * body.sum()):
                break
            if self._level == _COARSEST_LEVEL:
                body[:] = True
                break
            self._merge(self._level + 1)
        side = SIDE * 2**self._level
        density = self._counts[body].sum() / (len(np.unique(self._keys[body] >> _HEIGHT_BITS)) * side**2)
        away, above = _gaps(self._keys[~body], self._keys[body])
        remote = away > max(rules.far_away, 2 * side)
        tiny = points[~body] <= max(rules.tiny_points, rules.tiny_area * density)
        outlier = tiny | remote | (np.abs(above) > np.maximum(rules.far_above, away))
        sides = np.where(remote, np.where(above > 0, ABOVE, BELOW), np.sign(above) * (np.abs(above) > away))
        keys = self._keys[~body][outlier]
        found = Outliers(keys=keys, sides=sides[outlier].astype(np.int64), level=self._level, density=density)
        possible = (remote & ~tiny & (points[~body] >= rules.plot_points))[outlier]
        if not possible.any():
            return found
        plots = possible & (_widths(found, cluster[~body][outlier], parts) >= rules.plot_side)
        return replace(found, keys=keys[~plots], sides=found.sides[~plots])

    def _merge(self, level: int) -> None:
        self._keys, places = np.unique(_coarsened(self._keys, level), return_inverse=True)
        self._counts, self._level = np.bincount(places, self._counts).astype(np.int64), level


def outlier_mask(xyz: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of (n, 3) points in metres are outliers."""
    if not len(xyz):
        return np.zeros(0, np.bool_)
    xyz, counts = np.ascontiguousarray(xyz, np.float64), VoxelCounts()
    counts.add(*bin_points(xyz)[1:])
    return counts.outliers([xyz]).locate(xyz)[0]


def _widths(outliers: Outliers, clusters: NDArray[np.int32], parts: Iterable[NDArray[np.float64]]) -> NDArray:
    """For each of the outliers' voxels, the shorter side in metres of its cluster's points."""
    low, high = np.full((2, clusters.max() + 1, 2), np.nan)
    for points in parts:
        found, places = outliers.places(points)
        np.fmin.at(low, clusters[places], points[found, :2])
        np.fmax.at(high, clusters[places], points[found, :2])
    return (high - low).min(axis=1)[clusters]


def _coarsened(keys: NDArray[np.int64], level: int) -> NDArray[np.int64]:
    return keys & ~sum((2**level - 1) << shift for shift in _SHIFTS)


def bin_points(points: NDArray[np.float64]) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
    """Each row's voxel as an index into the other two: the voxels' keys, in no order, and their counts.

    It uses a hash table, because ``np.unique`` takes five times as long, and every point passes through here.

    Args:
        points: (n, 3 or more) rows that start with x, y and z.
    """
    voxels, keys = np.empty(len(points), np.int32), np.empty(len(points), np.int64)
    counts, bits = np.zeros(len(points), np.int64), len(points).bit_length() + 1
    found = _bin(points, np.zeros(2**bits, np.int32), 64 - bits, voxels, keys, counts)
    return voxels, keys[:found], counts[:found]


@numba.njit(cache=True, nogil=True)
def _bin(points: NDArray, table: NDArray, shift: int, voxels: NDArray, keys: NDArray, counts: NDArray) -> int:
    found, voxel, last = 0, 0, -1
    for i in range(len(points)):
        key = 0
        for axis in range(3):
            half = 1 << (_BITS[axis] - 1)
            place = points[i, axis] * (1 / SIDE) + half
            key |= int(min(place, 2.0 * half - 1) if place > 0 else 0.0) << _SHIFTS[axis]
        if key != last:
            slot = np.int64((np.uint64(key) * _GOLDEN_RATIO) >> np.uint64(shift))
            while table[slot] and keys[table[slot] - 1] != key:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                keys[found] = key
                found += 1
                table[slot] = found
            voxel, last = table[slot] - 1, key
        voxels[i] = voxel
        counts[voxel] += 1
    return found


def _clusters(keys: NDArray[np.int64], level: int) -> NDArray[np.int32]:
    """A number for each of the sorted keys, the same for those whose voxels touch."""
    roots = np.arange(len(keys), dtype=np.int32)
    _join_touching(keys, _STEPS[_STEPS > 0] << level, roots)
    return roots


@numba.njit(cache=True, nogil=True)
def _join_touching(keys: NDArray, steps: NDArray, roots: NDArray) -> None:
    """Union-find. SciPy's ``connected_components`` takes longer to set up than a small tile takes to read."""
    for step in steps:
        other = 0
        for own in range(len(keys)):
            while other < len(keys) and keys[other] < keys[own] + step:
                other += 1
            if other < len(keys) and keys[other] == keys[own] + step:
                a, b = own, other
                while roots[a] != a or roots[b] != b:
                    roots[a], roots[b] = roots[roots[a]], roots[roots[b]]
                    a, b = roots[a], roots[b]
                roots[max(a, b)] = min(a, b)
    for own in range(len(keys)):
        roots[own] = roots[roots[own]]


def _gaps(keys: NDArray[np.int64], body: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
    """Metres from each voxel to the body's nearest column: in plan, and above its top or below its bottom."""
    if not len(keys):
        return np.empty(0), np.empty(0)
    from scipy.spatial import KDTree

    _, firsts, counts = np.unique(body >> _HEIGHT_BITS, return_index=True, return_counts=True)
    bottoms, tops, corners = _corners(body[firsts]), _corners(body[firsts + counts - 1]), _corners(keys)
    away, nearest = KDTree(bottoms[:, :2]).query(corners[:, :2])
    return away, corners[:, 2] - corners[:, 2].clip(bottoms[nearest, 2], tops[nearest, 2])


def _corners(keys: NDArray[np.int64]) -> NDArray[np.float64]:
    return SIDE * np.stack([keys >> at & (2**bits - 1) for at, bits in zip(_SHIFTS, _BITS, strict=True)], 1)
