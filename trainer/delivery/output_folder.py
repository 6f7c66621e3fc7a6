"""The output folder: which files in it are finished, from what, and which are not ours to replace."""

import hashlib
import json
import os
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import Pixels
from fractalgen.generator.io.formats.raster_crs import RasterCrs
from fractalgen.generator.io.formats.vrt import fingerprint
from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.shards.manifest import MALFORMED
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.atomic import publish
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.delivery.inputs import InputFile
from fractalgen.trainer.delivery.rasters import Raster
from fractalgen.trainer.inference.relief import Relief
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
    units: Units
    extent: Extent | None


@dataclass(frozen=True, kw_only=True)
class CompletionRecord:
    """What a file's outputs were made from.

    Attributes:
        settings: The digest of the program's version, the weights, the options and any ``.prj``.
        source: The input's place, from ``OutputFolder.source_of``.
        adjacent: The digests of the files that gave it a buffer.
        outputs: The digest of each output, by name.
        rasters: Those of the outputs that are rasters, by product. A file without a pixel has none.
        classes: The class map that ``evaluate`` scores the copy on by default.
        counts: The number of points by class code.
        kept: The number of points that kept their input class, by the reason.
    """

    settings: str
    source: str
    info: FileInfo
    adjacent: Sequence[str]
    outputs: Mapping[str, str]
    rasters: Mapping[str, Raster]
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
        copied = {file.prj_name: digest_of(file.prj)} if file.prj else {}
        present = set(self._ours(file.outputs, stored.get("outputs", {}), copied))
        with suppress(*MALFORMED):
            if stored["settings"] == settings and stored["info"]["digest"] == digest:
                record = _from_json(stored)
                unmade = {file.raster_name(name) for name in file.products if name not in record.rasters}
                return record if set(file.outputs) <= present | unmade else None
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
        way = os.path.relpath(os.path.realpath(file.path), os.path.realpath(self.path))
        return hashlib.sha256(os.fsencode(way)).hexdigest()

    def deliver(self, file: InputFile, temporaries: Mapping[str, Path], record: CompletionRecord) -> None:
        """Move temporary files to their names. If it is stopped, no output is left without its record."""
        stored = self.stored(file.name)
        kept = {
            name: raster for name, raster in stored.get("rasters", {}).items() if name not in file.products
        }
        fields = vars(record) | {"rasters": kept | dict(record.rasters)}
        self._replace(file.name, fields, file.outputs, temporaries)

    def rasters(self) -> Iterator[tuple[str, Raster]]:
        """Each raster that any run has left here, with its product."""
        records = self.path / STATE / _RECORDS
        for path in filter(Path.is_file, records.rglob("*.json")):
            with suppress(*MALFORMED):
                stored = self.stored(path.relative_to(records).as_posix().removesuffix(".json"))
                yield from (
                    (product, raster)
                    for product, raster in _rasters(stored["rasters"]).items()
                    if (self.path / raster.name).exists()
                )

    def write_mosaics(self, product: str, contents: Mapping[str, bytes]) -> None:
        """Write a product's VRT files, by name, in place of those that it had."""
        key = f"{product}.vrt"
        earlier = self.stored(key).get("outputs", {})
        digests = {name: fingerprint(content) for name, content in contents.items()}
        present = [name for name in earlier if (self.path / name).is_file()]
        unedited = {
            name: earlier[name] for name in present if _output_digest(self.path / name) == earlier[name]
        }
        if unedited != digests:
            temporaries = {name: self.scratch / name for name in contents}
            for name, temporary in temporaries.items():
                temporary.write_bytes(contents[name])
            self._replace(key, {"outputs": digests}, list(unedited | digests), temporaries)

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

    def _replace(
        self, key: str, fields: Mapping[str, Any], names: Sequence[str], temporaries: Mapping[str, Path]
    ) -> None:
        """Remove the outputs of these names, write the record ``key``, and put the new outputs in place."""
        earlier = self.stored(key).get("outputs", {})
        for name in self._ours(
            names, earlier, fields["outputs"]
        ):  # checked again, since the scan may be hours ago
            (self.path / name).unlink()
        fields = {"format_version": FORMAT_VERSION, **fields, "outputs": earlier | fields["outputs"]}
        Folder(self.path / STATE).write(
            f"{_RECORDS}/{key}.json", json.dumps(fields, default=_to_json).encode()
        )
        for name, temporary in temporaries.items():
            try:
                publish(temporary, self.path / name, overwrite=False)
            except FileExistsError as error:
                raise _other_work(self.path / name) from error

    def _ours(self, names: Iterable[str], earlier: Mapping[str, str], coming: Mapping[str, str]) -> list[str]:
        """The outputs that exist. One is refused unless it has the digest that we gave or will give it."""
        present = [name for name in names if os.path.lexists(self.path / name)]
        for name in present:
            path = self.path / name
            if path.is_file() and _output_digest(path) in (earlier.get(name), coming.get(name)):
                continue
            if name in earlier:
                raise FractalgenError(f"{path} was edited after it was written; move it, or delete it")
            raise _other_work(path)
        return present


def _output_digest(path: Path) -> str:
    return fingerprint(path.read_bytes()) if path.suffix == ".vrt" else digest_of(path)


def _other_work(path: Path) -> FractalgenError:
    return FractalgenError(f"{path} exists and holds other work; move it, or choose another --out")


def _overlap(a: Box, b: Box) -> bool:
    return a.west <= b.east and b.west <= a.east and a.south <= b.north and b.south <= a.north


def _to_json(value: Any) -> Any:
    """Arrays are stored as their bytes, since printing them takes longer than writing a small tile."""
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, b64encode(value.tobytes()).decode()]
    return vars(value)


def _array(stored: list[Any]) -> NDArray:
    kind, shape, content = stored
    return np.frombuffer(b64decode(content), kind).reshape(shape).copy()


def _from_json(fields: dict[str, Any]) -> CompletionRecord:
    if extent := fields["info"]["extent"]:
        cell, first, heights = (extent["relief"][name] for name in ("cell", "first", "heights"))
        relief = Relief(cell=cell, first=_array(first), heights=_array(heights))
        arrays = {"bounds": Box(*extent["bounds"]), "lowest": list(map(_array, extent["lowest"]))}
        extent = Extent(**extent | arrays | {"relief": relief})
    info = FileInfo(**fields["info"] | {"extent": extent, "units": Units(**fields["info"]["units"])})
    counts = {int(code): count for code, count in fields["counts"].items()}
    parsed: dict[str, Any] = {"info": info, "counts": counts, "rasters": _rasters(fields["rasters"])}
    return CompletionRecord(**fields | parsed)


def _rasters(fields: dict[str, Any]) -> dict[str, Raster]:
    return {
        product: Raster(name, Pixels(*pixels), cell, RasterCrs(*map(sys.intern, crs)))
        for product, (name, pixels, cell, crs) in fields.items()
    }
