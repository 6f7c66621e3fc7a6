"""Frozen dataclass configs, overridden from TOML and checked before any work starts."""

import dataclasses
import math
import tomllib
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from fractalgen.generator.support.errors import FractalgenError

Config = TypeVar("Config")


def require(holds: bool, name: str, value: object, rule: str) -> None:
    """Refuse a setting, as in ``require(steps > 0, "steps", steps, "above 0")``."""
    if not holds:
        raise FractalgenError(f"{name} is {value!r} and must be {rule}")


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FractalgenError(f"{path} is not TOML in UTF-8: {error}") from error


def load_config(defaults: Config, path: str | Path | None) -> Config:
    """``defaults`` with the settings of a TOML file, if there is one."""
    if path is None:
        return defaults
    table = read_toml(path)
    try:
        return override(defaults, table)
    except FractalgenError as error:
        raise FractalgenError(f"{path}: {error}") from error


def override(defaults: Config, table: Mapping[str, Any], prefix: str = "") -> Config:
    """``defaults`` with a table's settings; a nested table overrides a nested config."""
    kinds = typing.get_type_hints(type(defaults))
    changes = {}
    for name, value in table.items():
        if name not in kinds:
            raise FractalgenError(f"there is no setting {prefix + name!r}; choose from {', '.join(kinds)}")
        if dataclasses.is_dataclass(current := getattr(defaults, name)):
            require(isinstance(value, Mapping), prefix + name, value, "a table")
            changes[name] = override(current, value, f"{prefix}{name}.")
        else:
            changes[name] = _typed(value, kinds[name], prefix + name)
    return dataclasses.replace(typing.cast(Any, defaults), **changes)


def _typed(value: Any, kind: Any, name: str) -> Any:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # always ``X | None``
        return None if value is None else _typed(value, members[0], name)
    if origin is Literal:
        require(value in members, name, value, f"one of {', '.join(map(repr, members))}")
        return value
    if origin is tuple:
        require(isinstance(value, list | tuple), name, value, "a list")
        if members[-1] is Ellipsis:
            members = members[:1] * len(value)
        require(len(value) == len(members), name, value, f"a list of {len(members)}")
        return tuple(_typed(item, member, name) for item, member in zip(value, members, strict=True))
    if kind is float:
        require(type(value) in (int, float) and math.isfinite(value), name, value, "a finite number")
        return float(value)
    rules = {int: "a whole number", str: "text in quotes", bool: "true or false"}
    require(type(value) is kind, name, value, rules[kind])
    return value
