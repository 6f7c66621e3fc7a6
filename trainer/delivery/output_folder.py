"""The output folder: which files in it are finished, from what, and which are not ours to replace."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.shards.manifest import MALFORMED
from fractalgen.generator.support.atomic import publish
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.delivery.inputs import InputFile
from fractalgen.trainer.inference.tile import Extent

STATE = ".fractalgen"
"""The hidden folder, in the output folder, of the completion records, the lock and the temporary files."""
FORMAT_VERSION = 1

_RECORDS = "receipts"  # the name that existing output folders have


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    """What one reading of a file found.

    Attributes:
        digest: The SHA-256 of its bytes.
        assumed: Whether metres were assumed.
    """

    digest: str
    points: int
    assumed: bool
    extent: Extent | None


@dataclass(frozen=True, kw_only=True)
class CompletionRecord:
    """What a file's outputs were made from.

    Attributes:
        settings: The digest of the program's version, the weights and the options.
        source: The input's place, from ``OutputFolder.source_of``.
        adjacent: The digests of the files that gave it a buffer.
        outputs: The digest of each output, by name.
        classes: The class map that ``evaluate`` scores the copy on by default.
        counts: The number of points by class code.
        kept: The number of points that kept their input class, by the reason.
    """

    settings: str
    source: str
    info: FileInfo
    adjacent: Sequence[str]
    outputs: Mapping[str, str]
    classes: str | None
    counts: Mapping[int, int]
    kept: Mapping[str, int]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def recorded_classes(path: Path) -> str | None:
    """The class map that ``predict`` recorded for a file, if it wrote that file."""
    path = path.absolute()
    records = (OutputFolder(out).stored(path.relative_to(out).as_posix()) for out in path.parents)
    return next((record.get("classes") for record in records if record), None)


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    @property
    def scratch(self) -> Path:
        """Temporary files lie beside the outputs, where there is room and a rename puts them in place."""
        return self.path / STATE / "scratch"

    def finished(self, file: InputFile, settings: str, digest: str) -> CompletionRecord | None:
        """The record of outputs that were all made from this input with these settings.

        An output that something else made or changed is refused.
        """
        stored = self.stored(file.name)
        if all(self._holds_ours(file.outputs, stored.get("outputs", {}))):
            with suppress(*MALFORMED):
                if stored["settings"] == settings and stored["info"]["digest"] == digest:
                    return _from_json(stored)
        return None

    def require_same_site(self, file: InputFile, info: FileInfo) -> None:
        """Refuse to replace outputs unless they came from this content, or from this path and this place."""
        stored = self.stored(file.name)
        earlier = stored.get("info") or stored.get("survey")  # the second is its name in the first release
        if not earlier or earlier["digest"] == info.digest:
            return
        same_path = stored.get("source", self.source_of(file)) == self.source_of(file)
        same_place = not earlier["extent"] or (
            info.extent and _overlap(Box(*earlier["extent"]["bounds"]), info.extent.bounds)
        )
        existing = [self.path / name for name in file.outputs if (self.path / name).exists()]
        if existing and not (same_path and same_place):
            raise FractalgenError(
                f"{existing[0]} was made from other points than {file.path}; move it, or choose another --out"
            )

    def source_of(self, file: InputFile) -> str:
        """A digest of the way from here to an input, so that a delivery does not reveal its maker's paths."""
        return hashlib.sha256(
            os.fsencode(os.path.relpath(file.path.resolve(), self.path.resolve()))
        ).hexdigest()

    def deliver(self, file: InputFile, temporaries: Mapping[str, Path], record: CompletionRecord) -> None:
        """Move temporary files to their names. If it is stopped, no output is left without its record."""
        earlier = self.stored(file.name).get("outputs", {})
        self._remove_ours(file.outputs, earlier)
        self._store(file.name, vars(record) | {"outputs": {**earlier, **record.outputs}})
        for name, temporary in temporaries.items():
            self._publish(temporary, name)

    def stored(self, name: str) -> dict[str, Any]:
        """The JSON of an output's record. If that is missing or damaged, the output counts as other work."""
        path = self.path / STATE / _RECORDS / f"{name}.json"
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format_version")) > FORMAT_VERSION:
                raise FractalgenError(f"{path} has format version {version}; upgrade fractalgen")
            return fields | {"outputs": dict(fields["outputs"])}
        except (FileNotFoundError, *MALFORMED):
            return {}

    def _store(self, name: str, fields: Mapping[str, Any]) -> None:
        content = json.dumps({"format_version": FORMAT_VERSION, **fields}, default=_to_json)
        Folder(self.path / STATE).write(f"{_RECORDS}/{name}.json", content.encode())

    def _holds_ours(self, names: Iterable[str], digests: Mapping[str, str]) -> list[bool]:
        """Whether each output exists. One that exists without the digest that we gave it is refused."""
        found = []
        for name in names:
            path = self.path / name
            found.append(os.path.lexists(path))
            if found[-1] and (name not in digests or not path.is_file()):
                raise _other_work(path)
            if found[-1] and digest_of(path) != digests[name]:
                raise FractalgenError(f"{path} was edited after it was written; move it, or delete it")
        return found

    def _remove_ours(self, names: Sequence[str], digests: Mapping[str, str]) -> None:
        """The outputs are checked again, since hours may have passed after the scan."""
        for name in compress(names, self._holds_ours(names, digests)):
            (self.path / name).unlink()

    def _publish(self, temporary: Path, name: str) -> None:
        try:
            publish(temporary, self.path / name, overwrite=False)
        except FileExistsError as error:
            raise _other_work(self.path / name) from error


def _other_work(path: Path) -> FractalgenError:
    return FractalgenError(f"{path} exists and holds other work; move it, or choose another --out")


def _overlap(a: Box, b: Box) -> bool:
    return a.west <= b.east and b.west <= a.east and a.south <= b.north and b.south <= a.north


def _to_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else vars(value)


def _from_json(fields: dict[str, Any]) -> CompletionRecord:
    if extent := fields["info"]["extent"]:
        arrays = {"bounds": Box(*extent["bounds"]), "lowest": list(map(np.array, extent["lowest"]))}
        extent = Extent(**extent | arrays)
    info = FileInfo(**fields["info"] | {"extent": extent})
    counts = {int(code): count for code, count in fields["counts"].items()}
    return CompletionRecord(**fields | {"info": info, "counts": counts})
