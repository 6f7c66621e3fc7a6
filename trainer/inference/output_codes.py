"""Which code is written for each of a model's classes, and which points keep the code they came with."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import BUILDING, GROUND, NOISE, UNCLASSIFIED, VEGETATION, ClassMap
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.class_mapping import (
    ground_class,
    input_codes,
    is_outdoor,
    roles_of,
    taken_for_ground,
    usual_codes,
)
from fractalgen.trainer.inference.code_options import Codes as Codes
from fractalgen.trainer.inference.code_options import Heights as Heights
from fractalgen.trainer.inference.code_options import Keep as Keep
from fractalgen.trainer.inference.code_options import chosen_codes, parse_heights, parse_keep
from fractalgen.trainer.inference.evidence import (
    CERTAIN,
    PASSED,
    ROLE,
    ROLES,
    TERRAIN,
    WET,
    Evidence,
    Role,
    weigh,
)

if TYPE_CHECKING:
    from fractalgen.trainer.weights.format import Weights

VEGETATION_HEIGHTS = (0.5, 2.0)
"""Metres above ground at which medium and high vegetation start."""

_CODES = 2**16
_AWAITS_HEIGHT = {len(NOISE): _CODES - 2, len(VEGETATION): _CODES - 1}  # sentinels that no file can hold
_COARSEST_INDOOR_CELL = 0.1  # metres


class Prediction(NamedTuple):
    """Arrays by row. The network fills the first three, and the terrain stage completes them.

    Attributes:
        codes: Until the terrain is known, each point's likeliest code off it, with sentinels for vegetation
            and noise.
        confidence: The probability of the code; 0 for a point that keeps its input code.
        heights: Metres above the terrain; NaN where there is none.
    """

    codes: NDArray[np.uint16]
    evidence: Evidence
    confidence: NDArray[np.floating] | None = None
    heights: NDArray[np.float32] | None = None

    @classmethod
    def empty(cls, rows: int, *, confidence: bool, heights: bool) -> "Prediction":
        return cls(
            np.zeros(rows, np.uint16),
            np.zeros((rows, 4), np.uint8),
            np.zeros(rows, np.float16) if confidence else None,
            np.full(rows, np.nan, np.float32) if heights else None,
        )

    def put(self, rows: NDArray[np.integer], block: "Prediction") -> None:
        rows = rows.astype(np.intp)
        for whole, part in zip(self._packed(), block._packed(), strict=True):
            if whole is not None and part is not None:
                whole[rows] = part

    def take(self, rows: NDArray[np.integer]) -> "Prediction":
        """Copies of some rows, without their heights."""
        rows = rows.astype(np.intp)
        confidence = None if self.confidence is None else self.confidence.take(rows).astype(np.float32)
        return Prediction(self.codes.take(rows), self.evidence.take(rows, axis=0), confidence)

    def _packed(self) -> tuple[NDArray | None, ...]:
        """With each point's evidence as one word, which is quicker to move."""
        return self.codes, self.evidence.view(np.uint32)[:, 0], self.confidence, self.heights

    def first(self, count: int) -> "Prediction":
        return Prediction._make(None if values is None else values[:count] for values in self)


