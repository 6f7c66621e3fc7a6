"""The output folder: which files in it are finished, from what, and which are not ours to replace."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fractalgen.generator.io.formats import files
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
        adjacent: The digests of the files that gave it a buffer.
        outputs: The digest of each output, by name.
        classes: The class map that ``evaluate`` scores the copy on by default.
        counts: The number of points by class code.
        kept: The number of points that kept their input class, by the reason.
    """

    settings: str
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
        """The record of outputs that are whole and were made from this input with these settings.

        An output that was made or edited by something else is refused, unless it is no longer readable.
        """
        stored, whole = self.stored(file.name), True
        for name in file.outputs:
            path, expected = self.path / name, stored.get("outputs", {}).get(name)
            if not path.exists():
                whole = False
            elif not expected:
                raise FractalgenError(f"{path} exists and holds other work; move it, or choose another --out")
            elif digest_of(path) != expected:
                if name != file.name or _readable(path):
                    raise FractalgenError(f"{path} was edited after it was written; move it, or delete it")
                whole = False
        with suppress(*MALFORMED):
            if whole and stored["settings"] == settings and stored["info"]["digest"] == digest:
                return _from_json(stored)
        return None

    def deliver(self, file: InputFile, temporaries: Mapping[str, Path], record: CompletionRecord) -> None:
        """Move temporary files to their names. If it is stopped, no output is left without its record."""
        earlier = self.stored(file.name).get("outputs", {})
        for name in file.outputs:
            (self.path / name).unlink(missing_ok=True)
        record = replace(record, outputs={**earlier, **record.outputs})
        content = json.dumps({"format_version": FORMAT_VERSION, **asdict(record)}, default=np.ndarray.tolist)
        Folder(self.path / STATE).write(f"{_RECORDS}/{file.name}.json", content.encode())
        for name, temporary in temporaries.items():
            publish(temporary, self.path / name)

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


def _from_json(fields: dict[str, Any]) -> CompletionRecord:
    if extent := fields["info"]["extent"]:
        arrays = {"bounds": Box(*extent["bounds"]), "lowest": list(map(np.array, extent["lowest"]))}
        extent = Extent(**extent | arrays)
    info = FileInfo(**fields["info"] | {"extent": extent})
    counts = {int(code): count for code, count in fields["counts"].items()}
    return CompletionRecord(**fields | {"info": info, "counts": counts})


def _readable(path: Path) -> bool:
    try:
        return sum(len(part) for part in files.read_parts(path)) > 0
    except FractalgenError:
        return False
