"""From a survey's shards and initial weights to a finished run, which is no worse on held-out labels."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from fractalgen.generator.io.classes import GROUND
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.console import collecting_notices, say, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.data.crops import Crops
from fractalgen.trainer.data.replay import ReplayedCrops
from fractalgen.trainer.evaluation.metrics import Scores
from fractalgen.trainer.evaluation.scoring import score_split
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.models import backbone
from fractalgen.trainer.models.device import choose_dtype
from fractalgen.trainer.objectives.anchored import Anchored
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.training.config import Settings, TrainConfig
from fractalgen.trainer.training.distributed import ProcessGroup
from fractalgen.trainer.training.initialisation import Initialisation, copy_logits
from fractalgen.trainer.training.loop import LEAST_GAIN
from fractalgen.trainer.training.train import (
    Run,
    TrainingResult,
    has_labels,
    pooled_validation,
)
from fractalgen.trainer.tuning import conventions, outcome
from fractalgen.trainer.tuning.label_sets import LabelSets, numbered_as_asprs
from fractalgen.trainer.tuning.outcome import Outcome, labelled_miou
from fractalgen.trainer.tuning.sample import Sample, sample
from fractalgen.trainer.weights.format import WEIGHTS, Weights, transfer

Generate = Callable[[int, int], Shards]
"""Builds a number of survey scenes from a seed."""

_REPLAY_SEED, _CHECK_SEED = 20_260_201, 20_260_202
_REPLAYED_SCENES, _CHECKED_SCENES = 100, 32
_STEPS, _STEPS_LABELS = (200, 4000), 100_000
"""The most steps grow with the root of the number of labels, from this many labels on."""
_DEFAULTS: Settings = {
    "keep_classes": True,
    "batch": 2,
    "optimiser": "adamw",
    "lr": 0.0005,
    "schedule": "constant",
    "weight_decay": 0.0,
    "smoothing": 0.97,
    "class_weighting": 0.5,
    "validations": 8,
    "patience": 4,
}
_NEW_CLASS_HANDICAP = 1.0
"""A new class starts as a copy of the class that the model takes it for, with a logit this much lower."""


@dataclass(frozen=True, kw_only=True)
class TuningResult(TrainingResult):
    """A finished run that kept the initial model's classes. ``outcome`` prints as a table."""

    outcome: Outcome


def can_keep_classes(init: Weights, config: TrainConfig, shards: Shards) -> bool:
    """Whether an airborne model that knows the ground is tuned, with its head, on files with ASPRS codes."""
    manifest, classes = shards.manifest, init.classes
    return (
        config.keep_classes
        and config.keep_head
        and manifest.asprs_codes
        and (init.spec.name, init.spec.scale) == (config.model.name, config.model.scale)
        and config.model.scale == "airborne"
        and classes is not None
        and any(entry.asprs == GROUND for entry in classes)
        and numbered_as_asprs(classes)
    )


