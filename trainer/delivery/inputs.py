"""The input files of a delivery, and the names of their outputs."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.classes import NOISE
from fractalgen.generator.io.formats import files, las
from fractalgen.generator.io.formats.crs import Crs, prj_of
from fractalgen.generator.io.formats.las.copy import place_extras
from fractalgen.generator.io.formats.las.file import LasFile
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError

_WAVEFORMS = (".WDP", ".WDZ", ".wdp", ".wdz")
_DECOMPRESSED, _HIGH_NOISE = "decompressed", "high-noise"


@dataclass(frozen=True, kw_only=True)
class InputFile:
    """A point file, as a source for the pipeline.

    Attributes:
        name: That of its copy in the output folder.
        products: The rasters that are made of it: any of "dtm", "dsm" and "chm".
        companions: The files of waveforms and the ``.prj`` beside it, each with the name of its copy.
        prj: That ``.prj``. Of the files that share one, the first has it as a companion.
    """

    path: Path
    units: str | None
    name: str
    products: tuple[str, ...] = ()
    companions: tuple[tuple[Path, str], ...] = ()
    prj: Path | None = None

    @property
    def outputs(self) -> list[str]:
        return [self.name, *map(self.raster_name, self.products), *(name for _, name in self.companions)]

    @property
    def prj_name(self) -> str:
        """The name of the copy of ``prj``, which readers find by that of the classified copy."""
        return posixpath.splitext(self.name)[0] + ".prj"

    def raster_name(self, product: str) -> str:
        return posixpath.splitext(self.name)[0] + (".tif" if product == "dtm" else f"_{product}.tif")

    @cached_property
    def crs(self) -> Crs:
        return files.crs_of(self.path)

    def require_room(self, extras: Sequence[str]) -> None:
        """Refuse extra dimensions that the copy could not take."""
        if files.format_of(self.path) is las:
            place_extras(LasFile(self.path), extras)

    def parts(self, folder: Path) -> Iterator[Scene]:
        """All points in metres. A LAZ leaves its records in ``folder``, so that it is decompressed once."""
        if files.format_of(self.path) is not las:
            return files.read_parts(self.path, units=self.units)
        opened = LasFile(self.path)
        records = _saving(opened.records(), folder / _DECOMPRESSED) if opened.compressed else opened.records()
        scenes = las.unpack(opened, records, self.units)
        return scenes if opened.wide else _noting_high_noise(scenes, folder / _HIGH_NOISE)

    def fit_noise(self, folder: Path, codes: NDArray[np.uint16]) -> None:
        """Point formats 0 to 5 reserve code 18, so there all noise is 7, unless it came as 18."""
        if (folder / _HIGH_NOISE).exists():
            low, high = NOISE
            codes[np.setdiff1d(np.flatnonzero(codes == high), np.fromfile(folder / _HIGH_NOISE, np.intp))] = (
                low
            )

    def copy(
        self, folder: Path, target: Path, codes: NDArray[np.uint16], extras: Mapping[str, NDArray]
    ) -> None:
        """Write the file with new codes and extra dimensions. ``folder`` is the one that ``parts`` had."""
        if (folder / _DECOMPRESSED).exists():
            las.copy_with_classes(self.path, target, codes, extras, decoded=folder / _DECOMPRESSED)
        else:
            files.copy_with_classes(self.path, target, codes, extras)


def _saving(parts: Iterator[NDArray[np.uint8]], path: Path) -> Iterator[NDArray[np.uint8]]:
    with path.open("wb") as file:
        for part in parts:
            file.write(part.data)
            yield part


def _noting_high_noise(scenes: Iterator[Scene], path: Path) -> Iterator[Scene]:
    with path.open("wb") as file:
        start = 0
        for scene in scenes:
            file.write((start + np.flatnonzero(scene.codes == NOISE[-1])).tobytes())
            start += len(scene)
            yield scene


def list_inputs(
    inputs: Sequence[Path], out: Path, *, products: Sequence[str] = (), units: str | None = None
) -> list[InputFile]:
    """List each input once. Outputs that would collide, or land on an input, are refused."""
    listed: dict[Path, InputFile] = {}
    resolved = out.resolve()
    for given in inputs:
        found = {given: Path(given.name)}
        if given.is_dir():
            inner = resolved != given.resolve() and resolved.is_relative_to(given.resolve())
            found = {
                path: path.relative_to(given)
                for path in files.point_files(given)
                if not (inner and path.parent.resolve().is_relative_to(resolved))
            }
        if not found:
            raise FractalgenError(f"{given} holds no LAS, LAZ, PLY or text points; name a folder that does")
        for path, name in found.items():
            listed.setdefault(path.resolve(), _input_file(path, name, products, units))
    copied = set()
    for key, file in sorted(listed.items(), key=lambda entry: entry[1].name):
        if file.prj and (companion := (file.prj, file.prj_name)) not in copied:
            copied.add(companion)
            listed[key] = replace(file, companions=(*file.companions, companion))
    _refuse_clashes(listed, out)
    return sorted(listed.values(), key=lambda file: file.name)


def _input_file(path: Path, name: Path, products: Sequence[str], units: str | None) -> InputFile:
    if name.name.lower().endswith(".copc.laz"):  # readers go by the name, and the copy is plain LAZ
        name = name.with_name(name.name[: -len(".copc.laz")] + name.suffix)
    beside = {suffix.lower(): suffix for suffix in _WAVEFORMS if path.with_suffix(suffix).is_file()}
    return InputFile(
        path=path,
        units=units,
        name=name.as_posix(),
        products=tuple(products),
        prj=prj_of(path),
        companions=tuple((path.with_suffix(s), name.with_suffix(s).as_posix()) for s in beside.values()),
    )


def _refuse_clashes(listed: Mapping[Path, InputFile], out: Path) -> None:
    owners: dict[str, InputFile] = {}
    for file in listed.values():
        for name in file.outputs:
            if (out / name).resolve() in listed:
                raise FractalgenError(
                    f"{out / name} is an input and would be overwritten; choose another --out"
                )
            if (owner := owners.setdefault(name.casefold(), file)) is not file:
                raise FractalgenError(
                    f"{owner.path} and {file.path} would both give {out / name}; rename one of them"
                )
