"""A small point renderer: round splats in a depth buffer, lit by the sky, a sun and their own outlines."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import ndimage

_SUN = (315.0, 50.0)
"""The sun's bearing and elevation in degrees: from the north-west, as on a map."""

_SKY = [(bearing, 35.0 if bearing % 80 else 65.0) for bearing in range(0, 400, 40)]
_SHADOW_PIXELS = 640
_OVERSAMPLING = 2
_RADIUS_PIXELS = (0.6, 16.0)
"""The smallest and the largest splat."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Splats:
    """(n, 3) points in metres near the origin, (n,) radii in metres, and (n, 3) RGB from 0 to 1."""

    xyz: NDArray[np.float64]
    radii: NDArray[np.float64]
    colours: NDArray[np.floating]


class Picture(NamedTuple):
    """(rows, columns, 3) RGB from 0 to 1, and its left, right, bottom and top edges in metres."""

    pixels: NDArray[np.float32]
    extent: tuple[float, float, float, float]


def render(splats: Splats, bearing: float, elevation: float, width: int, height: int) -> Picture:
    """A parallel view on white, from a compass bearing and an elevation in degrees, fitted to the points."""
    seen = splats.xyz @ _axes(bearing, elevation)
    columns, rows = width * _OVERSAMPLING, height * _OVERSAMPLING
    pixel, (left, top) = _fit(seen, columns, rows)
    radii = np.clip(splats.radii / pixel, *np.multiply(_RADIUS_PIXELS, _OVERSAMPLING))
    depth, nearest = _buffers(_in_pixels(seen, pixel, left, top), radii, columns, rows)
    colours = np.vstack([splats.colours, [1, 1, 1]]).astype(np.float32)  # an empty pixel holds -1
    pixels = colours.take(nearest, axis=0) * _outlines(depth, np.append(radii, 0).take(nearest))[..., None]
    blocks = pixels.reshape(height, _OVERSAMPLING, width, _OVERSAMPLING, 3)
    pixels = blocks.sum(axis=1).sum(axis=2) / _OVERSAMPLING**2
    return Picture(pixels.clip(0, 1), (left, left + columns * pixel, top - rows * pixel, top))


def daylight(xyz: NDArray[np.float64], radii: NDArray[np.float64]) -> NDArray[np.float64]:
    """(n,) brightness, 1 in the open and less where other points hide the sky or the sun."""
    sky = sum(_visible(xyz, radii, *direction) for direction in _SKY) / len(_SKY)
    return 0.42 + 0.40 * sky + 0.18 * _visible(xyz, radii, *_SUN)


def hillshade(xyz: NDArray[np.float64], cell: float) -> NDArray[np.float64]:
    """(n,) brightness, 1 on the level, of points on a surface with about one point to a ``cell``."""
    cell = max(cell, np.ptp(xyz[:, :2], axis=0).max() / _SHADOW_PIXELS)
    column, row = ((xyz[:, :2] - xyz[:, :2].min(axis=0)) / cell).astype(np.intp).T
    shape = (row.max() + 1, column.max() + 1)
    place = row * shape[1] + column

    def local_sum(values: NDArray | None) -> NDArray[np.float64]:
        grid = np.bincount(place, values, math.prod(shape)).reshape(shape).astype(np.float64)
        return ndimage.gaussian_filter(grid, 0.8, mode="constant").take(place)

    # The slope of a plane fitted round each cell, which holds at edges and for uneven points.
    x, y, z = xyz.T
    weight = local_sum(None)
    mx, my, mz, xx, xy, yy, xz, yz = (
        local_sum(v) / weight for v in (x, y, z, x * x, x * y, y * y, x * z, y * z)
    )
    damping = 0.02 * cell**2
    xx, xy, yy, xz, yz = (
        xx - mx * mx + damping,
        xy - mx * my,
        yy - my * my + damping,
        xz - mx * mz,
        yz - my * mz,
    )
    east, north = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    sun = -_axes(*_SUN)[:, 2]
    facing = (sun[2] - east * sun[0] - north * sun[1]) / np.sqrt(1 + east**2 + north**2)
    return 0.55 + 0.45 * facing.clip(0) / sun[2]


def _axes(bearing: float, elevation: float) -> NDArray[np.float64]:
    """Columns that point right, up and away, for an eye in that direction."""
    b, e = math.radians(bearing), math.radians(elevation)
    away = -np.array([math.sin(b) * math.cos(e), math.cos(b) * math.cos(e), math.sin(e)])
    right = np.array([-math.cos(b), math.sin(b), 0])
    return np.column_stack([right, np.cross(right, away), away])


def _fit(seen: NDArray[np.float64], columns: int, rows: int) -> tuple[float, tuple[float, float]]:
    """The size of a pixel, and the top left corner, of a frame that holds the points with a slim margin."""
    (left, right), (bottom, top) = ((float(axis.min()), float(axis.max())) for axis in seen.T[:2])
    pixel = 1.03 * max((right - left) / columns, (top - bottom) / rows) or 1 / columns
    return pixel, ((left + right - columns * pixel) / 2, (top + bottom + rows * pixel) / 2)


def _in_pixels(seen: NDArray[np.float64], pixel: float, left: float, top: float) -> NDArray[np.float64]:
    return (seen - (left, top, 0)) / (pixel, -pixel, pixel)


def _visible(xyz: NDArray, radii: NDArray, bearing: float, elevation: float) -> NDArray[np.bool_]:
    seen = xyz @ _axes(bearing, elevation)
    pixel, corner = _fit(seen, _SHADOW_PIXELS, _SHADOW_PIXELS)
    screen, radii = _in_pixels(seen, pixel, *corner), np.clip(radii / pixel, *_RADIUS_PIXELS)
    depth, _ = _buffers(screen, radii, _SHADOW_PIXELS, _SHADOW_PIXELS)
    column, row = screen[:, :2].astype(np.intp).T
    return screen[:, 2] < depth[row, column] + 2 * radii + 1.5  # a surface must not shade itself


def _outlines(depth: NDArray[np.float32], radii: NDArray) -> NDArray[np.float32]:
    """Eye-dome lighting: darken a pixel that lies well behind those near it."""
    reach = _OVERSAMPLING
    in_front = ndimage.minimum_filter(depth, 2 * reach + 1)
    behind = np.subtract(depth, in_front, out=np.zeros_like(depth), where=np.isfinite(depth))
    step = (behind - 3 * (reach + radii.astype(np.float32))).clip(0)
    return 1 - 0.3 * step / (step + 25)


def _buffers(screen: NDArray, radii: NDArray, columns: int, rows: int) -> tuple[NDArray, NDArray]:
    depth, nearest = np.full((rows, columns), np.inf, np.float32), np.full((rows, columns), -1, np.int32)
    _splat(np.ascontiguousarray(screen), radii, depth, nearest)
    return depth, nearest


@njit(cache=True, nogil=True, error_model="numpy")
def _splat(screen: NDArray, radii: NDArray, depth: NDArray, nearest: NDArray) -> None:
    """Keep the depth and the number of the nearest point at each pixel.

    A splat curves away from the eye, so that neighbours meet halfway and a wide one hides no small one on it.
    """
    rows, columns = depth.shape
    for point in range(len(screen)):
        x, y, radius = screen[point, 0], screen[point, 1], radii[point]
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, rows)):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, columns)):
                square = (column + 0.5 - x) ** 2 + (row + 0.5 - y) ** 2
                distance = screen[point, 2] + square / radius
                if square <= radius * radius and distance < depth[row, column]:
                    depth[row, column], nearest[row, column] = distance, point
