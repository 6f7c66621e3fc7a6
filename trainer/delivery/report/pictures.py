"""A tile's pictures, as WebP with north up, and sections through its places."""

import io
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from fractalgen.generator.io.classes import GROUND
from fractalgen.trainer.delivery.report.frame import Coverage
from fractalgen.trainer.delivery.report.places import Place
from fractalgen.trainer.delivery.report.tin import GroundTin

Palette = Callable[[int], str]
"""The colour of a class code."""

DENSITY_STEPS = (0.5, 1, 2, 4, 8, 16, 32)
"""Pulses per square metre. The USGS quality levels start at 0.5, 2 and 8."""
DENSITY_COLOURS = ("#fbf6c8", "#dcefb4", "#a9dcb8", "#6cc3be", "#3aa5c2", "#237fb6", "#24549f", "#172c73")
VOID_COLOUR = "#e6194b"
ERRORS = {
    "confused": ("Another class is wrong", "#ff9d00"),
    "missed": ("Ground that was missed", "#1f6fe0"),
    "added": ("False ground", "#e6194b"),
}

_SUN = np.array([-0.5, 0.5, math.sqrt(0.5)])  # from the north-west, 45 degrees high
_SMALL = 256  # pixels; a picture that is no wider is stored without loss, and its hillshade is finer
_WHOLE_PIXEL = 0.6  # of the usual pulses; a pixel at the edge with fewer is cut by it, and has no density
_WRONG_SHARE = 0.1  # of the points in a pixel, from which it is drawn as an error
_SECTION_STEPS, _SECTION_METRES = 60, 25.0  # to each side: the most samples, and the least length


def draw(
    cells: NDArray[np.void],
    centres: NDArray,
    coverage: Coverage,
    tops: NDArray,
    tin: GroundTin,
    terrain: NDArray,
    palette: Palette,
) -> dict[str, bytes]:
    """The hillshade, classes, density and errors. ``tops`` and ``terrain`` are as for ``regions``."""
    frame, picture = coverage.frame, coverage.picture
    fine = picture
    if max(picture.shape) <= _SMALL:
        fine = replace(picture, pixel=picture.pixel / 2)
        terrain = tin.heights(fine)
    grey = 20 + 235 * _light(terrain, fine.pixel)
    hillshade = _encoded(grey[..., None], ~np.isnan(terrain) & frame.resampled(coverage.footprint, fine))

    codes = np.append(cells["top_code"], 0)[tops]
    colours = np.zeros((int(codes.max()) + 1, 3), np.float32)
    for code in np.flatnonzero(np.bincount(codes.ravel())).tolist():
        colours[code] = ImageColor.getrgb(palette(code))
    light = _light(np.append(cells["top"], np.nan)[tops], 2 * picture.pixel)[..., None]
    classes = _encoded(colours[codes] * (0.62 + 0.5 * light), tops >= 0)

    steps = np.searchsorted(DENSITY_STEPS, coverage.pulses / frame.pixel**2, side="right")
    scale = np.array([ImageColor.getrgb(colour) for colour in (*DENSITY_COLOURS, VOID_COLOUR)])
    partial = coverage.rim & (coverage.pulses < _WHOLE_PIXEL * np.median(coverage.pulses[coverage.occupied]))
    density = _encoded(scale[np.where(coverage.voids, -1, steps)], coverage.footprint & ~partial)

    pictures = {"hillshade": hillshade, "classes": classes, "density": density}
    if any(cells[name].any() for name in ERRORS):
        index, errors = picture.index(centres), np.repeat(190 + 70 * light, 3, axis=2)
        most = picture.total(index, cells["points"]) * _WRONG_SHARE
        for name, (_, colour) in ERRORS.items():
            wrong = picture.total(index, cells[name])
            errors[wrong > most] = ImageColor.getrgb(colour)
            most = np.maximum(most, wrong)
        pictures["errors"] = _encoded(errors, tops >= 0)
    return pictures


def shrunk(picture: bytes, size: int) -> bytes:
    """The picture, with fewer pixels if it takes more than ``size`` bytes."""
    if len(picture) <= size:
        return picture
    whole = Image.open(io.BytesIO(picture))
    scale, picture = 1.0, picture if max(whole.size) > _SMALL else _webp(whole, lossless=False)
    while len(picture) > size and max(whole.size) * scale > 16:
        scale *= 0.9 * math.sqrt(size / len(picture))
        sides = (math.ceil(whole.width * scale), math.ceil(whole.height * scale))
        picture = _webp(whole.resize(sides, Image.Resampling.BOX), lossless=False)
    return picture


def section(place: Place, cells: NDArray[np.void], columns: NDArray, rows: NDArray, side: float) -> list[int]:
    """Extreme points along the line from west to east through a place, as a flat list of triples.

    Each triple is decimetres east of the place, decimetres above it, and a class code.
    """
    reach = max(_SECTION_METRES, math.sqrt(place.area))
    step = max(side, reach / _SECTION_STEPS)
    near = np.flatnonzero(np.abs(rows - math.floor(place.y / side)) <= max(1, step / side))
    east = (columns[near] + 0.5) * side - place.x
    near, east = cells[near[np.abs(east) <= reach]], east[np.abs(east) <= reach]
    found = []
    for name, sign in (("top", 1), ("bottom", -1), ("high", 1), ("low", -1)):
        order = np.argsort(-sign * near[name], kind="stable")
        order = order[np.unique(np.floor(east[order] / step), return_index=True)[1]]
        order = order[np.isfinite(near[name][order])]
        codes = near[f"{name}_code"][order] if name in ("top", "bottom") else np.full(len(order), GROUND)
        found.append(np.column_stack([10 * east[order], 10 * (near[name][order] - place.z), codes]))
    return np.unique(np.rint(np.vstack(found)).astype(np.int64), axis=0).ravel().tolist()


def _light(heights: NDArray, pixel: float) -> NDArray[np.float32]:
    """From 0 to 1. Nothing is smoothed, so that a spike of one pixel shows."""
    padded = np.pad(heights, 1, mode="edge").astype(np.float32) / (2 * pixel)
    east = np.nan_to_num(padded[1:-1, 2:] - padded[1:-1, :-2])
    north = np.nan_to_num(padded[2:, 1:-1] - padded[:-2, 1:-1])
    x, y, z = _SUN.astype(np.float32)
    facing = (z - east * x - north * y) / np.sqrt(1 + east**2 + north**2)
    return ((1 + facing) / 2) ** 2  # slopes that face away from the sun keep their detail


def _encoded(colours: NDArray, shown: NDArray[np.bool_]) -> bytes:
    pixels = np.empty((*shown.shape, 4), np.uint8)
    pixels[..., :3], pixels[..., 3] = colours.clip(0, 255), 255 * shown
    small = max(shown.shape) <= _SMALL and colours.shape[2] > 1
    return _webp(Image.fromarray(pixels[::-1]), lossless=small)


def _webp(image: Image.Image, *, lossless: bool) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", lossless=lossless, quality=20 if lossless else 75, method=0)
    return buffer.getvalue()
