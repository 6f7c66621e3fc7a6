"""Smooth patches of a minimum-height grid, and what lies beyond their edges.

A roof of any size, also one that the survey's edge cuts, is a patch whose edges all drop. The edges of a
courtyard rise, and those of a terrace do both.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

PATCH_FIELDS = 5

_STEPS = (0.3, 0.9)
"""Neighbours are in one strict patch, or one loose patch, if they differ by less than these cell widths."""
_GAP_SLOPE, _MOST_GAP_STEP = 0.1, 0.4
"""Across empty cells the step may be higher by this gradient, up to this many cell widths."""
_HIGHEST_STEP = 2.0
"""In cell widths. A higher step counts as this, so that one tower or tree does not outweigh a long edge."""
_WIDEST = 25
"""In cells. A wider patch counts as this, so that the value does not depend on the size of the survey."""


def patch_fields(low: NDArray[np.float32], cell: float) -> list[NDArray[np.float32]]:
    """``PATCH_FIELDS`` rasters in metres, from one of lowest heights that is infinite where it is empty.

    For the strict patches and then the loose ones, they are the mean drop and the mean rise along the edge.
    The last is a tenth of the width of the strict patches.
    """
    first, second, gaps = _neighbours(low < np.inf)
    rise = (low.take(second) - low.take(first)) / cell
    excess = np.abs(rise) - np.minimum(_GAP_SLOPE * gaps, _MOST_GAP_STEP)
    fields, sizes = [], []
    for step in _STEPS:
        joined = excess < step
        links = coo_array((joined[joined], (first[joined], second[joined])), shape=(low.size, low.size))
        count, patch = csgraph.connected_components(links, directed=False)
        edge = np.flatnonzero(patch[first] != patch[second])
        sides = patch[np.concatenate([first[edge], second[edge]])]
        rises = np.concatenate([rise[edge], -rise[edge]]).clip(-_HIGHEST_STEP, _HIGHEST_STEP) * cell
        length = np.bincount(sides, minlength=count) + 1
        fields += [(np.bincount(sides, (way * rises).clip(0), count) / length)[patch] for way in (-1, 1)]
        sizes.append(np.sqrt(np.bincount(patch)).clip(max=_WIDEST)[patch] * (cell / 10))
    return [field.reshape(low.shape).astype(np.float32) for field in (*fields, sizes[0])]


def _neighbours(occupied: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(3, n): the flat places of successive occupied cells in each row and column, and the gap between."""
    pairs = []
    for lines, strides in ((occupied, (occupied.shape[1], 1)), (occupied.T, (1, occupied.shape[1]))):
        line, along = np.nonzero(lines)
        places, same = line * strides[0] + along * strides[1], np.flatnonzero(line[1:] == line[:-1])
        pairs.append([places[same], places[same + 1], along[same + 1] - along[same] - 1])
    return np.hstack(pairs)
