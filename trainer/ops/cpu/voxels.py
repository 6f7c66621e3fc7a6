"""The links between voxels, and the numbers that describe the shape around each voxel and each point.

Lengths are in cells of the finest grid. Voxels are sorted by cloud, x, y and z, so a column is a run of them.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from fractalgen.trainer.ops.cpu import lanes
from fractalgen.trainer.ops.cpu.arrays import CHUNK, inlined, serial, threaded
from fractalgen.trainer.ops.cpu.lane_maths import greatest, reciprocal, total
from fractalgen.trainer.ops.cpu.lanes import WIDTH
from fractalgen.trainer.ops.layout import MISSING

AROUND, OWN = 9, 4
"""The columns of a 3 x 3 patch, and the place of the middle one."""
BELOW, ABOVE, LINKS = AROUND, AROUND + 1, AROUND + 2
STEPS = 6
"""A link goes far down, down, level, up or far up, or it is missing and returns to its own voxel."""
VOXEL_SHAPE, POINT_SHAPE = 3 * WIDTH, WIDTH
"""How many numbers describe a voxel, and a point."""

_LEVEL_STEP, _FAR_STEP = 0.35, 1.5  # in voxels
_SOFTENING = 0.02
"""Numbers are compressed by a fourth root, which is linear up to about this value."""
_ENVELOPE, _ENVELOPE_FITS = 0.15, 3
"""A point this many voxels above the lower plane has a quarter of the weight in its next fit."""
_KEY_BITS = 24

# A row of `sums` is the count, x, y, z, xx, xy, xz, yy, yz and zz.
# A row of `extremes` is the lowest point's x, y and z, and the highest z.
# The fields of `fits`, by column. A plane is its height at the column's lowest point, and two gradients.
_ERODED, _HIGHEST_LOW, _HIGHEST, _RING, _RING_ERROR, _LOWER, _FIT_FIELDS = 0, 1, 2, 3, 6, 7, 10
# The fields of `surfaces`, by voxel. A plane is its height at the voxel's centroid, and two gradients.
_CENTROID, _NORMAL, _OFFSET, _RING_PLANE, _LOWER_PLANE, _LOW, _OPENED, SURFACE_FIELDS = (
    0,
    3,
    6,
    7,
    10,
    13,
    14,
    15,
)


@serial
def sum_points(xyz: NDArray, parents: NDArray, voxels: int) -> tuple[NDArray, NDArray]:
    """Each voxel's ``sums`` and ``extremes``."""
    sums, extremes = np.zeros((voxels, 10)), _no_extremes(voxels)
    for i in range(len(xyz)):
        v, x, y, z = parents[i], np.float64(xyz[i, 0]), np.float64(xyz[i, 1]), np.float64(xyz[i, 2])
        terms = (1.0, x, y, z, x * x, x * y, x * z, y * y, y * z, z * z)
        for field in range(10):
            sums[v, field] += terms[field]
        _extend(extremes, v, xyz[i, 0], xyz[i, 1], xyz[i, 2], xyz[i, 2])
    return sums, extremes


@serial
def sum_voxels(sums: NDArray, extremes: NDArray, parents: NDArray, voxels: int) -> tuple[NDArray, NDArray]:
    """The ``sums`` and ``extremes`` of the next coarser grid."""
    coarse_sums, coarse_extremes = np.zeros((voxels, 10)), _no_extremes(voxels)
    for i in range(len(sums)):
        for field in range(10):
            coarse_sums[parents[i], field] += sums[i, field]
        _extend(coarse_extremes, parents[i], extremes[i, 0], extremes[i, 1], extremes[i, 2], extremes[i, 3])
    return coarse_sums, coarse_extremes


@serial
def _no_extremes(voxels: int) -> NDArray:
    extremes = np.full((voxels, 4), np.inf, np.float32)
    extremes[:, 3] = -np.inf
    return extremes


@inlined
def _extend(extremes: NDArray, v: int, x: float, y: float, low: float, high: float) -> None:
    """Equal heights are decided by x and y, so that the order of the points has no effect."""
    if low < extremes[v, 2] or (low == extremes[v, 2] and (x, y) < (extremes[v, 0], extremes[v, 1])):
        extremes[v, 0], extremes[v, 1], extremes[v, 2] = x, y, low
    extremes[v, 3] = max(extremes[v, 3], high)


