"""``fractalgen study``: every start, backbone, share of labels and seed of one TOML file.

Each run has a folder named by a hash of what decides it, so running again, also after the file has gained
starts or seeds, does only what is missing.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import get_args

from fractalgen.generator.build import build
from fractalgen.generator.convert import cached
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import fingerprint
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import say
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.evaluation.study_plan import Data, Labels, Plan, StartPlan
from fractalgen.trainer.evaluation.study_report import Result, write_report
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.jobs.evaluate import score
from fractalgen.trainer.models.device import choose_device
from fractalgen.trainer.training.config import Stage, TrainConfig, settings
from fractalgen.trainer.training.distributed import ProcessGroup
from fractalgen.trainer.training.initialisation import ObjectiveName
from fractalgen.trainer.training.run import claimed
from fractalgen.trainer.training.train import train, training_scenes
from fractalgen.trainer.weights.format import Weights


def study(file: str | Path, out: str | Path, *, data: Path | None = None, device: str | None = None) -> str:
    """Run what is missing, write the tables and the plot into ``out``, and return the Markdown table."""
    runner = _Runner(Plan.read(Path(file), data), Path(out), ProcessGroup(choose_device(device)))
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
        return _converted(self.plan.grid.data)

    def check(self) -> None:
        """Meet every fault of the plan and the data now, and not hours in."""
        grid = self.plan.grid
        self.shards.code_counts("val")
        self.shards.code_counts(grid.split)
        for labels in self.plan.labels.values():
            training_scenes(self.shards, labels.tiles)
        for start in self.plan.starts.values():
            if start.data.path:
                _converted(start.data)
            if start.weights:
                held = Weights.load(start.weights).spec.name
                require(grid.models == (held,), "models", grid.models, f"{held} alone, as in {start.weights}")
            if start.recipe == "cad":
                require(Path(start.meshes or "?").is_dir(), "meshes", start.meshes, "a folder of OFF files")
        for stage, model in product(get_args(Stage), grid.models):
            self._settings(stage, self.shards, model)

    def results(self) -> Iterator[Result]:
        grid = self.plan.grid
        for model, (name, start) in product(grid.models, self.plan.starts.items()):
            init = self._first_weights(model, start)
            lr = self._best_rate(model, start, init) if start.tune else None
            for (share, labels), seed in product(
                self.plan.labels.items(), grid.seeds if start.tune else grid.seeds[:1]
            ):
                say(f"{model}, {name}, {share}, seed {seed}")
                weights = self._tuned(model, start, init, labels, seed, lr) if start.tune else init
                assert weights is not None
                yield Result(
                    model=model,
                    start=name,
                    labels=share,
                    seed=seed,
                    lr=weights.provenance["lr"] if start.tune else None,
                    val_miou=self._miou(weights, "val"),
                    miou=self._miou(weights, grid.split),
                    start_digest=init.digest if init else "",
                    digest=weights.digest,
                )

    def _first_weights(self, model: str, start: StartPlan) -> Weights | None:
        if not start.pretrains:
            return Weights.load(start.weights) if start.weights else None
        if start.recipe:
            folder = self.out / "shards" / _named(start.recipe, start.scenes, start.meshes)
            shards = build(
                folder,
                scenes=start.scenes,
                recipe=start.recipe,
                config={"meshes": start.meshes} if start.meshes else None,
            )
        else:
            shards = self.shards if start.own_data else _converted(start.data)
        return self._trained(shards, start.objective, self._settings("pretrain", shards, model), None)

    def _best_rate(self, model: str, start: StartPlan, init: Weights | None) -> float | None:
        labels, seed = next(iter(self.plan.labels.values())), self.plan.grid.seeds[0]
        return max(
            self.plan.grid.rates,
            key=lambda lr: self._miou(self._tuned(model, start, init, labels, seed, lr), "val"),
            default=None,
        )

    def _tuned(
        self, model: str, start: StartPlan, init: Weights | None, labels: Labels, seed: int, lr: float | None
    ) -> Weights:
        config = self._settings("finetune", self.shards, model)
        if init and start.weights:  # a finished model keeps its inputs
            config = replace(config, model=replace(config.model, features=init.spec.features))
        keep_head = config.keep_head and start.keep_head
        config = replace(config, seed=seed, lr=lr or config.lr, keep_head=keep_head, **asdict(labels))
        return self._trained(self.shards, "supervised", config, init)

    def _settings(self, stage: Stage, shards: Shards, model: str) -> TrainConfig:
        """They ignore the start, so that every start gets the same crops and budget."""
        choices = {"preset": self.plan.grid.preset, "config": getattr(self.plan, stage), "model": model}
        return settings(stage, shards.manifest, self.group.device.type, None, **choices)

    def _trained(
        self, shards: Shards, objective: ObjectiveName, config: TrainConfig, init: Weights | None
    ) -> Weights:
        key = (shards.digest, str(shards.manifest.classes), objective, asdict(config), init and init.digest)
        run = self.out / "runs" / _named(config.model.name, *key)
        train(shards, run, objective, config, init, self.group)
        return Weights.load(run)

    def _miou(self, weights: Weights, split: str) -> float:
        folder = Folder(self.out / "scores")
        name = _named(split, weights.digest, self.shards.digest, str(self.shards.manifest.classes)) + ".json"
        if name not in folder.names():
            scores = score(Classifier(weights, self.group.device), self.shards, split)
            folder.write(name, json.dumps(scores.to_json(), indent=2).encode())
        return float(json.loads((self.out / "scores" / name).read_bytes())["miou"])


def _converted(data: Data) -> Shards:
    return cached(data.dataset, data.path, classes=data.classes)


def _named(name: str, *key: object) -> str:
    return f"{name}-{fingerprint(key)[:12]}"
