"""Recipes: formulas that turn a seed and an index into a labelled scene."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, cast

from numpy.typing import NDArray

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.errors import FractalgenError
from fractalgen.generator.io.scene import Scale, Scene

RECIPES = ("survey", "paper", "cad")

Config = TypeVar("Config")


@dataclass(frozen=True, kw_only=True, eq=False)
class Assets(Generic[Config]):
    """All that a recipe's scenes depend on. It is stored with the shards."""

    config: Config
    seed: int
    classes: ClassMap
    arrays: Mapping[str, NDArray]


class Recipe(Protocol):
    """What each module of this package that is named in ``RECIPES`` provides."""

    Config: type[Any]
    """A frozen dataclass with a default for every setting, checked on construction."""
    SCALE: Scale
    RESOLUTION: float
    """The step, in metres, that coordinates are stored at."""

    def prepare(self, config: Any, seed: int) -> Assets:
        """Do the work that all scenes share."""

    def scene(self, assets: Assets, index: int) -> Scene:
        """Make one scene, as a pure function of the arguments."""


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise FractalgenError(f"there is no recipe {name!r}; choose from {', '.join(RECIPES)}")
    return cast(Recipe, importlib.import_module(f"{__name__}.{name}"))