@serial
def columns(extremes: NDArray, offsets: NDArray, size: float) -> tuple[NDArray, NDArray, NDArray]:
    """Each column's first voxel, with one more for the end; its cloud; and the (c, 9) columns around it."""
    keys, starts = np.empty(len(extremes) + 1, np.int64), np.empty(len(extremes) + 1, np.int32)
    count, half = 0, 1 << (_KEY_BITS - 1)
    for cloud in range(len(offsets) - 1):
        for v in range(offsets[cloud], offsets[cloud + 1]):
            x, y = np.int64(np.floor(extremes[v, 0] / size)), np.int64(np.floor(extremes[v, 1] / size))
            key = (((cloud << _KEY_BITS) + x + half) << _KEY_BITS) + y + half
            if count == 0 or key != keys[count - 1]:
                keys[count], starts[count] = key, v
                count += 1
    keys[count], starts[count] = np.iinfo(np.int64).max, len(extremes)
    around = np.full((count, AROUND), MISSING, np.int32)
    for row in range(3):
        other = 0
        for column in range(count):
            first = keys[column] + ((row - 1) << _KEY_BITS) - 1
            while keys[other] < first:
                other += 1
            found = other
            while keys[found] <= first + 2:
                around[column, 3 * row + keys[found] - first] = found
                found += 1
    return starts[: count + 1], keys[:count] >> (2 * _KEY_BITS), around


@threaded
def fit_lowest(extremes: NDArray, starts: NDArray, around: NDArray, size: float) -> NDArray:
    """What the lowest points around each column say about the ground there.

    The ring's plane leaves the column itself out, so it shows a spike or a pit. The lower plane is drawn to
    the lowest of the nine, so it passes under vegetation and follows a slope.
    """
    fits = np.empty((len(around), _FIT_FIELDS), np.float32)
    for chunk in prange(-(-len(around) // CHUNK)):
        patch = np.zeros((4, WIDTH), np.float32)  # x, y and z from the middle column's lowest, and presence
        for column in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(around))):
            own = starts[column]
            low = extremes[own, 2]
            eroded, highest_low, highest = low, low, low
            for k in range(AROUND):
                other = around[column, k] if around[column, k] != MISSING else column
                for axis in range(3):
                    patch[axis, k] = extremes[starts[other], axis] - extremes[own, axis]
                patch[3, k] = other != column
                z = extremes[starts[other], 2]
                eroded, highest_low = min(eroded, z), max(highest_low, z)
                highest = max(highest, extremes[starts[other + 1] - 1, 3])
            fits[column, _ERODED], fits[column, _HIGHEST_LOW] = eroded, highest_low
            fits[column, _HIGHEST] = highest
            x, y, z = lanes.load(patch, 0), lanes.load(patch, WIDTH), lanes.load(patch, 2 * WIDTH)
            ring = lanes.load(patch, 3 * WIDTH)
            height, east, north = _plane(x, y, z, ring, size)
            above = z - x * east - y * north - height
            _put(fits, column, _RING, low + height, east, north)
            fits[column, _RING_ERROR] = np.sqrt(total(above * above * ring) / (total(ring) + 1e-6))
            patch[3, OWN] = 1
            for _ in range(_ENVELOPE_FITS):
                excess = lanes.maximum(above, 0.0) * (1 / (_ENVELOPE * size))
                weight = reciprocal(excess * excess + 1.0)
                weight = weight * weight * lanes.load(patch, 3 * WIDTH)
                height, east, north = _plane(x, y, z, weight * (1 / greatest(weight)), size)
                above = z - x * east - y * north - height
            _put(fits, column, _LOWER, low + height, east, north)
    return fits


@inlined
def _plane(x: Any, y: Any, z: Any, weight: Any, size: float) -> tuple[float, float, float]:
    """The height at (0, 0) and the gradients of a weighted fit, which is level where nothing tilts it."""
    share = np.float32(1) / (total(weight) + np.float32(1e-6))
    mean_x, mean_y, mean_z = total(x * weight) * share, total(y * weight) * share, total(z * weight) * share
    dx, dy, dz = x - mean_x, y - mean_y, z - mean_z
    wx, wy, ridge = dx * weight, dy * weight, np.float32(0.02 * size * size)
    xx, xy, yy, xz, yz = (
        total(wx * dx) + ridge,
        total(wx * dy),
        total(wy * dy) + ridge,
        total(wx * dz),
        total(wy * dz),
    )
    inverse = np.float32(1) / (xx * yy - xy * xy)
    east, north = (xz * yy - yz * xy) * inverse, (yz * xx - xz * xy) * inverse
    return mean_z - east * mean_x - north * mean_y, east, north


