"""Fractal shapes on fractal terrain, after Shinohara.

"Pre-training of Auto-generated Synthetic 3D Point Cloud Segmentation for Outdoor Scenes", WACV workshops.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Scale, Scene
from fractalgen.generator.objects.scatter import MOST_CATEGORIES, ScatterConfig, arrange, classes_of
from fractalgen.generator.recipes import Assets
from fractalgen.generator.shapes.categories import Categories, Rule, search
from fractalgen.generator.shapes.mix import instance
from fractalgen.generator.support.config import require

REVISION = 1
NOTICE = "--recipe survey makes simulated airborne surveys"
SCALE: Scale = "objects"
RESOLUTION = 0.005


@dataclass(frozen=True, kw_only=True)
class Config(ScatterConfig):
    """``noise`` is the share of an instance's points that come from another category."""

    categories: int = 1000
    instances: int = 500
    noise: float = 0.2
    ifs: Rule = field(default_factory=Rule)

    def __post_init__(self) -> None:
        super().__post_init__()
        rule = f"from 2 to {MOST_CATEGORIES:,}"
        require(2 <= self.categories <= MOST_CATEGORIES, "categories", self.categories, rule)
        require(1 <= self.instances <= 10**9, "instances", self.instances, "from 1 to 1,000,000,000")
        require(0 <= self.noise < 0.5, "noise", self.noise, "from 0 to below 0.5")
        rule = f"{self.most_object_points:,} or more, the points of one object; or lower points"
        require(self.ifs.iterations >= self.most_object_points, "ifs.iterations", self.ifs.iterations, rule)


def prepare(config: Config, seed: int) -> Assets[Config]:
    """Search for the category table."""
    table = search(config.ifs, config.categories, seed)
    classes = classes_of(f"fractal-{code}" for code in range(1, config.categories + 1))
    return Assets(config=config, seed=seed, classes=classes, arrays=table._asdict())


def scene(assets: Assets[Config], index: int) -> Scene:
    config, table = assets.config, Categories(**assets.arrays)

    def shape(category: int, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
        which = int(rng.integers(config.instances))
        return instance(table, category, which, count, iterations=config.ifs.iterations, noise=config.noise)

    return arrange(config, config.categories, shape, assets.seed, index)