def tuning_defaults(shards: Shards) -> Settings:
    counts = shards.code_counts("train")
    labels = sum(counts.get(code, 0) for entry in shards.manifest.classes for code in entry.codes)
    steps = np.clip(_STEPS[0] * math.sqrt(labels / _STEPS_LABELS), *_STEPS)
    return {**_DEFAULTS, "steps": int(round(steps, -2))}


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning:
    """A run that keeps the initial model's classes.

    Attributes:
        mapped: Whether the user gave the class map.
    """

    shards: Shards
    out: Path
    config: TrainConfig
    init: Weights
    group: ProcessGroup
    generate: Generate
    mapped: bool

    def run(self) -> TuningResult:
        run, sets = self._run, self._sets
        scored, heights = self._scored, conventions.vegetation_heights(self._sample)
        weights = run.described(
            initial := self._initial(),
            sets.classes,
            trusted=(*self.init.trusted, *sets.taught),
            scored=sets.scored,
            class_map=str(self.shards.manifest.classes) if self.mapped else None,
        )
        weights = replace(weights, vegetation_heights=heights or self.init.vegetation_heights)
        with run.claimed():
            validate = (lambda weights: labelled_miou(self._held_out(weights))) if scored else None
            run.fit(initial, weights, self._replayed(), validate)
            if self.group.is_main and "outcome" not in Weights.load(self.out).provenance:
                self._finished(Weights.load(self.out)).save(self.out / WEIGHTS)
            self.group.all_reduce(torch.zeros(1))  # the others wait for the weights
        final = Weights.load(self.out)
        result = Outcome(**final.provenance["outcome"])
        if self.group.is_main:
            self._say_outcome(result, final)
        miou = final.provenance.get("val_miou")
        return TuningResult(weights=self.out / WEIGHTS, config=run.config, val_miou=miou, outcome=result)

    @cached_property
    def _run(self) -> Run:
        return Run.of(self.shards, self.out, "supervised", self.config, self.init, self.group)

    @cached_property
    def _sample(self) -> Sample:
        return sample(self._classifier(self.init), self._run.crops)

    @cached_property
    def _sets(self) -> LabelSets:
        assert self.init.classes
        if not self.mapped:
            conventions.require_asprs_ground(self._sample)
        sets = LabelSets.of(self.init.classes, self.shards.manifest.classes, self._run.crops.code_counts)
        if all(len(allowed) == len(sets.classes) for allowed in sets.allowed):
            raise FractalgenError(
                f"the labels {str(sets.labels)!r} tell no class from another; name labelled files"
            )
        return conventions.read_code_1(sets, self._sample).with_unlisted(self._run.crops.code_counts)

    @cached_property
    def _scored(self) -> Shards | None:
        """The shards with the classes that are scored, if their validation split has any."""
        shards = Shards(self.shards.folder.url, replace(self.shards.manifest, classes=self._sets.scored))
        return shards if has_labels(shards, "val") else None

    def _classifier(self, weights: Weights) -> Classifier:
        return Classifier(weights, self.group.device, self.config.precision)

    def _held_out(self, weights: Weights, group: ProcessGroup | None = None) -> Scores:
        assert self._scored
        return pooled_validation(self._scored, self.config, group or self.group, weights)

    def _initial(self) -> Initialisation:
        config, sets, init = self.config, self._sets, self.init
        torch.default_generator.manual_seed(config.seed)
        classes = (*init.rows, *sets.new)
        dtype = choose_dtype(self.group.device, config.precision)
        model = Supervised(backbone(config.model), config.augment, dtype, classes, config.class_weighting)
        notes = transfer(init, model.backbone, model.parts)
        parents = [self._mistaken_for(index) for index in sets.new]
        copy_logits(init, [*range(len(init.rows)), *parents], model, shared=False)
        model.head.bias.data[len(init.rows) :] -= _NEW_CLASS_HANDICAP
        added = ", ".join(sets.classes.names[index] for index in sets.new)
        notes.append("head kept for all its classes" + (f" (new classes: {added})" if added else ""))
        return Initialisation(Anchored(model, sets.allowed, sets.new, parents), classes, True, notes)

    def _mistaken_for(self, new: int) -> int:
        """The logit of the class that the initial model most often gives to a new class's points."""
        init, found = self.init, self._sample
        assert init.classes
        given = found.predicted[np.isin(found.codes, self._sets.classes.classes[new].codes)]
        votes = [np.isin(given, init.classes.written(init.classes.classes[i])).sum() for i in init.rows]
        return int(np.argmax(votes))

    def _replayed(self) -> Crops:
        config, survey = self._run.config, replace(self._run.crops, classes=self._sets.labels)
        if not (count := min(math.ceil(config.steps * config.batch * config.replay), _REPLAYED_SCENES)):
            return survey
        shards = self.generate(count, _REPLAY_SEED + 2 * config.seed)
        generated = replace(
            survey,
            shards=shards,
            scenes=range(count),
            classes=shards.manifest.classes,
            crops_a_scene=2,  # so that their grids are cached
            east_limits={},
        )
        own = {field.name: getattr(survey, field.name) for field in fields(survey) if field.init}
        return ReplayedCrops(**own, generated=generated, share=config.replay)

    def _finished(self, tuned: Weights) -> Weights:
        """The weights to deliver, with the outcome in their provenance. One process does this alone."""
        held_out: outcome.Changes = {}
        helped, facts = True, {}
        if self._scored:
            alone = ProcessGroup(self.group.device)
            before, after = self._held_out(self.init, alone), self._held_out(tuned, alone)
            if band := conventions.ground_band(sample(self._classifier(tuned), self._run.crops)):
                banded = self._held_out(replace(tuned, ground_band=band), alone)
                if labelled_miou(banded) > labelled_miou(after):
                    tuned, after = replace(tuned, ground_band=band), banded
            if not (helped := labelled_miou(after) > labelled_miou(before) + LEAST_GAIN):
                heights, provenance = tuned.vegetation_heights, {**tuned.provenance, "step": 0}
                tuned, after = replace(self.init, vegetation_heights=heights, provenance=provenance), before
            held_out, facts = outcome.held_out_changes(before, after), {"val_miou": labelled_miou(after)}
        result = Outcome(held_out=held_out, generated=self._check(tuned) if helped else {}, helped=helped)
        return replace(tuned, provenance={**tuned.provenance, **facts, "outcome": asdict(result)})

    def _check(self, tuned: Weights) -> outcome.Changes:
        """The untaught classes on generated scenes that were not trained on."""
        shards = self.generate(min(self._run.config.steps, _CHECKED_SCENES), _CHECK_SEED)
        before, after = map(self._classifier, (self.init, tuned))
        if not {*before.required, *after.required} <= set(shards.manifest.columns):
            return {}
        with collecting_notices():
            scores = [score_split(classifier, shards, "train") for classifier in (before, after)]
        untaught = set(before.classes.names) - set(self._sets.taught)
        return outcome.generated_changes(scores[0], scores[1], untaught)

    def _say_outcome(self, result: Outcome, final: Weights) -> None:
        if bands := outcome.describe_bands(final):
            say(f"heights learnt from the labels: {bands}")
        if not result.held_out:
            warn("no labels are held out, so nothing shows whether tuning helped; add labelled tiles to val")
        if not result.helped:
            warn(f"tuning did not help on the held-out labels, so {self.out} keeps the initial weights")
        if result.forgotten:
            names = ", ".join(result.forgotten)
            warn(f"on generated scenes, {names} got worse; add labels for that, or give a lower --lr")