@dataclass(frozen=True, kw_only=True)
class OutputCodes:
    """The rules that turn a model's probabilities into a file's codes.

    Attributes:
        written: The code of each class, in the model's order. Vegetation has three and noise two, and the
            height above ground decides between them.
        named: The classes that are written as themselves, and not as unclassified or ground.
        outliers: The codes of outliers below, beside and above the survey.
        ground: The code of the points that the terrain is made from.
        kept: The input codes that the user asked to keep.
        rewritten: The other input codes that never stay; None if none stays.
        noise: The input codes that mean noise.
        vegetation_heights: The metres above ground at which medium and high vegetation start.
        roles: What each class is to the terrain stage. Empty if the network's classes are final.
        ground_band: The metres above the terrain at which ground ends and vegetation starts, if a model has
            learned that.
        fine_tuned: Whether the model learned from a real survey's labels.
    """

    written: Mapping[str, tuple[int, ...]]
    named: tuple[str, ...]
    outliers: tuple[int, int, int]
    ground: int
    kept: tuple[int, ...]
    rewritten: tuple[int, ...] | None
    noise: tuple[int, ...]
    keeps_withheld: bool
    vegetation_heights: tuple[float, float] = VEGETATION_HEIGHTS
    roles: tuple[Role, ...] = ()
    ground_band: float | None = None
    fine_tuned: bool = False

    @classmethod
    def for_weights(cls, weights: "Weights", *, vegetation_heights: Heights = None, **options: Any) -> Self:
        """The rules of a trained model, with the options of ``of``."""
        assert weights.classes is not None
        heights = weights.vegetation_heights if vegetation_heights is None else vegetation_heights
        rules = cls.of(weights.classes, weights.trusted, vegetation_heights=heights, **options)
        if weights.spec.cell <= _COARSEST_INDOOR_CELL:
            return replace(rules, roles=())
        return replace(rules, ground_band=weights.ground_band, fine_tuned=_fine_tuned(weights.provenance))

    @classmethod
    def of(
        cls,
        classes: ClassMap,
        trusted: Collection[str],
        *,
        keep: Keep = None,
        codes: Codes = None,
        all_classes: bool = False,
        vegetation_heights: Heights = None,
    ) -> Self:
        usual, ground_name = usual_codes(classes), ground_class(classes)
        noise_name = next((name for name in usual if usual[name] == NOISE), "noise")
        chosen, words = chosen_codes(codes, {noise_name: NOISE} | usual), parse_keep(keep)
        named = tuple(name for name in usual if all_classes or name in trusted or name in chosen)
        unclassified = 0 if usual.get(ground_name) == (UNCLASSIFIED,) else UNCLASSIFIED
        written = {
            name: chosen.get(name, usual[name]) if name in named else (unclassified,) for name in usual
        }
        ground = written[ground_name][0] if ground_name in written else GROUND
        told = ground_name in written and ground != unclassified
        if not told:  # the model's ground is not told from the rest, so only kept ground is left
            ground = GROUND
        rewritten = set(range(BUILDING + 1))
        for entry in classes:
            if entry.name not in named and taken_for_ground(entry, trusted):
                written[entry.name] = (ground,)
            elif entry.name in named and entry.name != noise_name:
                rewritten |= {*input_codes(entry), *usual[entry.name]}
        noise = tuple(code for code in NOISE if code not in rewritten)
        rewritten |= {code for codes in written.values() for code in codes} - set(noise)
        found = chosen.get(noise_name, usual.get(noise_name, noise or (unclassified,)))
        return cls(
            written=written,
            named=named,
            outliers=(found[0], unclassified, found[-1]),
            ground=ground,
            kept=tuple(sorted({int(word) for word in words if word.isdecimal()})),
            rewritten=None if "none" in words else tuple(sorted(rewritten)),
            noise=noise,
            keeps_withheld="none" not in words or "withheld" in words,
            vegetation_heights=VEGETATION_HEIGHTS
            if vegetation_heights is None
            else parse_heights(vegetation_heights),
            roles=roles_of(classes, written, ground) if told and is_outdoor(classes) else (),
        )

    @property
    def needs_terrain(self) -> bool:
        return bool(self.roles) or any(len(codes) > 1 for codes in self.written.values())

    @property
    def grows_ground(self) -> bool:
        """Otherwise the ground is final: the input's, or what the network says."""
        return bool(self.roles) and self.ground not in self.kept

    def asks_for_high_noise(self, codes: Codes) -> bool:
        """Whether the model or the option gives code 18 a meaning, even in a format that reserves it."""
        return NOISE[-1] not in self.noise or str(NOISE[-1]) in re.findall(r"\d+", str(codes))

    def require_room(self, highest: int, holder: str) -> None:
        """Refuse if a code would not fit in ``holder``, a file whose codes end at ``highest``."""
        for name, codes in [*self.written.items(), ("noise", self.outliers)]:
            if max(codes) > highest:
                raise FractalgenError(
                    f"{holder} holds class codes up to {highest}, and {name} is written as {max(codes)}; "
                    f'choose a lower code, as in --codes "{name}=1"'
                )

    def keeps(self, codes: NDArray[np.uint16]) -> NDArray[np.bool_]:
        return self._keeps.take(codes)

    def hides(self, scene: Scene) -> NDArray[np.bool_]:
        """Which points the network must not see: the noise and withheld points that keep their class."""
        hidden = self._withheld(scene)
        for code in self.noise:
            if self._keeps[code]:
                hidden = hidden | (scene.codes == code)
        return hidden

    def count_kept(self, scene: Scene) -> Counter[str]:
        """The number of points that keep their input class, by the reason."""
        withheld = self._withheld(scene)
        reasons = Counter({"withheld": int(np.count_nonzero(withheld))})
        counts = np.bincount(scene.codes[self.keeps(scene.codes) & ~withheld])
        for code in np.flatnonzero(counts).tolist():
            why = "noise" if code in self.noise else "the model writes no such class"
            reasons[f"code {code} ({'--keep' if code in self.kept else why})"] = int(counts[code])
        return +reasons

    def decide(self, probabilities: NDArray[np.float32], scene: Scene) -> Prediction:
        """Weigh the (n, classes) probabilities of a scene's points. Classes of one code pool theirs."""
        count, given = len(scene), scene.codes
        found = Prediction(
            np.empty(count, np.uint16), np.zeros((count, 4), np.uint8), np.empty(count, np.float32)
        )
        codes, evidence, confidence, _ = found
        assert confidence is not None
        weigh(np.ascontiguousarray(probabilities.T), *self._choices, evidence, codes, confidence)
        if {"return_number", "number_of_returns"} <= scene.columns.keys():
            number = scene.columns["return_number"]
            evidence[:, PASSED] = (number > 0) & (number < scene.columns["number_of_returns"])
        kept = np.flatnonzero(self.keeps(given))
        codes[kept], confidence[kept], evidence[kept] = given[kept], 0, 0
        if not self.roles and self.ground in self.kept:
            codes[(codes == self.ground) & (given != self.ground)] = self.outliers[1]
        final = kept if self.roles else slice(None)
        evidence[final, ROLE] = np.where(codes[final] == self.ground, Role.GROUND.value, Role.FINAL.value)
        return found

    def settle(self, found: Prediction, roles: NDArray[np.uint8]) -> None:
        """Make codes and confidences final, given the heights and the (n,) roles from the terrain stage.

        Where the height is NaN, vegetation is high and noise low.
        """
        codes, evidence, confidence, heights = found
        assert heights is not None
        if self.ground_band is not None and self.grows_ground:
            plants, ground = roles == Role.VEGETATION.value, roles == Role.GROUND.value
            roles[plants & (heights < self.ground_band)] = Role.GROUND
            roles[ground & (heights > self.ground_band)] = Role.VEGETATION
        changed = np.flatnonzero(roles != evidence[:, ROLE])
        codes[changed] = self._code_of_role.take(roles[changed])
        if confidence is not None:
            role, terrain, wet = roles[changed], evidence[changed, TERRAIN], evidence[changed, WET]
            chance = wet * (role == Role.WATER) + (terrain - wet) * (role == Role.GROUND) * self.grows_ground
            confidence[changed] = chance / CERTAIN
        _split(codes, heights, *self._levels, *self.vegetation_heights)

    def _withheld(self, scene: Scene) -> NDArray[np.bool_]:
        flagged = self.keeps_withheld and "withheld" in scene.columns
        return scene.columns["withheld"] if flagged else np.zeros(len(scene), np.bool_)

    @cached_property
    def _keeps(self) -> NDArray[np.bool_]:
        keeps = np.full(_CODES, self.rewritten is not None)
        keeps[list(self.rewritten or ())] = False
        keeps[list(self.kept)] = True
        return keeps

    @cached_property
    def _pending(self) -> list[int]:
        """Each class's code, or its sentinel."""
        return [own[0] if len(own) == 1 else _AWAITS_HEIGHT[len(own)] for own in self.written.values()]

    @cached_property
    def _choices(self) -> tuple[NDArray[np.intp], NDArray[np.uint8], NDArray[np.uint16]]:
        """The arguments of ``weigh``."""
        roles = np.array(self.roles or [Role.OTHER] * len(self.written), np.uint8)
        off_terrain, choice_of = ~np.isin(roles, [Role.GROUND, Role.WATER]), np.full(len(roles), -1)
        choices, choice_of[off_terrain] = np.unique(np.array(self._pending)[off_terrain], return_inverse=True)
        return choice_of, roles, np.array(choices.tolist() or [self.outliers[1]], np.uint16)

    @cached_property
    def _code_of_role(self) -> NDArray[np.uint16]:
        """The code of a point that the terrain stage gives a role. Of several classes, the lowest code."""
        codes = np.full(ROLES, self.outliers[1], np.uint16)
        for code, role in sorted(zip(self._pending, self.roles, strict=False), reverse=True):
            codes[role] = code
        codes[Role.OTHER], codes[Role.NOISE] = self.outliers[1], _AWAITS_HEIGHT[len(NOISE)]
        codes[Role.GROUND] = self.ground if self.grows_ground else self.outliers[1]
        return codes

    @cached_property
    def _levels(self) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
        """The codes of vegetation and of noise, from low to high."""
        plants = next((own for own in self.written.values() if len(own) == len(VEGETATION)), VEGETATION)
        return np.array(plants, np.uint16), np.array(self.outliers[::2], np.uint16)


@numba.njit(cache=True, nogil=True)
def _split(
    codes: NDArray, heights: NDArray, plants: NDArray, noise: NDArray, medium: float, high: float
) -> None:
    """Replace the sentinels."""
    for i, height in enumerate(heights):
        if codes[i] == _CODES - 1:
            codes[i] = plants[2 - int(0 < medium > height) - int(0 < high > height)]
        elif codes[i] == _CODES - 2:
            codes[i] = noise[int(height > 0)]


def _fine_tuned(provenance: Mapping[str, Any] | None) -> bool:
    """Whether weights, or those that they started from, took a step on a real data set."""
    if not provenance:
        return False
    real = "dataset" in provenance.get("data", {}) and provenance.get("step") != 0
    return real or _fine_tuned(provenance.get("init"))