@inlined
def _put(table: NDArray, row: int, field: int, a: float, b: float, c: float) -> None:
    table[row, field], table[row, field + 1], table[row, field + 2] = a, b, c


@inlined
def _over(surfaces: NDArray, v: int, plane: int, x: float, y: float, z: float) -> float:
    """A point's height above one of a voxel's planes."""
    dx, dy = x - surfaces[v, _CENTROID], y - surfaces[v, _CENTROID + 1]
    return z - surfaces[v, plane] - dx * surfaces[v, plane + 1] - dy * surfaces[v, plane + 2]


@inlined
def _off(surfaces: NDArray, v: int, x: float, y: float, z: float) -> float:
    """A point's distance from the plane through the points around a voxel; positive above it."""
    along = (x - surfaces[v, _CENTROID]) * surfaces[v, _NORMAL]
    along += (y - surfaces[v, _CENTROID + 1]) * surfaces[v, _NORMAL + 1]
    return along + (z - surfaces[v, _CENTROID + 2]) * surfaces[v, _NORMAL + 2] + surfaces[v, _OFFSET]


@inlined
def _compress(numbers: NDArray, count: int, out: NDArray, at: int) -> None:
    for first in range(0, count, WIDTH):
        value = lanes.load(numbers, first)
        root = lanes.sqrt(lanes.sqrt(lanes.maximum(value, value * -1.0) + _SOFTENING)) - _SOFTENING**0.25
        lanes.store(out, at + first, root * lanes.where_positive(value, 2.0, -2.0))


@threaded
def link(sums: NDArray, starts: NDArray, around: NDArray, size: float) -> tuple[NDArray, NDArray]:
    """(m, LINKS) voxels, and the kind of step that each link takes.

    A voxel links to the voxel nearest in height in each of the nine columns, and to the next one below and
    above it. So the links follow a surface, and still cross from a roof's edge or a wire to the ground.
    """
    index, steps = np.empty((len(sums), LINKS), np.int32), np.empty((len(sums), LINKS), np.uint8)
    z, halfway = np.empty(len(sums), np.float32), np.empty(len(sums) + WIDTH, np.float32)
    for v in prange(len(sums)):
        z[v] = sums[v, 3] / (sums[v, 0] * size)
    for v in prange(len(sums) - 1):
        halfway[v] = (z[v] + z[v + 1]) * 0.5
    for column in prange(len(around)):
        halfway[starts[column + 1] - 1] = np.inf
    for column in prange(len(around)):
        first, stop = starts[column], starts[column + 1]
        for v in range(first, stop):
            for k in range(AROUND):
                other = around[column, k]
                near = _nearest(halfway, np.int64(starts[max(other, 0)]), z[v])
                _link(index, steps, z, v, k, near if other != MISSING else v)
            _link(index, steps, z, v, BELOW, max(v - 1, first))
            _link(index, steps, z, v, ABOVE, min(v + 1, stop - 1))
    return index, steps


@inlined
def _nearest(halfway: NDArray, first: int, z: float) -> int:
    """The first voxel of a column whose midpoint to the next lies above ``z``, sixteen voxels at a time."""
    while True:
        passed = lanes.first(~lanes.below(lanes.load(halfway, first), z))
        first += passed
        if passed < WIDTH:
            return first


@inlined
def _link(index: NDArray, steps: NDArray, z: NDArray, v: int, k: int, other: int) -> None:
    rise = z[np.uint64(other)] - z[np.uint64(v)]
    step = (rise > -_FAR_STEP) + (rise > -_LEVEL_STEP) + (rise > _LEVEL_STEP) + (rise > _FAR_STEP)
    index[np.uint64(v), k], steps[np.uint64(v), k] = other, STEPS * k + max(step, (other == v) * (STEPS - 1))


