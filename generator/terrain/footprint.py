"""Rectangles and routes in plan. Metres and radians."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.rng import Rng

QUARTER_TURN = math.pi / 2


class Footprint(NamedTuple):
    """A rectangle whose length runs along ``yaw``. Its front is the side towards negative ``across``."""

    x: float
    y: float
    yaw: float
    length: float
    width: float

    @property
    def area(self) -> float:
        return self.length * self.width

    def part(
        self, along: float, across: float, length: float, width: float, turn: float = 0.0
    ) -> "Footprint":
        """A rectangle placed from this one's centre, along its axes."""
        x, y, yaw, _, _ = self
        cos, sin = math.cos(yaw), math.sin(yaw)
        return Footprint(
            x + along * cos - across * sin, y + along * sin + across * cos, yaw + turn, length, width
        )

    def grown(self, margin: float) -> "Footprint":
        x, y, yaw, length, width = self
        return Footprint(x, y, yaw, length + 2 * margin, width + 2 * margin)

    def turned(self) -> "Footprint":
        """The same rectangle, with length and width exchanged."""
        x, y, yaw, length, width = self
        return Footprint(x, y, yaw + QUARTER_TURN, width, length)

    def somewhere(self, rng: Rng, length: float, width: float) -> "Footprint":
        """A rectangle at a random place inside."""
        along, across = rng.around(self.length - length) / 2, rng.around(self.width - width) / 2
        return self.part(along, across, length, width)

    def side(self, which: int, width: float, out: float = 0.0) -> "Footprint":
        """A band along side 0 (the front), 1, 2 or 3, centred ``out`` beyond it, with its front outwards."""
        x, y, yaw, length, depth = self
        if which % 2:
            length, depth = depth, length
        yaw += which * QUARTER_TURN
        reach = depth / 2 + out
        return Footprint(x + reach * math.sin(yaw), y - reach * math.cos(yaw), yaw, length, width)

    def pieces(self, step: float) -> Iterator["Footprint"]:
        """Equal cuts of the length, each about ``step`` long."""
        count = max(1, round(self.length / step))
        length = self.length / count
        for index in range(count):
            yield self.part((index + 0.5) * length - self.length / 2, 0.0, length, self.width)

    def rows(self, step: float, width: float) -> Iterator["Footprint"]:
        """Bands of the full length, about ``step`` apart."""
        count = max(1, round(self.width / step))
        for index in range(count):
            yield self.part(0.0, ((index + 0.5) / count - 0.5) * self.width, self.length, width)


Stretch = tuple[Footprint, float, float]
"""A piece of a route, with its height and its gradient."""


def between(x0: float, y0: float, x1: float, y1: float, width: float) -> Footprint:
    """The band from one point to another."""
    return Footprint(
        (x0 + x1) / 2, (y0 + y1) / 2, math.atan2(y1 - y0, x1 - x0), math.hypot(x1 - x0, y1 - y0), width
    )


class Route:
    """A chain of equally long legs: the course of a road, a river or a hedge."""

    def __init__(self, nodes: NDArray[np.float64], width: float) -> None:
        """``nodes`` is (n, 2), evenly spaced."""
        self.nodes, self.width = nodes, width
        self.legs = [between(a[0], a[1], b[0], b[1], width) for a, b in pairwise(nodes.tolist())]
        self.step = self.legs[0].length
        self.length = self.step * len(self.legs)

    @classmethod
    def winding(cls, rng: Rng, course: Footprint, bend: float, step: float = 12.0) -> "Route":
        """A route through the centre of ``course`` whose heading swings by up to ``bend`` either way."""
        count = max(2, round(course.length / step))
        distance = (np.arange(count) - count / 2) * step
        heading = course.yaw + bend * np.sin(distance * math.tau / rng.log_uniform(120, 600) + rng.angle())
        nodes = np.zeros((count + 1, 2))
        nodes[1:, 0], nodes[1:, 1] = np.cumsum(np.cos(heading)), np.cumsum(np.sin(heading))
        return cls((nodes - nodes[count // 2]) * step + (course.x, course.y), course.width)

    def beside(self, distance: float, offset: float, length: float, width: float) -> Footprint:
        """A footprint ``offset`` to the left of the route (right if negative), with its front to it."""
        index = min(int(distance / self.step), len(self.legs) - 1)
        along = distance - (index + 0.5) * self.step
        return self.legs[index].part(along, offset, length, width, math.pi if offset < 0 else 0.0)

    def shifted(self, offset: float, width: float) -> "Route":
        """A route alongside."""
        tangent = np.gradient(self.nodes, axis=0) / self.step
        return Route(self.nodes + offset * tangent[:, ::-1] * (-1, 1), width)
