"""Many small blocks made at once, where a loop over them would be slow. Metres."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fractalgen.generator.objects.site import SOLID, Material, Site
from fractalgen.generator.terrain.footprint import Footprint

Points = NDArray[np.float64]
"""(..., 3): x, y and z."""

UPRIGHT = 7.0
"""The gradient above which a strut is made as an upright block."""


def placed(footprint: Footprint, level: float, local: ArrayLike) -> Points:
    """Points given along, across and above the footprint's centre, in the site's axes."""
    cos, sin = math.cos(footprint.yaw), math.sin(footprint.yaw)
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return np.asarray(local, np.float64) @ turn + np.array([footprint.x, footprint.y, level])


def grid(site: Site, area: Footprint, along: float, across: float) -> tuple[NDArray, NDArray]:
    """The x and y of the centres of whole cells of this size in the area, where they lie on the land."""
    a, b = (
        (np.arange(count := max(int(side / step), 1)) - (count - 1) / 2) * step
        for side, step in ((area.length, along), (area.width, across))
    )
    cos, sin = math.cos(area.yaw), math.sin(area.yaw)
    x, y = (area.x + a * cos - b[:, None] * sin).ravel(), (area.y + a * sin + b[:, None] * cos).ravel()
    near = np.maximum(np.abs(x), np.abs(y)) < site.land.half + along / 2
    return x[near], y[near]


def struts(
    site: Site,
    starts: Points,
    ends: Points,
    thickness: float,
    tag: int | NDArray[np.int64],
    material: Material = SOLID,
    echo: NDArray[np.float64] | None = None,
) -> None:
    """Straight bars from the starts to the ends. ``echo`` replaces the material's, bar by bar."""
    (x, y, z), (dx, dy, dz) = ((starts + ends) / 2).reshape(-1, 3).T, (ends - starts).reshape(-1, 3).T
    length = np.maximum(np.hypot(dx, dy), thickness)
    upright = np.abs(dz) > UPRIGHT * np.hypot(dx, dy)
    rise = np.where(upright, 0, dz / length)
    half = np.where(upright, np.abs(dz), thickness * np.hypot(1, rise)) / 2
    site.add_blocks(
        x=x, y=y, yaw=np.arctan2(dy, dx), length=length, width=thickness, base=z - half, top=z + half,
        rise_along=rise, tag=tag, **material._asdict() | ({} if echo is None else {"echo": echo}),
    )  # fmt: skip


def chains(site: Site, nodes: Points, thickness: float, tag: int, material: Material = SOLID) -> None:
    """Bars from each of (..., n, 3) nodes to the next."""
    struts(site, nodes[..., :-1, :], nodes[..., 1:, :], thickness, tag, material)
