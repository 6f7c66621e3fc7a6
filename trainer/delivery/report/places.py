"""Places to inspect: what each kind means, and how findings are merged and ranked."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_IN_A_TILE, MOST_IN_ALL = 20, 500
MOST_FINDINGS = 2000
"""Of one kind in one tile. Beyond this many, the weakest are not even merged."""

_NEAR = 20.0  # metres within which findings of one kind are one place


class Kind(NamedTuple):
    """``text`` describes a place from its ``size`` and ``area``. ``weight`` is explained under ``Place``."""

    title: str
    text: str
    weight: float


KINDS = {
    "spike": Kind(
        "Spike or raised patch",
        "Ground stands {size:.1f} m above the ground around it, over {area:,.0f} m²",
        1.0,
    ),
    "pit": Kind(
        "Pit or sunken patch", "Ground lies {size:.1f} m below the ground around it, over {area:,.0f} m²", 1.0
    ),
    "step": Kind("Step between tiles", "The ground is {size:.2f} m higher than across the edge", 10.0),
    "gap": Kind("Gap in the ground", "Points but no ground over {area:,.0f} m², {size:.0f} m across", 0.01),
    "low_building": Kind(
        "Building at ground level", "{area:,.0f} m² of building lies level with the ground", 1.0
    ),
    "outlier": Kind("Outlier", "A point {size:,.0f} m from the survey is not classed as noise", 0.02),
    "low_confidence": Kind(
        "Low confidence", "{size:.0%} of the points over {area:,.0f} m² are uncertain", 0.3
    ),
}


@dataclass(frozen=True, kw_only=True)
class Place:
    """A place in metres. Its priority is its size, times its kind's weight, times the root of its area.

    Attributes:
        size: A height or a width in metres, or a share, as the kind's text says.
        findings: How many were merged into it. The other fields describe the worst.
        other_tile: The name of the tile across a step.
    """

    kind: str
    x: float
    y: float
    z: float
    size: float
    area: float
    findings: int = 1
    other_tile: str | None = None

    @property
    def priority(self) -> float:
        return KINDS[self.kind].weight * self.size * math.sqrt(max(self.area, 1.0))

    @property
    def description(self) -> str:
        text = KINDS[self.kind].text.format(size=self.size, area=max(self.area, 1.0))
        other = f", in {self.other_tile}" if self.other_tile else ""
        return text + other + (f"; {self.findings - 1:,} more nearby" if self.findings > 1 else "")


def merged(kind: str, xyz: NDArray[np.float64], sizes: NDArray, areas: NDArray) -> list[Place]:
    """Places from findings at (n, 3) positions. Each takes in the weaker ones on it or near it."""
    left, places = np.argsort(-sizes * np.sqrt(np.maximum(areas, 1)), kind="stable")[:MOST_FINDINGS], []
    while len(left):
        (x, y, z), size, area = xyz[left[0]].tolist(), float(sizes[left[0]]), float(areas[left[0]])
        near = np.hypot(xyz[left, 0] - x, xyz[left, 1] - y) <= _NEAR + math.sqrt(area / math.pi)
        places.append(Place(kind=kind, x=x, y=y, z=z, size=size, area=area, findings=int(near.sum())))
        left = left[~near]
    return places


def ranked(places: Iterable[Place]) -> list[Place]:
    """The places from the worst. Sizes are rounded first, so that the order agrees with what is shown."""
    rounded = (replace(place, size=round(place.size, 3), area=round(place.area, 1)) for place in places)
    return sorted(rounded, key=lambda place: -place.priority)
