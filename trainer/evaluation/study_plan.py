"""A study's TOML file, checked before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from fractalgen.generator.support.config import override, read_toml, require
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.models import BACKBONES
from fractalgen.trainer.objectives import ObjectiveName

Entry = TypeVar("Entry")


@dataclass(frozen=True, kw_only=True)
class Data:
    dataset: str = "las"
    path: str = ""
    classes: str | None = None


@dataclass(frozen=True, kw_only=True)
class LabelShare:
    """A share of the training labels: named scenes, or a fraction."""

    tiles: tuple[str, ...] = ()
    fraction: float = 1.0

    def __post_init__(self) -> None:
        require(0 < self.fraction <= 1, "fraction", self.fraction, "above 0 and at most 1")


@dataclass(frozen=True, kw_only=True)
class InitPlan:
    """An entry of ``starts``: the initial weights come from a recipe, a data set or a file, or are random."""

    recipe: str | None = None
    scenes: int = 1000
    meshes: str | None = None
    data: Data = field(default_factory=Data)
    own_data: bool = False
    """Pre-train on the study's own training split, with an objective that reads no labels."""
    objective: ObjectiveName = "supervised"
    weights: str | None = None
    keep_head: bool = True
    tune: bool = True

    def __post_init__(self) -> None:
        sources = [self.recipe, self.data.path, self.own_data, self.weights]
        require(sum(map(bool, sources)) <= 1, "a start", sources, "one of recipe, data, own_data and weights")
        unlabelled = self.objective in ("pointcontrast", "csc")
        require(
            unlabelled or not self.own_data, "objective", self.objective, "pointcontrast or csc with own_data"
        )
        classifies = any(sources) and self.objective == "supervised"
        require(self.tune or classifies, "tune", self.tune, "true for a start that does not classify points")

    @property
    def pretrains(self) -> bool:
        return bool(self.recipe or self.data.path or self.own_data)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    data: Data = field(default_factory=Data)
    split: Literal["val", "test"] = "test"
    models: tuple[str, ...] = BACKBONES[:1]
    seeds: tuple[int, ...] = (0,)
    rates: tuple[float, ...] = ()
    """Learning rates. Each initialisation takes the best on validation, with the first labels and seed."""
    preset: str | None = None

    def __post_init__(self) -> None:
        for name in ("models", "seeds"):
            listed = getattr(self, name)
            require(0 < len(listed) == len(set(listed)), name, listed, "one or more, without repeats")
        require(all(rate > 0 for rate in self.rates), "rates", self.rates, "above 0")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """``pretrain`` and ``finetune`` are training settings, the same for every initialisation."""

    sweep: Sweep
    starts: Mapping[str, InitPlan]
    labels: Mapping[str, LabelShare]
    pretrain: Mapping[str, Any]
    finetune: Mapping[str, Any]

    @classmethod
    def read(cls, file: str | Path | Mapping[str, Any], data: str | Path | None) -> Self:
        table, where = (dict(file), "the study") if isinstance(file, Mapping) else (read_toml(file), file)
        try:
            stages = {stage: _table(table.pop(stage, {}), stage) for stage in ("pretrain", "finetune")}
            for name in ("seed", "tiles", "fraction"):
                require(name not in stages["finetune"], f"finetune.{name}", "set", "left to seeds and labels")
            starts = _entries(InitPlan(), table.pop("starts", {"scratch": {}}), "starts")
            labels = _entries(LabelShare(), table.pop("labels", {"all": {}}), "labels")
            sweep = override(override(Sweep(), table), {"data": {"path": str(data)}} if data else {})
            require(bool(sweep.data.path), "data.path", "", "a folder, unless --data gives one")
        except FractalgenError as error:
            raise FractalgenError(f"{where}: {error}") from error
        return cls(sweep=sweep, starts=starts, labels=labels, **stages)


def _table(value: Any, name: str) -> Mapping[str, Any]:
    require(isinstance(value, Mapping), name, value, "a table")
    return value


def _entries(defaults: Entry, tables: Any, name: str) -> dict[str, Entry]:
    require(bool(_table(tables, name)), name, tables, "a table of one or more")
    return {key: override(defaults, _table(tables[key], f"{name}.{key}"), f"{name}.{key}.") for key in tables}