@threaded
def describe_voxels(
    sums: NDArray,
    extremes: NDArray,
    starts: NDArray,
    clouds: NDArray,
    around: NDArray,
    fits: NDArray,
    index: NDArray,
    size: float,
    scales: NDArray,
    parents: NDArray,
    coarse: NDArray,
    out: NDArray,
) -> NDArray:
    """Fill ``out`` with (m, VOXEL_SHAPE) numbers, and return the voxels' ``surfaces``.

    Args:
        scales: By cloud, its cell over the model's finest, and its points for each square cell.
        parents, coarse: Each voxel's row in the next coarser grid's ``surfaces``; both empty at the coarsest.
    """
    surfaces = np.empty((len(sums), SURFACE_FIELDS), np.float32)
    for v in prange(len(sums)):
        share = 1 / sums[v, 0]
        _put(surfaces, v, _CENTROID, sums[v, 1] * share, sums[v, 2] * share, sums[v, 3] * share)
    for chunk in prange(-(-len(around) // CHUNK)):
        numbers = np.zeros(VOXEL_SHAPE, np.float32)
        for column in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(around))):
            first, stop = starts[column], starts[column + 1]
            opened, present, points, lower_points = fits[column, _ERODED], 0, 0.0, 0.0
            for k in range(AROUND):
                if around[column, k] != MISSING:
                    opened, present = max(opened, fits[around[column, k], _ERODED]), present + 1
            for v in range(first, stop):
                points += sums[v, 0]
            per_point = 1 / (scales[clouds[column], 1] * size * size)
            for v in range(first, stop):
                cx, cy, cz = surfaces[v, 0], surfaces[v, 1], surfaces[v, 2]
                for field, plane in ((_RING_PLANE, _RING), (_LOWER_PLANE, _LOWER)):
                    east, north = fits[column, plane + 1], fits[column, plane + 2]
                    rise = (cx - extremes[first, 0]) * east + (cy - extremes[first, 1]) * north
                    _put(surfaces, v, field, fits[column, plane] + rise, east, north)
                surfaces[v, _LOW], surfaces[v, _OPENED] = extremes[first, 2], opened

                x, y, low, high = extremes[v, 0], extremes[v, 1], extremes[v, 2], extremes[v, 3]
                numbers[0] = low - extremes[first, 2]
                numbers[1] = extremes[stop - 1, 3] - high
                numbers[2] = low - fits[column, _ERODED]
                numbers[3] = low - opened
                numbers[4] = _over(surfaces, v, _RING_PLANE, x, y, low)
                numbers[5] = _over(surfaces, v, _LOWER_PLANE, x, y, low)
                numbers[6] = cz - surfaces[v, _LOWER_PLANE]
                numbers[7] = 4 * fits[column, _RING_ERROR]
                numbers[8] = 8 * np.sqrt(fits[column, _LOWER + 1] ** 2 + fits[column, _LOWER + 2] ** 2)
                numbers[9] = fits[column, _HIGHEST_LOW] - low
                numbers[10] = high - low
                numbers[11] = fits[column, _HIGHEST] - high
                numbers[12] = low - extremes[v - 1, 3] if v > first else 0
                numbers[13] = extremes[v + 1, 2] - high if v + 1 < stop else 0
                if len(coarse):
                    numbers[14] = _over(coarse, parents[v], _LOWER_PLANE, x, y, low)
                    numbers[15] = _off(coarse, parents[v], cx, cy, cz)
                for k in range(AROUND - 1):
                    place = k + (k >= OWN)
                    other = around[column, place]
                    numbers[16 + k] = surfaces[index[v, place], 2] - cz
                    numbers[24 + k] = extremes[starts[other], 2] - low if other != MISSING else 0
                numbers[32] = sums[v, 0] * per_point
                numbers[33] = points * per_point
                numbers[34] = lower_points / points
                numbers[35] = (AROUND - present) / AROUND
                numbers[36] = scales[clouds[column], 0] - 1
                numbers[37] = 1 / sums[v, 0]
                _spread(sums, index, v, size, per_point, surfaces, numbers)
                lower_points += sums[v, 0]
                _compress(numbers, VOXEL_SHAPE, out, v * VOXEL_SHAPE)
    return surfaces


