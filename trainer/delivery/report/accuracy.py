"""Vertical accuracy at check points, as the ASPRS Positional Accuracy Standards define it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import GROUND, UNCLASSIFIED, VEGETATION
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.io.units import Units
from fractalgen.trainer.delivery.report.checkpoints import Checkpoint, Cover

REACH = 20.0
"""Metres from a check point within which the ground is triangulated."""

SAMPLE = np.dtype([("at", "f8", 2), ("xyz", "f8", 3), ("code", "u2"), ("vertex", "?")])
"""A point near the check point ``at``, in metres east and north of it. It is a ``vertex`` of the ground, or
else one of the points that tell what covers the place."""

_SECTORS, _IN_A_SECTOR = 16, 8  # the nearest ground points in each direction hold the triangle
_COVER_RADIUS, _COVER_POINTS = 2.0, 200
_COVER_HEIGHT, _COVER_SHARE = 0.5, 0.25
_NORMAL_95 = 1.96
_SIEVE = 2**16


@dataclass(frozen=True, kw_only=True)
class Residual:
    """A check point against the ground. ``error`` is the ground's height minus the point's, in metres."""

    checkpoint: Checkpoint
    tile: str | None = None
    error: float | None = None
    cover: Cover | None = None


def samples_near(checkpoints: NDArray[np.float64], part: Scene, units: Units) -> NDArray[np.void]:
    """The points of a part that lie near (k, 2) check points, which are in the file's own units."""
    from scipy.spatial import KDTree

    places, near, found = checkpoints * units.horizontal, np.arange(len(part)), [np.empty(0, SAMPLE)]
    if not len(places):
        return found[0]
    for axis in (0, 1):  # a quick sieve, which lets through the points in line with a check point
        lines = np.zeros(_SIEVE, np.bool_)
        lines[(np.floor(places[:, axis, None] / REACH).astype(np.int64) + np.array([-1, 0, 1])) % _SIEVE] = (
            True
        )
        near = near[lines[np.floor(part.xyz[near, axis] / REACH).astype(np.int64) % _SIEVE]]
    tree = KDTree(part.xyz[near, :2], balanced_tree=False, compact_nodes=False)
    for which in np.flatnonzero(tree.query(places, distance_upper_bound=REACH)[0] < REACH):
        rows = near[tree.query_ball_point(places[which], REACH)]
        xyz, codes = part.xyz[rows] - (*places[which], 0), part.codes[rows]
        distances = np.hypot(xyz[:, 0], xyz[:, 1])
        ground = np.flatnonzero(codes == GROUND)
        sectors = np.floor(np.arctan2(xyz[ground, 1], xyz[ground, 0]) / (2 * np.pi) * _SECTORS)
        order = np.lexsort((distances[ground], sectors))
        ranks = np.arange(len(order)) - np.searchsorted(sectors[order], sectors[order])
        vertices, cover = ground[order[ranks < _IN_A_SECTOR]], np.flatnonzero(distances <= _COVER_RADIUS)
        chosen = np.append(vertices, cover[:: len(cover) // _COVER_POINTS + 1])
        samples = np.empty(len(chosen), SAMPLE)
        samples["at"], samples["xyz"], samples["code"] = checkpoints[which], xyz[chosen], codes[chosen]
        samples["vertex"] = np.arange(len(chosen)) < len(vertices)
        found.append(samples)
    return np.concatenate(found)


def residual(checkpoint: Checkpoint, tile: str, samples: NDArray[np.void], units: Units) -> Residual:
    """Interpolate in the Delaunay triangle of class 2 that holds the check point, if there is one."""
    from scipy.interpolate import LinearNDInterpolator
    from scipy.spatial import QhullError

    ground, around = samples["xyz"][samples["vertex"]], samples[~samples["vertex"]]
    try:
        height = float(LinearNDInterpolator(ground[:, :2], ground[:, 2])(0, 0)) if len(ground) else np.nan
    except QhullError:  # too few points, or all in a line
        height = np.nan
    if np.isnan(height):
        return Residual(checkpoint=checkpoint, tile=tile, cover=checkpoint.cover)
    plants = np.isin(around["code"], (UNCLASSIFIED, *VEGETATION)) & (
        around["xyz"][:, 2] > height + _COVER_HEIGHT
    )
    seen: Cover = "vegetated" if plants.sum() > _COVER_SHARE * len(around) else "open"
    error = height - checkpoint.z * float(units.factors[2])
    return Residual(checkpoint=checkpoint, tile=tile, error=error, cover=checkpoint.cover or seen)


def statistics(residuals: Sequence[Residual], cover: Cover) -> dict[str, Any] | None:
    """Figures in metres over the measured check points under one cover. None is ever dropped as a blunder."""
    errors = np.array([one.error for one in residuals if one.cover == cover and one.error is not None])
    if not len(errors):
        return None
    rmse = np.sqrt(np.mean(errors**2))
    figures = {
        "rmse_z": rmse,
        **({"accuracy_95": _NORMAL_95 * rmse} if cover == "open" else {}),
        "percentile_95": np.percentile(np.abs(errors), 95),
        "mean": errors.mean(),
        "median": np.median(errors),
        "standard_deviation": errors.std(ddof=1) if len(errors) > 1 else None,
        "minimum": errors.min(),
        "maximum": errors.max(),
    }
    return {"count": len(errors)} | {k: None if v is None else round(float(v), 4) for k, v in figures.items()}
