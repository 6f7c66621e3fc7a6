"""Which code is written for each of a model's classes, and which points keep the code they came with."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numba
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import BUILDING, GROUND, NOISE, UNCLASSIFIED, VEGETATION, ClassMap
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.config import require
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.inference.class_mapping import (
    ground_class,
    input_codes,
    taken_for_ground,
    usual_codes,
)

if TYPE_CHECKING:
    from fractalgen.trainer.weights.format import Weights

Keep = str | Iterable[int | str] | None
"""Input codes that stay, as in ``"2,6"`` or ``[2, 6]``, and the words "none" and "withheld"."""
Codes = str | Mapping[str, int | Iterable[int]] | None
"""Codes by the name of a class, as in ``"vegetation=5"`` or ``{"vegetation": 5}``."""
Heights = str | Iterable[float] | None
"""The metres at which medium and high vegetation start, as in ``"0.5,2"`` or ``(0.5, 2)``."""

VEGETATION_HEIGHTS = (0.5, 2.0)
"""Metres above ground at which medium and high vegetation start."""
CERTAIN = 255
"""A probability of 1 in ``Prediction.ground``."""

_CODES, _HIGHEST_CODE = 2**16, 255
_AWAITS_HEIGHT = {len(NOISE): _CODES - 2, len(VEGETATION): _CODES - 1}  # sentinels that no file can hold
_ENTRY = re.compile(r"([^\s=]+)=(\d{1,9}(?:,\d{1,9})*)[,;]?", re.ASCII)


class Prediction(NamedTuple):
    """(n,) arrays by row. The network fills the first three, and the terrain stage completes them.

    Attributes:
        codes: Until the terrain is known, vegetation and noise have sentinels.
        ground: The probability of ground, from 0 to ``CERTAIN``, whichever class won.
        confidence: The probability of the code; 0 for a point that keeps its input code.
        heights: Metres above the terrain; NaN where there is none.
    """

    codes: NDArray[np.uint16]
    ground: NDArray[np.uint8]
    confidence: NDArray[np.floating] | None = None
    heights: NDArray[np.float32] | None = None

    @classmethod
    def empty(cls, rows: int, *, confidence: bool, heights: bool) -> "Prediction":
        return cls(
            np.zeros(rows, np.uint16),
            np.zeros(rows, np.uint8),
            np.zeros(rows, np.float16) if confidence else None,
            np.full(rows, np.nan, np.float32) if heights else None,
        )

    def put(self, rows: NDArray[np.integer], block: "Prediction") -> None:
        rows = rows.astype(np.intp)
        for whole, part in zip(self, block, strict=True):
            if whole is not None and part is not None:
                whole[rows] = part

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

    @classmethod
    def for_weights(cls, weights: "Weights", **options: Any) -> Self:
        """The rules of a trained model, with the options of ``of``."""
        assert weights.classes is not None
        return cls.of(weights.classes, weights.trusted, **options)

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
        chosen, words = _parse_codes(codes, {noise_name: NOISE} | usual), _parse_keep(keep)
        named = tuple(name for name in usual if all_classes or name in trusted or name in chosen)
        unclassified = 0 if usual.get(ground_name) == (UNCLASSIFIED,) else UNCLASSIFIED
        written = {
            name: chosen.get(name, usual[name]) if name in named else (unclassified,) for name in usual
        }
        ground = written[ground_name][0] if ground_name in written else GROUND
        if (
            ground == unclassified
        ):  # the model's ground is not told from the rest, so only kept ground is left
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
            vegetation_heights=_parse_heights(vegetation_heights),
        )

    @property
    def needs_heights(self) -> bool:
        return any(len(codes) > 1 for codes in self.written.values())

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

    def decide(self, probabilities: NDArray[np.float32], given: NDArray[np.uint16]) -> Prediction:
        """Choose codes from (n, classes) probabilities and the (n,) input codes.

        Classes that are written as one code pool their probabilities.
        """
        codes = [c[0] if len(c) == 1 else _AWAITS_HEIGHT[len(c)] for c in self.written.values()]
        choices, choice_of = np.unique(np.array(codes, np.uint16), return_inverse=True)
        decided, ground, confidence = (
            given.copy(),
            np.zeros(len(given), np.uint8),
            np.zeros(len(given), np.float32),
        )
        by_class = np.ascontiguousarray(probabilities.T)
        _decide(by_class, choice_of, choices, self._keeps, self.ground, decided, ground, confidence)
        return Prediction(decided, ground, confidence)

    def split_by_height(self, codes: NDArray[np.uint16], heights: NDArray[np.float32]) -> None:
        """Replace the sentinels, given (n,) heights in metres. With NaN, vegetation is high and noise low."""
        for choices in {choices for choices in self.written.values() if len(choices) > 1}:
            rows = np.flatnonzero(codes == _AWAITS_HEIGHT[len(choices)])
            height = heights.take(rows)
            if len(choices) == len(NOISE):
                above = [height > 0]
            else:
                above = [~(height < start) for start in self.vegetation_heights]
            level = np.sum(above, axis=0, dtype=np.uint8)
            codes[rows] = np.array(choices, np.uint16).take(level)

    def _withheld(self, scene: Scene) -> NDArray[np.bool_]:
        flagged = self.keeps_withheld and "withheld" in scene.columns
        return scene.columns["withheld"] if flagged else np.zeros(len(scene), np.bool_)

    @cached_property
    def _keeps(self) -> NDArray[np.bool_]:
        keeps = np.full(_CODES, self.rewritten is not None)
        keeps[list(self.rewritten or ())] = False
        keeps[list(self.kept)] = True
        return keeps


@numba.njit(cache=True, nogil=True)
def _decide(
    probabilities: NDArray,
    choice_of: NDArray,
    choices: NDArray,
    keeps: NDArray,
    ground_code: int,
    codes: NDArray,
    ground: NDArray,
    confidence: NDArray,
) -> None:
    sums = np.zeros(len(choices), np.float32)
    for i in range(len(codes)):
        if keeps[codes[i]]:
            ground[i] = CERTAIN * (codes[i] == ground_code)
            continue
        for column in range(len(choice_of)):
            sums[choice_of[column]] += probabilities[column, i]
        best, most = 0, np.float32(0)
        for choice in range(len(sums)):
            if sums[choice] > most:
                best, most = choice, sums[choice]
            if choices[choice] == ground_code:
                ground[i] = min(sums[choice] * CERTAIN + 0.5, CERTAIN)
            sums[choice] = 0
        codes[i], confidence[i] = choices[best], most


def _parse_codes(codes: Codes, usual: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    chosen: dict[str, tuple[int, ...]] = {}
    names = {name.lower(): name for name in usual}
    if isinstance(codes, Mapping):
        listed = {name: own if isinstance(own, Iterable) else [own] for name, own in codes.items()}
        codes = " ".join(f"{name}={','.join(map(str, own))}" for name, own in listed.items())
    for word in re.sub(r"\s*([=,])\s*(?=\d)", r"\1", codes or "").split():
        if (entry := _ENTRY.fullmatch(word)) is None:
            raise FractalgenError(f'cannot read {word!r} in --codes; write it as "vegetation=5 building=6"')
        name, given = names.get(entry[1].lower()), tuple(map(int, entry[2].split(",")))
        if name is None:
            raise FractalgenError(f"the model has no class {entry[1]!r}; choose from {', '.join(usual)}")
        if name in chosen:
            raise FractalgenError(f"--codes names {name} twice; name it once")
        if len(given) not in (1, len(usual[name])):
            split = f", or {len(usual[name])} from low to high" if len(usual[name]) > 1 else ""
            raise FractalgenError(f"--codes gives {name} {len(given)} codes; give one{split}")
        if max(given) > _HIGHEST_CODE:
            raise FractalgenError(f"--codes gives {name} {max(given)}; give a code up to {_HIGHEST_CODE}")
        chosen[name] = given
    return chosen


def _parse_keep(keep: Keep) -> list[str]:
    text = keep if isinstance(keep, str) else ",".join(map(str, () if keep is None else keep))
    words = re.findall(r"[^\s,;]+", text.lower())
    for word in words:
        if word not in ("none", "withheld") and not (re.fullmatch("[0-9]{1,5}", word) and int(word) < _CODES):
            raise FractalgenError(f'cannot read {word!r} in --keep; give codes as in "2,6", or none')
    return words


def _parse_heights(heights: Heights) -> tuple[float, float]:
    if heights is None:
        return VEGETATION_HEIGHTS
    try:
        medium, high = map(float, re.findall(r"[^\s,;]+", heights) if isinstance(heights, str) else heights)
    except (TypeError, ValueError):
        medium = high = np.nan
    require(
        0 <= medium <= high < np.inf, "--vegetation-heights", heights, 'two rising heights, as in "0.5,2"'
    )
    return medium, high
