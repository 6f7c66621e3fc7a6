"""Boulders, which are ground however much they look like bushes or sheds. Metres."""

import math

import numpy as np

from fractalgen.generator.objects.site import FOOTING, SOLID, Site, SurveyClass

BOULDER_SIZE = (0.6, 4.0)
LARGEST_BOULDER = 9.0


def boulders(site: Site, share: float) -> None:
    """Strew about this share of the wild land with tilted, faceted blocks: many small and a few large."""
    rng, arrays, land = site.rng, site.rng.arrays, site.land
    typical = rng.log_uniform(*BOULDER_SIZE)
    spacing = max(typical * rng.log_uniform(0.9, 6), 2 / math.sqrt(site.density))
    x, y = land.scatter(rng, spacing, land.patches(rng, share))
    count, level = len(x), land.levels(x, y)
    length = np.minimum(typical * arrays.lognormal(0, 0.5, count), LARGEST_BOULDER)
    height = length * arrays.uniform(0.2, 0.6, count)
    side_pitch, end_pitch = arrays.uniform(0.5, 2.5, (2, count))
    rise_along, rise_across = arrays.normal(0, 0.25, (2, count))
    site.add_blocks(
        x=x, y=y, yaw=arrays.uniform(0, math.tau, count), length=length,
        width=length * arrays.uniform(0.55, 1, count), base=level - FOOTING - length,
        eave=level + height * arrays.uniform(0, 0.6, count), top=level + height, side_pitch=side_pitch,
        end_pitch=end_pitch, rise_along=rise_along, rise_across=rise_across,
        rounded=arrays.random(count) < 0.7, tag=SurveyClass.GROUND, **SOLID._asdict(),
    )  # fmt: skip
