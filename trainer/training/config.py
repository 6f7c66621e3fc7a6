"""The settings of a training run, and the presets that fill them in."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from fractalgen.generator.io.scene import Scale
from fractalgen.generator.io.shards.manifest import Manifest
from fractalgen.generator.support.config import load_config, override, read_toml, require
from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features import columns_read, columns_required, declared
from fractalgen.trainer.models import BACKBONES, backbone_class
from fractalgen.trainer.models.device import Precision
from fractalgen.trainer.weights.format import Weights

Stage = Literal["pretrain", "finetune"]
Table = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    model: ModelSpec = field(default_factory=ModelSpec)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    steps: int = 1000
    epochs: float | None = None
    """In place of ``steps``: so many times the training points, counting each crop as full."""
    batch: int = 4
    """Crops a step, over all processes."""
    micro_batch: int | None = None
    """Crops a pass, whose gradients add up to a step's. By default, what fits the memory."""
    optimiser: Literal["muon", "adamw", "sgd"] = "muon"
    lr: float = 0.006
    weight_decay: float = 0.02
    warmup: float = 0.04
    """The share of the run over which the rate rises."""
    schedule: Literal["linear", "steps", "constant"] = "linear"
    """After the warm-up: down to zero, down by 0.3 at each of 2/9, 4/9, 6/9 and 8/9 of the run, or level."""
    clip: float = 5.0
    """The greatest norm of a step's gradient."""
    balance: float = 0.5
    """How much more often crops are centred on rare classes: 0 not at all, 1 until all are alike."""
    keep_head: bool = True
    """Whether a start of the same scale keeps its head's rows for the classes that match."""
    fraction: float = 1.0
    """The share of the training labels to use."""
    tiles: tuple[str, ...] = ()
    """The names of the training scenes to use; all by default."""
    trusted: tuple[str, ...] = ()
    """The classes that ``predict`` writes by default; all by default."""
    validations: int = 5
    seed: int = 0
    precision: Precision = "auto"
    workers: int | None = None
    """Processes that read ahead: by default none on a CPU, and up to 12 for each GPU."""

    def __post_init__(self) -> None:
        declared(self.model.features)
        for name in ("steps", "epochs", "batch", "micro_batch", "lr", "clip", "validations"):
            value = getattr(self, name)
            require(value is None or value > 0, name, value, "above 0")
        for name in ("weight_decay", "seed", "workers"):
            value = getattr(self, name)
            require(value is None or value >= 0, name, value, "0 or more")
        for name in ("warmup", "balance"):
            require(0 <= getattr(self, name) <= 1, name, getattr(self, name), "from 0 to 1")
        require(0 < self.fraction <= 1, "fraction", self.fraction, "above 0 and at most 1")


_PAPER: Table = {
    "batch": 64,
    "model": {"points": 40_000},
    "optimiser": "sgd",
    "weight_decay": 1e-3,
    "warmup": 0.0,
}
_DEBUG: Table = {"steps": 10, "batch": 2, "model": {"points": 2000}, "validations": 1}
_BUILDING: Table = {"epochs": 100, "batch": 4, "keep_head": False}
_SCHEDULES: Mapping[str, Mapping[Stage, Table]] = {
    "paper": {  # Shinohara: 1.8 million scene views, then 180 epochs
        "pretrain": {**_PAPER, "steps": 1_800_000 // 64, "lr": 0.004, "schedule": "constant"},
        "finetune": {**_PAPER, "epochs": 180, "lr": 0.01, "schedule": "steps", "keep_head": False},
    },
    "building": {"pretrain": _BUILDING, "finetune": _BUILDING},  # Cao and Scaioni
    "debug": {"pretrain": _DEBUG, "finetune": _DEBUG},
}
_PRETRAINING: Mapping[str, Table] = {"cpu": {"steps": 4000}, "cuda": {"steps": 30_000, "batch": 16}}
_TUNING_LR = 0.0005
"""For a start that already knows the task's classes."""


def settings(
    stage: Stage,
    data: Manifest,
    device: str,
    start: Weights | None,
    *,
    preset: str | None = None,
    config: str | Path | Table | None = None,
    model: str | None = None,
    features: str | None = None,
    **options: Any,
) -> TrainConfig:
    """Each overrides the last: the data's scale, the start's model, the preset, ``config``, the options.

    Args:
        data: A default feature that it has no columns for is left out.
        device: "cpu" or "cuda".
        config: A TOML file or a table.
        options: Fields of ``TrainConfig``; None leaves one as it is.
    """
    presets = (*get_args(Scale), *_SCHEDULES)
    require(preset is None or preset in presets, "--preset", preset, f"one of {', '.join(presets)}")
    scale = next((name for name in get_args(Scale) if name == preset), data.scale)
    asked = {name: value for name, value in options.items() if value is not None}
    asked["model"] = {} if model is None else {"name": model}
    if features is not None:
        asked["model"]["features"] = [
            name for name in features.lower().replace(",", " ").split() if name != "none"
        ]

    table = config if isinstance(config, Mapping) else read_toml(config) if config else {}

    named = table["model"].get("name") if isinstance(table.get("model"), Mapping) else None
    name = model or named or (start.spec.name if start else BACKBONES[0])
    spec: dict[str, Any] = {"name": name, "scale": scale, **backbone_class(name).defaults[scale]._asdict()}
    spec["features"] = _usable(spec["features"], columns_read, data)
    if start and (start.spec.name, start.spec.scale) != (name, scale):
        start = None
    if start:
        spec = asdict(start.spec) | {"features": _usable(start.spec.features, columns_required, data)}
    base = override(TrainConfig(), {"model": spec, **(_PRETRAINING[device] if stage == "pretrain" else {})})
    schedule = _SCHEDULES.get(preset or "", {}).get(stage, {})
    keeps_head = asked.get("keep_head", table.get("keep_head", schedule.get("keep_head", True)))
    if start and start.classes and keeps_head and stage == "finetune":
        base = override(base, {"lr": _TUNING_LR})
    base = override(base, schedule)
    chosen = override(base, table) if isinstance(config, Mapping) else load_config(base, config)
    steps_chosen = "steps" in asked or ("steps" in table and "epochs" not in table)
    return override(chosen, asked | ({"epochs": None} if steps_chosen else {}))


def _usable(
    features: Iterable[str], columns: Callable[[list[str]], tuple[str, ...]], data: Manifest
) -> list[str]:
    return [feature for feature in features if set(columns([feature])) <= set(data.columns)]
