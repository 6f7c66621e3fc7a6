"""Which code is written for each of a model's classes, and which points keep the code they came with."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import (
    GROUND,
    NOISE,
    UNCLASSIFIED,
    VEGETATION,
    ClassMap,
)
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.class_mapping import taken_for_ground

VEGETATION_HEIGHTS = (0.5, 2.0)
"""Metres above ground at which medium and high vegetation start."""
SURE_GROUND = 0.7
"""The probability from which a ground point shapes the terrain."""
DOUBTFUL_GROUND = 2**16 - 3
"""The stand-in for the code of other ground points."""

_CODES, _HIGHEST_CODE = 2**16, 255
_AWAITS_HEIGHT = {len(NOISE): _CODES - 2, len(VEGETATION): _CODES - 1}  # stand-ins that no file can hold
_ENTRY = re.compile(r"([^\s=]+)=(\d{1,9}(?:,\d{1,9})*)[,;]?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class OutputCodes:
    """The rules that turn a model's probabilities into a file's codes.

    Attributes:
        written: For each class in the model's order, its code. Vegetation has three and noise two, which
            the height above ground decides between.
        noise: The codes of isolated points below and above the rest.
        ground: The code of the points that the terrain is made from.
        kept: Input codes that stay, beside those that ``keeps_foreign`` protects.
        keeps_foreign: Noise, and codes above 1 that are never written, stay.
    """

    written: Mapping[str, tuple[int, ...]]
    noise: tuple[int, ...]
    ground: int
    kept: tuple[int, ...]
    keeps_foreign: bool
    keeps_withheld: bool

    @classmethod
    def of(
        cls,
        classes: ClassMap,
        trusted: Collection[str],
        *,
        keep: str | None = None,
        codes: str | None = None,
        all_classes: bool = False,
    ) -> Self:
        usual = {entry.name: classes.written(entry) for entry in classes}
        noise = next((name for name in usual if usual[name] == NOISE), "noise")
        chosen = _parse_codes(codes, {noise: NOISE} | usual)
        written = {
            name: chosen.get(name, usual[name] if all_classes or name in trusted else (UNCLASSIFIED,))
            for name in usual
        }
        ground = next((written[name][0] for name in usual if usual[name] == (GROUND,)), GROUND)
        for entry in classes:
            if taken_for_ground(entry, trusted) and not all_classes and entry.name not in chosen:
                written[entry.name] = (ground,)
        words = _parse_keep(keep)
        return cls(
            written=written,
            noise=chosen.get(noise, NOISE),
            ground=GROUND if ground == UNCLASSIFIED else ground,
            kept=tuple(sorted({int(word) for word in words if word.isdecimal()})),
            keeps_foreign="none" not in words,
            keeps_withheld="none" not in words or "withheld" in words,
        )

    @property
    def needs_heights(self) -> bool:
        return any(len(codes) > 1 for codes in self.written.values())

    def require_room(self, highest: int, holder: str) -> None:
        """Refuse if a code would not fit in ``holder``, a file whose codes end at ``highest``."""
        for name, codes in [*self.written.items(), ("noise", self.noise)]:
            if max(codes) > highest:
                raise FractalgenError(
                    f"{holder} holds class codes up to {highest}, and {name} is written as {max(codes)}; "
                    f'choose a lower code, as in --codes "{name}=1"'
                )

    def keeps(self, codes: NDArray[np.uint16]) -> NDArray[np.bool_]:
        return self._keeps.take(codes)

    def hides(self, scene: Scene) -> NDArray[np.bool_]:
        """Which points the network must not see: noise and withheld points that stay as they are."""
        hidden = np.zeros(len(scene), np.bool_)
        for code in NOISE:
            if self._keeps[code]:
                hidden |= scene.codes == code
        if self.keeps_withheld and "withheld" in scene.columns:
            hidden |= scene.columns["withheld"]
        return hidden

    def decide(
        self, probabilities: NDArray[np.float32], given: NDArray[np.uint16]
    ) -> tuple[NDArray[np.uint16], NDArray[np.float32]]:
        """(n,) codes and their probabilities, from (n, classes) probabilities and the input's codes.

        Vegetation, noise and doubtful ground get stand-ins, until the terrain is known. A point that keeps
        its code has probability 0.
        """
        codes = [c[0] if len(c) == 1 else _AWAITS_HEIGHT[len(c)] for c in self.written.values()]
        outcomes, outcome_of = np.unique(np.array(codes, np.uint16), return_inverse=True)
        decided, confidence = given.copy(), np.zeros(len(given), np.float32)
        _decide(np.ascontiguousarray(probabilities.T), outcome_of, outcomes, self._keeps, decided, confidence)
        doubtful = (decided == self.ground) & (confidence > 0) & (confidence < SURE_GROUND)
        np.putmask(decided, doubtful, DOUBTFUL_GROUND)
        return decided, confidence

    def settle(self, codes: NDArray[np.uint16], heights: NDArray[np.float32]) -> None:
        """Replace the stand-ins by (n,) heights in metres. With none, vegetation is high and noise low."""
        for choices in {choices for choices in self.written.values() if len(choices) > 1}:
            rows = np.flatnonzero(codes == _AWAITS_HEIGHT[len(choices)])
            height = heights.take(rows)
            if len(choices) == len(NOISE):
                above = [height > 0]
            else:
                above = [~(height < start) for start in VEGETATION_HEIGHTS]
            level = np.sum(above, axis=0, dtype=np.uint8)
            codes[rows] = np.array(choices, np.uint16).take(level)

    @cached_property
    def _keeps(self) -> NDArray[np.bool_]:
        keeps = np.full(_CODES, self.keeps_foreign)
        keeps[[0, UNCLASSIFIED, *(code for codes in self.written.values() for code in codes)]] = False
        keeps[list(NOISE)] = self.keeps_foreign
        keeps[list(self.kept)] = True
        return keeps


@numba.njit(cache=True, nogil=True)
def _decide(
    probabilities: NDArray,
    outcome_of: NDArray,
    outcomes: NDArray,
    keeps: NDArray,
    codes: NDArray,
    sure: NDArray,
) -> None:
    sums = np.zeros(len(outcomes), np.float32)
    for i in range(len(codes)):
        if keeps[codes[i]]:
            continue
        for column in range(len(outcome_of)):
            sums[outcome_of[column]] += probabilities[column, i]
        best, most = 0, np.float32(0)
        for outcome in range(len(sums)):
            if sums[outcome] > most:
                best, most = outcome, sums[outcome]
            sums[outcome] = 0
        codes[i], sure[i] = outcomes[best], most


def _parse_codes(text: str | None, usual: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    chosen: dict[str, tuple[int, ...]] = {}
    names = {name.lower(): name for name in usual}
    for word in re.sub(r"\s*([=,])\s*(?=\d)", r"\1", text or "").split():
        if (entry := _ENTRY.fullmatch(word)) is None:
            raise FractalgenError(f'cannot read {word!r} in --codes; write it as "vegetation=5 building=6"')
        name, codes = names.get(entry[1].lower()), tuple(map(int, entry[2].split(",")))
        if name is None:
            raise FractalgenError(f"the model has no class {entry[1]!r}; choose from {', '.join(usual)}")
        if name in chosen:
            raise FractalgenError(f"--codes names {name} twice; name it once")
        if len(codes) not in (1, len(usual[name])):
            split = f", or {len(usual[name])} from low to high" if len(usual[name]) > 1 else ""
            raise FractalgenError(f"--codes gives {name} {len(codes)} codes; give one{split}")
        if max(codes) > _HIGHEST_CODE:
            raise FractalgenError(f"--codes gives {name} {max(codes)}; give a code up to {_HIGHEST_CODE}")
        chosen[name] = codes
    return chosen


def _parse_keep(text: str | None) -> list[str]:
    words = re.findall(r"[^\s,;]+", (text or "").lower())
    for word in words:
        if word not in ("none", "withheld") and not (re.fullmatch("[0-9]{1,5}", word) and int(word) < _CODES):
            raise FractalgenError(f'cannot read {word!r} in --keep; give codes as in "2,6", or none')
    return words
