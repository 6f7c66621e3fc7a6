"""The settings of a training run, and the presets that fill them in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, get_args

from fractalgen.generator.io.scene import Scale
from fractalgen.generator.io.shards.manifest import Manifest
from fractalgen.generator.support.config import load_config, override, read_toml, require
from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features import columns_read, columns_required, declared
from fractalgen.trainer.inference.class_mapping import match
from fractalgen.trainer.models import BACKBONES, backbone_class
from fractalgen.trainer.models.device import Precision
from fractalgen.trainer.weights.format import Weights

Stage = Literal["pretrain", "finetune"]
OptimiserName = Literal["muon", "adamw", "sgd"]
Schedule = Literal["linear", "steps", "constant"]
Settings = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    model: ModelSpec = field(default_factory=ModelSpec)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    steps: int = 1000
    epochs: float | None = None
    """Replaces ``steps``: the number of times that the training points are seen, if every crop is full."""
    batch: int = 4
    """Crops a step, over all processes."""
    micro_batch: int | None = None
    """Crops that run at once; their gradients accumulate over a step. By default, as many as fit."""
    optimiser: OptimiserName = "muon"
    lr: float = 0.006
    weight_decay: float = 0.02
    warmup: float = 0.04
    """The share of the run over which the learning rate rises."""
    schedule: Schedule = "linear"
    """After the warm-up: down to zero, times 0.3 at 2/9, 4/9, 6/9 and 8/9 of the run, or constant."""
    clip: float = 5.0
    """The greatest norm of a step's gradient."""
    balance: float = 0.5
    """How much more often crops are centred on rare classes: 0 not at all, 1 until all are alike."""
    class_weighting: float = 0.0
    """A point's weight in the loss is its class's share of its crop, to the power of minus this."""
    crops_a_scene: int = 1
    """Crops from a generated scene for each time that its minimum-height grid is computed."""
    smallest_crop: float = 1.0
    """Crops vary in size, from this share of the model's ``points`` to all of them."""
    average: float = 0.0
    """The last share of the run, whose weights are averaged to give those that are validated and kept."""
    smoothing: float = 0.0
    """If above 0, a moving average of the weights is validated and kept instead, with this decay a step."""
    keep_head: bool = True
    """Whether initial weights of the same scale keep their logits for the classes that match."""
    keep_classes: bool = False
    """Whether the model keeps all the initial classes. ``finetune`` turns it on where it can."""
    replay: float = 0.5
    """With ``keep_classes``, the share of the crops that are generated."""
    fraction: float = 1.0
    """The share of the training labels to use."""
    tiles: tuple[str, ...] = ()
    """The names of the training scenes to use; all by default."""
    trusted: tuple[str, ...] = ()
    """The classes that ``predict`` writes by default; all by default."""
    validations: int = 5
    patience: int = 0
    """If above 0, the run ends after this many validations in a row without a gain."""
    seed: int = 0
    precision: Precision = "auto"
    workers: int | None = None
    """Data loader processes: by default none on a CPU, and up to 12 for each GPU."""

    def __post_init__(self) -> None:
        declared(self.model.features)
        for name in ("steps", "epochs", "batch", "micro_batch", "lr", "clip", "validations", "crops_a_scene"):
            value = getattr(self, name)
            require(value is None or value > 0, name, value, "above 0")
        for name in ("weight_decay", "seed", "workers", "patience"):
            value = getattr(self, name)
            require(value is None or value >= 0, name, value, "0 or more")
        for name in ("warmup", "balance", "class_weighting", "average"):
            require(0 <= getattr(self, name) <= 1, name, getattr(self, name), "from 0 to 1")
        for name in ("fraction", "smallest_crop"):
            require(0 < getattr(self, name) <= 1, name, getattr(self, name), "above 0 and at most 1")
        for name in ("smoothing", "replay"):
            require(0 <= getattr(self, name) < 1, name, getattr(self, name), "from 0 to below 1")


class TrainOptions(TypedDict, total=False):
    """The keyword arguments of ``pretrain`` and ``finetune``. None leaves a setting as it is.

    ``model`` is a backbone's name, ``config`` is a TOML file or its contents as a dict, and ``features`` is a
    list of names or the text of ``--features``. The others are the fields of ``TrainConfig``.
    """

    preset: str | None
    config: str | Path | Settings | None
    model: str | None
    features: str | Sequence[str] | None
    augment: Settings | None
    steps: int | None
    epochs: float | None
    batch: int | None
    micro_batch: int | None
    optimiser: OptimiserName | None
    lr: float | None
    weight_decay: float | None
    warmup: float | None
    schedule: Schedule | None
    clip: float | None
    balance: float | None
    class_weighting: float | None
    crops_a_scene: int | None
    smallest_crop: float | None
    average: float | None
    smoothing: float | None
    keep_head: bool | None
    keep_classes: bool | None
    replay: float | None
    fraction: float | None
    tiles: Sequence[str] | None
    trusted: Sequence[str] | None
    validations: int | None
    patience: int | None
    seed: int | None
    precision: Precision | None
    workers: int | None