@inlined
def _spread(
    sums: NDArray, index: NDArray, v: int, size: float, per_point: float, surfaces: NDArray, numbers: NDArray
) -> None:
    """Fill the last ten numbers, and the voxel's normal, from the covariance of the points around it.

    Its invariants give the three spreads, and its adjugate the normal, with no eigenvalue solver.
    """
    n = x = y = z = xx = xy = xz = yy = yz = zz = linked = 0.0
    for k in range(LINKS):
        u = index[v, k]
        near = np.float64((u != v or k == OWN) and abs(surfaces[u, 2] - surfaces[v, 2]) < _FAR_STEP * size)
        n, x, y, z = (
            n + near * sums[u, 0],
            x + near * sums[u, 1],
            y + near * sums[u, 2],
            z + near * sums[u, 3],
        )
        xx, xy, xz = xx + near * sums[u, 4], xy + near * sums[u, 5], xz + near * sums[u, 6]
        yy, yz, zz = yy + near * sums[u, 7], yz + near * sums[u, 8], zz + near * sums[u, 9]
        linked += near
    share, least = 1 / n, 1e-5
    x, y, z = x * share, y * share, z * share
    xx, yy, zz = xx * share - x * x + least, yy * share - y * y + least, zz * share - z * z + least
    xy, xz, yz = xy * share - x * y, xz * share - x * z, yz * share - y * z
    ax, ay, az = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    axy, axz, ayz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - yz * xx
    trace, minors, determinant = xx + yy + zz, ax + ay + az, ax * xx + axy * xy + axz * xz
    nx, ny, nz = (axz, ayz, az) if az >= 0.99 * max(ax, ay) else (ax, axy, axz) if ax > ay else (axy, ay, ayz)
    unit = (1.0 if nz >= 0 else -1.0) / np.sqrt(nx * nx + ny * ny + nz * nz)
    nx, ny, nz = nx * unit, ny * unit, nz * unit
    dx, dy = surfaces[v, 0] - x, surfaces[v, 1] - y
    _put(surfaces, v, _NORMAL, nx, ny, nz)
    surfaces[v, _OFFSET] = dx * nx + dy * ny + (surfaces[v, 2] - z) * nz
    numbers[38] = n * per_point / AROUND
    numbers[39] = (LINKS - linked) / LINKS
    numbers[40] = np.sqrt(trace) / size
    numbers[41] = np.sqrt(minors / trace) / size
    numbers[42] = 8 * np.sqrt(abs(determinant) / minors)
    numbers[43] = 4 * np.sqrt(zz) / size
    numbers[44] = 1 - az / minors
    numbers[45] = 4 * surfaces[v, _OFFSET]
    numbers[46], numbers[47] = dx / size, dy / size


@threaded
def describe_points(
    xyz: NDArray, voxels: NDArray, extremes: NDArray, parents: tuple, surfaces: tuple, out: NDArray
) -> None:
    """Fill ``out`` with (n, POINT_SHAPE) numbers: where each point lies against the three finest grids."""
    fine, middle, coarse = surfaces
    fine_parents, middle_parents = parents
    for chunk in prange(-(-len(xyz) // CHUNK)):
        numbers = np.empty(POINT_SHAPE, np.float32)
        for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, len(xyz))):
            x, y, z, v = xyz[i, 0], xyz[i, 1], xyz[i, 2], voxels[i]
            u = fine_parents[v]
            numbers[0], numbers[1] = z - extremes[v, 2], extremes[v, 3] - z
            numbers[2], numbers[3] = z - fine[v, _LOW], z - fine[v, _OPENED]
            numbers[4], numbers[5] = z - middle[u, _OPENED], z - coarse[middle_parents[u], _OPENED]
            numbers[6] = _over(fine, v, _RING_PLANE, x, y, z)
            numbers[7] = _over(fine, v, _LOWER_PLANE, x, y, z)
            numbers[8] = _over(middle, u, _RING_PLANE, x, y, z)
            numbers[9] = _over(middle, u, _LOWER_PLANE, x, y, z)
            numbers[10] = _over(coarse, middle_parents[u], _LOWER_PLANE, x, y, z)
            numbers[11], numbers[12] = _off(fine, v, x, y, z), _off(middle, u, x, y, z)
            numbers[13], numbers[14], numbers[15] = x - fine[v, 0], y - fine[v, 1], z - fine[v, 2]
            _compress(numbers, POINT_SHAPE, out, i * POINT_SHAPE)
