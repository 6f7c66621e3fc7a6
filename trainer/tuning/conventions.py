"""A survey's conventions, read from a sample: what its code 1 holds, and where its height bands lie."""

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import (
    BUILDING,
    GROUND,
    HIGH_VEGETATION,
    IGNORED,
    LOW_VEGETATION,
    MEDIUM_VEGETATION,
    UNCLASSIFIED,
    VEGETATION,
)
from fractalgen.generator.support.console import warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.output_codes import VEGETATION_HEIGHTS
from fractalgen.trainer.tuning.label_sets import FEWEST_POINTS, LabelSets
from fractalgen.trainer.tuning.sample import Sample

NEVER = 1000.0
"""The height, in metres, at which a band starts that the survey does not use."""

_SURE = 0.9
_FEWEST_SURE = 200
_LEFT_IN_1 = 1 / 3
"""If more than this share of a class's plainest points have code 1, the survey does not label all of it."""
_HIGHEST_GROUND = 1.0


def read_code_1(sets: LabelSets, found: Sample) -> LabelSets:
    """Let code 1 allow the classes that the survey labels only in part, such as a thinned ground.

    If that is true of the ground and of another class, 1 marks both unlabelled points and real objects, which
    nothing can tell apart.
    """
    labels, shares = sets.labels.indices(found.codes), {}
    for index, entry in enumerate(sets.classes):
        if entry.name in sets.taught and entry.asprs in (GROUND, HIGH_VEGETATION, BUILDING):
            plain = (found.predicted == entry.asprs) & (found.confidence >= _SURE) & (labels != IGNORED)
            if entry.asprs == GROUND:  # what stands above the terrain may well be a low plant
                plain &= found.heights <= 0.02
            left = np.count_nonzero(plain & (found.codes == UNCLASSIFIED))
            if left >= max(_FEWEST_SURE, _LEFT_IN_1 * plain.sum()):
                shares[index] = f"{left / plain.sum():.0%} of the {entry.name}"
    if not shares:
        return sets
    told = f"{' and '.join(shares.values())} points that the initial model is sure of have code 1"
    if len(shares) > 1 and GROUND in (sets.classes.classes[index].asprs for index in shares):
        raise FractalgenError(
            f"the labels are partial: {told}; give unlabelled points code 0, or leave 1 out of --classes"
        )
    warn(f"{told}, so a 1 does not rule that out, and is not scored")
    return sets.widened(shares)


def require_asprs_ground(found: Sample) -> None:
    """Refuse codes that are evidently a numbering of their own."""
    sure = found.predicted[(found.codes == GROUND) & (found.confidence >= _SURE)]
    if len(sure) >= _FEWEST_SURE and (share := np.isin(sure, (HIGH_VEGETATION, BUILDING)).mean()) > 0.5:
        raise FractalgenError(
            f"{share:.0%} of the points with code 2 look like trees or buildings, so the codes are not "
            'those of ASPRS; name them, as in --classes "ground=1 vegetation=2 building=3"'
        )


def vegetation_heights(found: Sample) -> tuple[float, float] | None:
    """The metres at which codes 4 and 5 start; None without vegetation labels."""
    rows = np.isin(found.codes, VEGETATION) & np.isfinite(found.heights)
    if rows.sum() < FEWEST_POINTS:
        return None
    heights, codes = found.heights[rows], found.codes[rows]
    lowest, highest = np.quantile(heights, [0.01, 0.99]).tolist()

    def start(above: NDArray[np.bool_], usual: float) -> float:
        """With labels on one side only, the usual height stays unless they cross it."""
        if above.all():
            return 0.0 if lowest < VEGETATION_HEIGHTS[0] else min(usual, round(lowest, 2))
        return _threshold(heights, above) if above.any() else NEVER if highest > usual else usual

    medium, high = map(start, (codes >= MEDIUM_VEGETATION, codes >= HIGH_VEGETATION), VEGETATION_HEIGHTS)
    return min(medium, high), high


def ground_band(found: Sample) -> float | None:
    """The metres at which the survey's ground gives way to its vegetation; None if it has no such line."""
    rows = np.isin(found.codes, (GROUND, *VEGETATION)) & np.isin(found.predicted, (GROUND, LOW_VEGETATION))
    rows &= found.heights < _HIGHEST_GROUND
    plants = found.codes[rows] != GROUND
    if min(plants.sum(), (~plants).sum()) < FEWEST_POINTS:
        return None
    band = _threshold(found.heights[rows], plants)
    return band if 0 < band < _HIGHEST_GROUND else None


def _threshold(heights: NDArray[np.float32], above: NDArray[np.bool_]) -> float:
    """The height, to a centimetre, that leaves the fewest points on the wrong side of it."""
    order = heights.argsort(kind="stable")
    last_below = np.where(above[order], 1, -1).cumsum().argmin()
    return max(round(float(heights[order[last_below : last_below + 2]].mean()), 2), 0.0)