_PAPER: Settings = {
    "batch": 64,
    "model": {"points": 40_000},
    "optimiser": "sgd",
    "weight_decay": 1e-3,
    "warmup": 0.0,
}
_DEBUG: Settings = {"steps": 10, "batch": 2, "model": {"points": 2000}, "validations": 1}
_BUILDING: Settings = {"epochs": 100, "batch": 4, "keep_head": False}
_SCHEDULES: Mapping[str, Mapping[Stage, Settings]] = {
    "paper": {  # Shinohara: 1.8 million scene views, then 180 epochs
        "pretrain": {**_PAPER, "steps": 1_800_000 // 64, "lr": 0.004, "schedule": "constant"},
        "finetune": {**_PAPER, "epochs": 180, "lr": 0.01, "schedule": "steps", "keep_head": False},
    },
    "building": {"pretrain": _BUILDING, "finetune": _BUILDING},  # Cao and Scaioni
    "debug": {"pretrain": _DEBUG, "finetune": _DEBUG},
}
_PRETRAINING: Mapping[str, Settings] = {"cpu": {"steps": 4000}, "cuda": {"steps": 30_000, "batch": 16}}
_GPU_BATCH, _GPU_EPOCHS, _GPU_MOST_STEPS = 16, 20, 30_000
_TUNING_LR = 0.0005
"""The default learning rate of fine-tuning when a trained head is kept."""


def settings(
    stage: Stage,
    data: Manifest,
    device: str,
    init: Weights | None,
    *,
    inherit_model: bool = True,
    own_defaults: Settings | None = None,
    begun: Settings | None = None,
    **options: Unpack[TrainOptions],
) -> TrainConfig:
    """Each overrides the last: the data's scale, the model of ``init``, the preset, ``config``, the options.

    Args:
        data: A default feature that it has no columns for is left out.
        device: "cpu" or "cuda".
        inherit_model: Whether ``init`` also gives its cells, crops and features.
        own_defaults: Settings that replace those of ``TrainConfig``.
        begun: Settings of a run that is continued, whose defaults may have been others.
    """
    asked: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    preset, config, model = (asked.pop(name, None) for name in ("preset", "config", "model"))
    presets = (*get_args(Scale), *_SCHEDULES)
    require(preset is None or preset in presets, "--preset", preset, f"one of {', '.join(presets)}")
    scale = preset if preset in get_args(Scale) else data.scale
    asked["model"] = {} if model is None else {"name": model}
    if (features := asked.pop("features", None)) is not None:
        names = features.lower().replace(",", " ").split() if isinstance(features, str) else features
        asked["model"]["features"] = [name for name in names if name != "none"]
    table = config if isinstance(config, Mapping) else read_toml(config) if config else {}

    named = table["model"].get("name") if isinstance(table.get("model"), Mapping) else None
    usual = (begun or {}).get("model", {}).get("name") or (init.spec.name if init else BACKBONES[0])
    name = model or named or usual
    spec: dict[str, Any]
    if init and inherit_model and (init.spec.name, init.spec.scale) == (name, scale):
        spec = asdict(init.spec) | {"features": _usable(init.spec.features, columns_required, data)}
    else:
        defaults = backbone_class(name).defaults[scale]
        features = _usable(defaults.features, columns_read, data)
        spec = {"name": name, "scale": scale, **defaults._asdict(), "features": features}
    if data.scoring.coordinates_only:
        spec["features"] = [feature for feature in spec["features"] if not columns_read([feature])]
    length = _PRETRAINING[device] if stage == "pretrain" else _finetuning_length(data, device, spec["points"])
    base = override(TrainConfig(), {"model": spec, **(own_defaults or {}), **length})
    base = override(override(base, begun or {}), schedule := _SCHEDULES.get(preset, {}).get(stage, {}))
    chosen = override(base, table) if isinstance(config, Mapping) else load_config(base, config)
    steps_chosen = "steps" in asked or ("steps" in table and "epochs" not in table)
    chosen = override(chosen, asked | ({"epochs": None} if steps_chosen else {}))
    lr_chosen = "lr" in {*(own_defaults or {}), *schedule, *table, *asked}
    tuning = stage == "finetune" and kept_logits(init, chosen, data)
    return replace(chosen, lr=_TUNING_LR) if tuning and not lr_chosen else chosen


def _finetuning_length(data: Manifest, device: str, crop_points: int) -> Settings:
    """On a GPU, a set too large for the default steps gets larger batches and about 20 epochs."""
    points = sum(data.totals.codes("train").values()) if data.totals and device == "cuda" else 0
    steps = min(_GPU_EPOCHS * points // (_GPU_BATCH * crop_points), _GPU_MOST_STEPS)
    return {"batch": _GPU_BATCH, "steps": steps} if steps > TrainConfig.steps else {}


def kept_logits(init: Weights | None, config: TrainConfig, data: Manifest) -> list[tuple[int, int]]:
    """Pairs of a logit of ``init`` and the class of the data that it now serves; none for a new head.

    This one decision sets the head, the default learning rate, and whether BatchNorm statistics are frozen.
    """
    if not (init and init.classes and config.keep_head and init.spec.scale == config.model.scale):
        return []
    matches = match(init.classes, init.trusted, data.classes, asprs=data.asprs_codes)
    return [(logit, index) for logit, old in enumerate(init.rows) for index in matches[old]]


def _usable(
    features: Iterable[str], columns: Callable[[list[str]], tuple[str, ...]], data: Manifest
) -> list[str]:
    return [feature for feature in features if set(columns([feature])) <= set(data.columns)]
