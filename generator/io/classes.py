"""Classes, and the maps from a data set's codes to them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.config import require
from fractalgen.generator.support.errors import FractalgenError

IGNORED = -1
"""The class index of a code that a map does not list."""

ASPRS_NAMES = {
    **{0: "never_classified", 1: "unclassified", 2: "ground", 3: "low_vegetation", 4: "medium_vegetation"},
    **{5: "high_vegetation", 6: "building", 7: "low_noise", 8: "key_point", 9: "water", 10: "rail"},
    **{11: "road", 12: "overlap", 13: "wire_guard", 14: "wire", 15: "tower", 16: "insulator", 17: "bridge"},
    **{
        18: "high_noise",
        19: "overhead_structure",
        20: "ignored_ground",
        21: "snow",
        22: "temporal_exclusion",
    },
}
"""The standard classes of LAS 1.4 by code, as one word each, since a class map is split at spaces."""

UNCLASSIFIED, GROUND, BUILDING, WATER, OVERLAP = 1, 2, 6, 9, 12
LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION = 3, 4, 5
LOW_NOISE, HIGH_NOISE = 7, 18
VEGETATION = (LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION)
NOISE = (LOW_NOISE, HIGH_NOISE)
OWN_CODES = 64
"""The first code that ASPRS leaves to users."""

UNLABELLED, OVERLAP_FLAG, WITHHELD = 65_533, 65_534, 65_535
"""The codes of reference points with a negative class or none, and with each of two LAS flags."""

_CODES = 2**16
_EXAMPLE = "ground=2 building=6 other=1,3,4"
_RANGE = r"\d{1,9}(?:-\d{1,9})?"
_LIST = re.compile(rf"{_RANGE}(?:[\s,;]+{_RANGE})*(?=$|[\s,;])", re.ASCII)
_NAME = re.compile(r"[^\s=,;]+")
_ENTRY = re.compile(rf"({_NAME.pattern})\s*=\s*({_LIST.pattern})(?!\s*=)[\s,;]*", re.ASCII)


def parse_codes(text: str) -> tuple[int, ...] | None:
    """The codes of ``"2,3-5"`` in order, each once; None if the text is not such a list."""
    if not _LIST.fullmatch(text):
        return None
    codes: list[int] = []
    for word in re.findall(_RANGE, text):
        first, last = int(word.partition("-")[0]), int(word.rpartition("-")[2])
        if not 0 <= last - first < _CODES:
            return None
        codes += range(first, last + 1)
    return tuple(dict.fromkeys(codes))


def parse_entries(text: str, option: str, example: str) -> list[tuple[str, tuple[int, ...]]]:
    """The names and codes of ``"ground=2 other=1,3-5"``. Spaces, commas or semicolons part the entries.

    Args:
        option, example: What an error calls the text, and what it suggests.
    """
    entries, rest = [], text.strip()
    while rest:
        entry = _ENTRY.match(rest)
        if entry is None or (codes := parse_codes(entry[2])) is None:
            raise FractalgenError(f'cannot read {rest.split()[0]!r} in {option}; write it as "{example}"')
        entries.append((entry[1], codes))
        rest = rest[entry.end() :]
    return entries


def asprs_name(code: int) -> str:
    """A standard class's name in prose, such as "low vegetation"; empty for any other code."""
    return ASPRS_NAMES.get(code, "").replace("_", " ")


@dataclass(frozen=True, kw_only=True)
class PointClass:
    """A class: the raw codes that mean it in a data set, and the ASPRS code that is written for it."""

    name: str
    codes: tuple[int, ...]
    asprs: int


