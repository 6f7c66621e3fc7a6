"""``fractalgen study``: every initialisation, backbone, share of labels and seed of one TOML file.

Each run has a folder named by a hash of what decides it, so running again, also after the file has gained
initialisations or seeds, does only what is missing.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, Unpack, get_args

from fractalgen.generator.build import build
from fractalgen.generator.convert import cached
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import fingerprint
from fractalgen.generator.recipes import RECIPES
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import say
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.evaluation.scoring import score_split
from fractalgen.trainer.evaluation.study_plan import Data, InitPlan, LabelShare, Plan
from fractalgen.trainer.evaluation.study_report import StudyResult, StudyRun, write_report
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.objectives import ObjectiveName
from fractalgen.trainer.training.config import Stage, TrainConfig, TrainOptions, settings
from fractalgen.trainer.training.distributed import ProcessGroup, single_process
from fractalgen.trainer.training.run import claimed
from fractalgen.trainer.training.train import train, training_scenes
from fractalgen.trainer.weights.format import Weights


def study(
    file: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    data: str | Path | None = None,
    device: str | None = None,
) -> StudyResult:
    """Run what is missing, and write the tables and the plot into ``out``.

    Args:
        file: A TOML file, or its contents as a dict.
        data: The labelled files, in place of the file's ``data.path``.
    """
    with single_process(device) as group:
        runner = _Runner(Plan.read(file, data), Path(out).expanduser(), group)
        runner.check()
        with claimed(runner.out, {"kind": "study"}):
            return write_report(list(runner.results()), runner.out)


@dataclass(frozen=True, eq=False)
class _Runner:
    plan: Plan
    out: Path
    group: ProcessGroup

    @cached_property
    def shards(self) -> Shards:
        return _converted(self.plan.sweep.data)

    def check(self) -> None:
        """Report every fault of the plan and the data now, and not hours in."""
        sweep = self.plan.sweep
        self.shards.code_counts("val")
        self.shards.code_counts(sweep.split)
        for labels in self.plan.labels.values():
            training_scenes(self.shards, labels.tiles)
        for arm in self.plan.starts.values():
            if arm.data.path:
                _converted(arm.data)
            if arm.weights:
                held = Weights.load(arm.weights).spec.name
                require(sweep.models == (held,), "models", sweep.models, f"{held} alone, as in {arm.weights}")
            if arm.recipe:
                require(arm.recipe in RECIPES, "recipe", arm.recipe, f"one of {', '.join(RECIPES)}")
            if arm.recipe == "cad":
                require(Path(arm.meshes or "?").is_dir(), "meshes", arm.meshes, "a folder of OFF files")
        for stage, model in product(get_args(Stage), sweep.models):
            self._settings(stage, self.shards, model)

    def results(self) -> Iterator[StudyRun]:
        sweep = self.plan.sweep
        for model, (name, arm) in product(sweep.models, self.plan.starts.items()):
            init = self._initial_weights(model, arm)
            lr = self._best_learning_rate(model, arm, init) if arm.tune else None
            for (share, labels), seed in product(
                self.plan.labels.items(), sweep.seeds if arm.tune else sweep.seeds[:1]
            ):
                say(f"{model}, {name}, {share}, seed {seed}")
                weights = self._tuned(model, arm, init, labels, seed, lr) if arm.tune else init
                assert weights is not None
                yield StudyRun(
                    model=model,
                    start=name,
                    labels=share,
                    seed=seed,
                    lr=weights.provenance["lr"] if arm.tune else None,
                    val_miou=self._miou(weights, "val"),
                    miou=self._miou(weights, sweep.split),
                    start_digest=init.digest if init else "",
                    digest=weights.digest,
                )

    def _initial_weights(self, model: str, arm: InitPlan) -> Weights | None:
        if not arm.pretrains:
            return Weights.load(arm.weights) if arm.weights else None
        if arm.recipe:
            folder = self.out / "shards" / _named(arm.recipe, arm.scenes, arm.meshes)
            shards = build(
                folder,
                scenes=arm.scenes,
                recipe=arm.recipe,
                config={"meshes": arm.meshes} if arm.meshes else None,
            )
        else:
            shards = self.shards if arm.own_data else _converted(arm.data)
        return self._trained(shards, arm.objective, self._settings("pretrain", shards, model), None)

    def _best_learning_rate(self, model: str, arm: InitPlan, init: Weights | None) -> float | None:
        labels, seed = next(iter(self.plan.labels.values())), self.plan.sweep.seeds[0]
        return max(
            self.plan.sweep.rates,
            key=lambda lr: self._miou(self._tuned(model, arm, init, labels, seed, lr), "val"),
            default=None,
        )

    def _tuned(
        self, model: str, arm: InitPlan, init: Weights | None, labels: LabelShare, seed: int, lr: float | None
    ) -> Weights:
        keep_head = None if arm.keep_head else False
        config = self._settings("finetune", self.shards, model, init, seed=seed, lr=lr, keep_head=keep_head)
        return self._trained(self.shards, "supervised", replace(config, **asdict(labels)), init)

    def _settings(
        self,
        stage: Stage,
        shards: Shards,
        backbone: str,
        init: Weights | None = None,
        **options: Unpack[TrainOptions],
    ) -> TrainConfig:
        """Every initialisation gets the same features, crops and budget, whatever it was trained with."""
        options |= {"preset": self.plan.sweep.preset, "config": getattr(self.plan, stage), "model": backbone}
        return settings(stage, shards.manifest, self.group.device.type, init, inherit_model=False, **options)

    def _trained(
        self, shards: Shards, objective: ObjectiveName, config: TrainConfig, init: Weights | None
    ) -> Weights:
        key = (shards.digest, str(shards.manifest.classes), objective, asdict(config), init and init.digest)
        run = self.out / "runs" / _named(config.model.name, *key)
        train(shards, run, objective, config, init, self.group)
        return Weights.load(run)

    def _miou(self, weights: Weights, split: str) -> float:
        folder = Folder(self.out / "scores")
        key = (version("fractalgen"), weights.digest, self.shards.digest, str(self.shards.manifest.classes))
        name = _named(split, *key) + ".json"
        if name not in folder.names():
            scores = score_split(Classifier(weights, self.group.device), self.shards, split)
            folder.write(name, json.dumps(scores.to_json(), indent=2).encode())
        return float(json.loads((self.out / "scores" / name).read_bytes())["miou"])


def _converted(data: Data) -> Shards:
    return cached(data.dataset, data.path, classes=data.classes)


def _named(name: str, *key: object) -> str:
    return f"{name}-{fingerprint(key)[:12]}"
