"""What a model is told about each point. None of it depends on where a survey lies.

To add a feature, write a module of its name that defines ``FEATURE``, and list the name here. This module
does not import torch, so that the command's help can list the names.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

from fractalgen.generator.support.config import require

if TYPE_CHECKING:
    from fractalgen.trainer.features.feature import Feature

FEATURES = ("heights", "openings", "walls", "patches", "returns", "intensity", "colour", "normals", "xyz")


def declared(names: Iterable[str]) -> list["Feature"]:
    """The declaration of each named feature."""
    features = []
    for name in names:
        require(name in FEATURES, "a feature", name, f"one of {', '.join(map(repr, FEATURES))}")
        features.append(import_module(f"{__name__}.{name}").FEATURE)
    return features


def columns_read(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(column for feature in declared(names) for column in feature.columns)


def columns_required(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(column for feature in declared(names) if not feature.optional for column in feature.columns)


def needs_heights(names: Iterable[str]) -> bool:
    """Whether any of the features reads heights from the minimum-height grid."""
    return any(feature.reads_grid for feature in declared(names))


def crop_relative(names: Iterable[str]) -> bool:
    """Whether any of the features depends on the whole crop, so that blocks must be the size of crops."""
    return any(feature.crop_relative for feature in declared(names))