@dataclass(frozen=True)
class ClassMap:
    """The classes of a task, in the order of a model's outputs."""

    classes: tuple[PointClass, ...]

    def __post_init__(self) -> None:
        owners: dict[int, str] = {}
        if len(set(self.names)) < len(self):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise FractalgenError(f"class {twice!r} is listed twice; join its codes with commas")
        for entry in self:
            for code in entry.codes:
                if not 0 <= code < _CODES:
                    raise FractalgenError(f"code {code} of {entry.name!r} is outside 0 to {_CODES - 1}")
                if owners.setdefault(code, entry.name) != entry.name:
                    raise FractalgenError(
                        f"code {code} is in both {owners[code]!r} and {entry.name!r}; list it once"
                    )

    @classmethod
    def of(cls, classes: "Classes") -> "ClassMap":
        """From text, as for ``parse``, or from a mapping such as ``{"ground": 2, "other": [1, 3, 4]}``."""
        if isinstance(classes, str):
            return cls.parse(classes)
        if isinstance(classes, ClassMap):
            return classes
        entries = []
        for name, given in classes.items():
            listed = list(given) if isinstance(given, Iterable) else [given]
            whole = bool(listed) and all(isinstance(code, Integral) for code in listed)
            require(whole, f"the code of {name!r}", given, "a whole number or a list of them")
            require(_NAME.fullmatch(str(name)) is not None, "a class's name", name, "one word")
            codes = tuple(map(int, listed))
            entries.append(PointClass(name=name, codes=codes, asprs=codes[0]))
        require(bool(entries), "the class map", classes, 'as in {"ground": 2, "building": 6}')
        return cls(tuple(entries))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read ``"ground=2 building=6 other=1,3-5"``. The first code of a class is the one written."""
        entries = parse_entries(text, "the class map", _EXAMPLE)
        require(bool(entries), "the class map", text, f'as in "{_EXAMPLE}"')
        return cls(tuple(PointClass(name=name, codes=codes, asprs=codes[0]) for name, codes in entries))

    @classmethod
    def from_json(cls, entries: list[dict[str, Any]]) -> Self:
        return cls(
            tuple(PointClass(name=e["name"], codes=tuple(e["codes"]), asprs=e["asprs"]) for e in entries)
        )

    def to_json(self) -> list[dict[str, Any]]:
        return [{"name": entry.name, "codes": list(entry.codes), "asprs": entry.asprs} for entry in self]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.classes,)  # without the cached table, which would go to every loader worker

    def __len__(self) -> int:
        return len(self.classes)

    def __iter__(self) -> Iterator[PointClass]:
        return iter(self.classes)

    def __str__(self) -> str:
        return " ".join(f"{entry.name}={','.join(map(str, entry.codes))}" for entry in self)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self]

    def written(self, entry: PointClass) -> tuple[int, ...]:
        """A class's ASPRS codes, from low to high: several if it alone stands for all vegetation or noise."""

        def own(entry: PointClass) -> tuple[int, ...]:
            return entry.codes if entry.codes[:1] == (entry.asprs,) else (entry.asprs,)

        for family, whole in ((VEGETATION, HIGH_VEGETATION), (NOISE, LOW_NOISE)):
            if entry.asprs in family and whole in own(entry):
                sharing = [other for other in self if set(family) & set(own(other))]
                return family if sharing == [entry] else (entry.asprs,)
        return (entry.asprs,)

    def indices(self, codes: NDArray[np.integer]) -> NDArray[np.int32]:
        """Each raw code's place in this map, or ``IGNORED``."""
        return self._table.take(codes)

    def to_asprs(self, codes: NDArray[np.integer]) -> NDArray[np.uint16]:
        """Each raw code's ASPRS code, or 0 where the map does not list it."""
        return np.array([*(entry.asprs for entry in self), 0], np.uint16)[self.indices(codes)]

    @cached_property
    def _table(self) -> NDArray[np.int32]:
        table = np.full(_CODES, IGNORED, np.int32)
        for index, entry in enumerate(self):
            table[list(entry.codes)] = index
        return table


Classes = str | Mapping[str, int | Iterable[int]] | ClassMap
"""The ways to give a class map; ``ClassMap.of`` reads them."""
