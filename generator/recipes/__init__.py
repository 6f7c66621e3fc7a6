"""Recipes: formulas that turn a seed and an index into a labelled scene."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

from fractalgen.generator.support.config import load_config, override, require
from fractalgen.generator.support.errors import FractalgenError

if TYPE_CHECKING:  # the command line reads ``RECIPES`` for its help, and should not wait for NumPy
    from numpy.typing import NDArray

    from fractalgen.generator.io.classes import ClassMap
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
    REVISION: int
    """Goes up whenever a seed and settings give other scenes than before, so that no set mixes the two."""
    NOTICE: str
    """What ``build`` says beside the recipe's name."""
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


def make_scene(recipe: str, index: int, seed: int = 0, config: Any = None) -> Scene:
    """Scene ``index`` of the set that ``build`` writes, before its coordinates are rounded.

    ``config`` is a mapping of settings, the path of a TOML file, or the recipe's ``Config``. The first call
    prepares the recipe's assets, and later calls reuse them.
    """
    require(index >= 0, "index", index, "0 or more")
    return recipe_named(recipe).scene(make_assets(recipe, seed, config), index)


def make_assets(recipe: str, seed: int = 0, config: Any = None) -> Assets:
    """What the scenes of ``make_scene`` share, such as the classes that name their codes."""
    require(seed >= 0, "seed", seed, "0 or more")
    return _prepared(recipe, seed, recipe_config(recipe, config))


def recipe_config(recipe: str, config: Any = None) -> Any:
    """A recipe's checked ``Config``, from one, from a mapping of settings or from a TOML file."""
    kind = recipe_named(recipe).Config
    if config is None or isinstance(config, str | Path):
        return load_config(kind(), config)
    if isinstance(config, Mapping):
        return override(kind(), config)
    require(isinstance(config, kind), "config", type(config), f"a mapping, a path or {recipe}.Config")
    return config


@lru_cache(maxsize=4)
def _prepared(recipe: str, seed: int, config: Any) -> Assets:
    return recipe_named(recipe).prepare(config, seed)
