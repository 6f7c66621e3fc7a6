"""The manifest: what a shard set is made from, how it is cut into shards, and its totals once finished."""

import hashlib
import json
import typing
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.labels import Scoring
from fractalgen.generator.io.scene import COLUMNS, Scale
from fractalgen.generator.support.config import override, require
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

Format = Literal["zarr", "hdf5"]

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
ASSETS = "assets.npz"
CHUNK_POINTS = 4096
MAX_SCENES = 10_000_000
MAX_SCENE_POINTS = 250_000_000
MAX_JSON_BYTES = 2**25

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What reading JSON of the wrong shape can raise."""


def fingerprint(value: object) -> str:
    """The SHA-256 of a value's JSON, with sorted keys and no spaces."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Sums over some scenes. They add up in any order, as shards finish.

    Attributes:
        bytes: The size of the stores.
        columns: Those that every scene has.
        code_counts: For each split, the points of each raw code.
        digest: The sum modulo 2**256 of a hash of each scene's index and content, in hexadecimal.
    """

    points: int = 0
    bytes: int = 0
    columns: tuple[str, ...] = tuple(COLUMNS)
    code_counts: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    digest: str = "0" * 64

    def __add__(self, other: "Totals") -> "Totals":
        counts = dict(self.code_counts)
        for split, added in other.code_counts.items():
            summed = Counter(counts.get(split, {}))
            summed.update(added)
            counts[split] = summed
        return Totals(
            points=self.points + other.points,
            bytes=self.bytes + other.bytes,
            columns=tuple(name for name in self.columns if name in other.columns),
            code_counts=counts,
            digest=f"{(int(self.digest, 16) + int(other.digest, 16)) % 2**256:064x}",
        )

    def codes(self, split: str | None = None) -> dict[int, int]:
        """The points of each raw code, in one split or in all."""
        counts: Counter[int] = Counter()
        for name in self.code_counts if split is None else [split]:
            counts.update(self.code_counts.get(name, {}))
        return dict(sorted(counts.items()))

    def to_json(self) -> dict[str, Any]:
        counts = {split: list(self.codes(split).items()) for split in sorted(self.code_counts)}
        return vars(self) | {"code_counts": counts}

    @classmethod
    def from_json(cls, table: dict[str, Any]) -> Self:
        counts = {split: dict(pairs) for split, pairs in table["code_counts"].items()}
        table = table | {"columns": tuple(table["columns"]), "code_counts": counts}
        return cls(**table)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What ``manifest.json`` holds.

    Attributes:
        source: JSON that decides the content: a recipe and its settings, or a data set and its files.
        program: The version of fractalgen that began the set.
        resolution: The step of the coordinates, in metres.
        stored_columns: The columns that a chunk has room for. ``columns`` are those that every scene fills.
        boundaries: The first scene of each shard, then the number of scenes.
        splits: The scenes of each split. No shard lies in two.
        assets: The SHA-256 of the recipe's stored arrays, if there is a recipe.
        totals: None until every shard is written.
    """

    format_version: int = FORMAT_VERSION
    format: Format
    source: Mapping[str, Any]
    program: str
    scale: Scale
    resolution: float
    stored_columns: tuple[str, ...]
    classes: ClassMap
    splits: Mapping[str, range]
    boundaries: tuple[int, ...]
    assets: str | None = None
    totals: Totals | None = None

    def __post_init__(self) -> None:
        for name, choices in (("format", typing.get_args(Format)), ("scale", typing.get_args(Scale))):
            require(getattr(self, name) in choices, name, getattr(self, name), " or ".join(choices))
        require(0 < self.resolution <= 1, "resolution", self.resolution, "above 0 and at most 1 m")
        for column in self.stored_columns:
            require(column in COLUMNS, "a column", column, f"one of {', '.join(COLUMNS)}")
        require_scene_count(self.scenes)
        require(self.boundaries[0] == 0, "the first scene", self.boundaries[0], "0")
        for scenes in self.shards():
            require(len(scenes) > 0, "a shard", scenes, "one scene or more")
        for split in self.splits.values():
            require(0 <= split.start <= split.stop <= self.scenes, "a split", split, "within the scenes")
        points, most = self.totals.points if self.totals else 0, self.scenes * MAX_SCENE_POINTS
        require(0 <= points <= most, "the number of points", points, f"at most {most:,}")

    @property
    def scenes(self) -> int:
        return self.boundaries[-1]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.totals.columns if self.totals else self.stored_columns

    @property
    def full_source(self) -> dict[str, Any]:
        return with_defaults(self.source)

    @property
    def recipe(self) -> str | None:
        return self.source.get("recipe")

    @property
    def revision(self) -> int | None:
        """The revision of the recipe that made the scenes."""
        return self.full_source.get("revision")

    @property
    def dataset(self) -> str | None:
        return self.source.get("dataset")

    @property
    def generated(self) -> bool:
        """Whether a recipe made the scenes. Otherwise they are real."""
        return self.recipe is not None

    @property
    def asprs_codes(self) -> bool:
        """Whether the raw codes are ASPRS codes, and not a recipe's or a published data set's own."""
        return self.full_source.get("asprs_codes", False)

    @property
    def scoring(self) -> Scoring:
        return override(Scoring(), self.source.get("scoring", {}))

    @cached_property
    def identity(self) -> str:
        """The fingerprint in each shard's index, by which a shard of another set is recognised."""
        return fingerprint([self.format, self.source, self.resolution, self.stored_columns, self.assets])

    def shards(self) -> Iterator[range]:
        """The scenes of each shard."""
        return (range(start, stop) for start, stop in pairwise(self.boundaries))

    def shard_of(self, index: int) -> range:
        place = bisect_right(self.boundaries, index)
        return range(self.boundaries[place - 1], self.boundaries[place])

    def write(self, folder: Folder) -> None:
        table = {entry.name: getattr(self, entry.name) for entry in fields(self)} | {
            "classes": self.classes.to_json(),
            "splits": {name: [split.start, split.stop] for name, split in self.splits.items()},
            "totals": self.totals and self.totals.to_json(),
        }
        table["checksum"] = fingerprint(table)
        lines = ",\n".join(f' "{name}": {json.dumps(value)}' for name, value in table.items())
        write_json(folder, MANIFEST, f"{{\n{lines}\n}}\n".encode())

    def read_assets(self, folder: Folder) -> bytes | None:
        """The content of the recipe's file of arrays, or None if it is missing or damaged."""
        try:
            content = folder.read(ASSETS, 0, folder.size(ASSETS))
        except FileNotFoundError:
            return None
        return content if hashlib.sha256(content).hexdigest() == self.assets else None

    @classmethod
    def read(cls, folder: Folder) -> Self:
        try:
            table = json.loads(folder.read(MANIFEST, 0, MAX_JSON_BYTES))
            if (version := table["format_version"]) <= FORMAT_VERSION:
                return cls._from_json(table)
        except (FileNotFoundError, NotADirectoryError):
            raise FractalgenError(
                f"{folder} holds no shards, as it has no {MANIFEST}; make some with `fractalgen build`"
            ) from None
        except (FractalgenError, *MALFORMED) as error:
            raise FractalgenError(
                f"{folder.show(MANIFEST)} is damaged or is not a manifest of shards ({error}); "
                "restore it, or make the shards again in an empty folder"
            ) from error
        raise FractalgenError(
            f"{folder} has shard format {version}, and this fractalgen reads up to {FORMAT_VERSION}; "
            "upgrade fractalgen"
        )

    @classmethod
    def _from_json(cls, table: dict[str, Any]) -> Self:
        if table.pop("checksum") != fingerprint(table):
            raise ValueError("its checksum is wrong")
        table |= {
            "stored_columns": tuple(table["stored_columns"]),
            "classes": ClassMap.from_json(table["classes"]),
            "splits": {name: range(*ends) for name, ends in table["splits"].items()},
            "boundaries": tuple(table["boundaries"]),
            "totals": table["totals"] and Totals.from_json(table["totals"]),
        }
        return cls(**table)


def with_defaults(source: Mapping[str, Any]) -> dict[str, Any]:
    """A manifest's ``source``, with the keys that the first release did not record."""
    if "recipe" in source:
        return {"recipe": source["recipe"], "revision": 1, **source}
    if "dataset" in source:
        return {**source, "asprs_codes": source.get("asprs_codes", source["dataset"] in ("las", "demo"))}
    return dict(source)


def write_json(folder: Folder, name: str, content: bytes) -> None:
    """Write a manifest or an index, unless it is more than a reader accepts."""
    if len(content) > MAX_JSON_BYTES:
        raise FractalgenError(
            f"{folder.show(name)} would be over {MAX_JSON_BYTES // 2**20} MiB; use fewer or smaller scenes"
        )
    folder.write(name, content)


def require_scene_count(scenes: int) -> None:
    require(1 <= scenes <= MAX_SCENES, "the number of scenes", scenes, f"from 1 to {MAX_SCENES:,}")
