"""The work of converting: which files make which scenes, and writing them as shards."""

import importlib
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from fractalgen.generator.convert.cache import stamp
from fractalgen.generator.convert.corrections import read_corrections, with_originals
from fractalgen.generator.convert.hold_out import hold_out
from fractalgen.generator.convert.tiles import RESOLUTION, guess_scale, parts_of
from fractalgen.generator.datasets import DATASETS
from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats.crs import prj_of
from fractalgen.generator.io.formats.description import SPLITS, Dataset, SceneFiles
from fractalgen.generator.io.formats.files import crs_of
from fractalgen.generator.io.labels import NOT_LABELS, classes_present
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import MANIFEST, Manifest
from fractalgen.generator.io.shards.shard import shard_scenes
from fractalgen.generator.io.shards.writer import SceneSource, open_writer, write_shards
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import say, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import locked

_WHOLE = ".whole"  # the uncut tiles, inside the output until a validation split has been taken from them
_MESHES_A_SHARD = 64
_STORED_SHARE = {".laz": 1.0, ".off": 0.05}  # of a file's size
_UNCOMPRESSED_STORED_SHARE = 0.2
_POINTS_WORTH_WORKERS = 50e6  # when they are only copied from shards


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """The tiles of a folder by split, and ``source``, the JSON that changes whenever their shards would."""

    name: str
    dataset: Dataset
    data: Path
    splits: Mapping[str, list[SceneFiles]]
    official: ClassMap | None
    units: str | None
    source: Mapping[str, Any]

    @classmethod
    def plan(
        cls,
        name: str,
        data: str | Path,
        units: str | None,
        *,
        hold_out: bool,
        before: str | Path | None = None,
    ) -> Self:
        """Check the options and find the files. No points are read.

        Args:
            before: The files that those of ``data`` were edited from. Only the corrections are then labels.
        """
        name, data = name.lower(), Path(data).expanduser().absolute()
        require(name in DATASETS, "the data set", name, f"one of {', '.join(DATASETS)}")
        dataset: Dataset = importlib.import_module(f"fractalgen.generator.datasets.{name}").DATASET
        factors = None if units is None else Units.parse(units).factors.tolist()
        tiles, unsplit = _find(name, dataset, data), "train" if hold_out else "test"
        paths = [path for tile in tiles for path in tile.paths]
        files = stamp([*paths, *filter(None, map(prj_of, paths))], data)
        if before is not None:
            require(name == "las", "the data set", name, "las with --before")
            before = Path(before).expanduser().absolute()
            tiles, dataset = with_originals(tiles, data, before), replace(dataset, read=read_corrections)
            files += stamp([tile.paths[1] for tile in tiles], before)
        splits = {split: [tile for tile in tiles if (tile.split or unsplit) == split] for split in SPLITS}
        source = {
            "dataset": name,
            "files": files,
            "units": factors,
            "scoring": asdict(dataset.scoring),
            "asprs_codes": dataset.asprs_codes,
        }
        return cls(
            name=name,
            dataset=dataset,
            data=data,
            splits={split: members for split, members in splits.items() if members},
            official=dataset.classes(tiles) if callable(dataset.classes) else dataset.classes,
            units=units,
            source=json.loads(json.dumps(source)),
        )

    def write(
        self,
        out: str | Path,
        *,
        classes: Callable[[Shards], ClassMap] | None = None,
        format: str = "zarr",
        **cluster: Any,
    ) -> Shards:
        """Write, continue or repair the shards. The set is unfinished until it has its scale and classes.

        Args:
            classes: Chooses them, given the shards with the official classes or the codes present.
        """

        def complete(shards: Shards) -> Manifest:
            scale = self.dataset.scale or guess_scale(shards)
            present = self.official or classes_present(shards.code_counts(), scale)
            manifest = replace(shards.manifest, scale=scale, classes=present)
            return replace(manifest, classes=classes(Shards(out, manifest))) if classes else manifest

        self._discard_outdated(Folder(out), even_finished=False)
        if "train" not in self.splits or "val" in self.splits or self.dataset.scale == "objects":
            return self._write_tiles(out, complete=complete, format=format, **cluster)
        return self._write_held_out(out, complete, format=format, **cluster)

    def _write_tiles(self, out: str | Path, **options: Any) -> Shards:
        tiles = [tile for members in self.splits.values() for tile in members]
        say(f"converting {self.data}")
        if self.official is None and self.units is None:
            _say_assumed_units([tile.paths[0] for tile in tiles])
        sizes = [sum(map(_stored_bytes, tile.paths)) for tile in tiles]
        if first := next(iter(self.dataset.read(tiles[sizes.index(min(sizes))], self.units)), None):
            options["columns"] = list(first.columns)  # only these can be in every tile
        sources = {
            split: [partial(parts_of, self.dataset, tile, self.units) for tile in members]
            for split, members in self.splits.items()
        }
        return self._store(out, sources, expected_bytes=sum(sizes), **options)

    def _write_held_out(
        self, out: str | Path, complete: Callable[[Shards], Manifest], **options: Any
    ) -> Shards:
        folder = Folder(out)
        staged = folder.show(_WHOLE)
        with open_writer(out, self.source, options["format"]) as writer:
            finished = writer.previous is not None and writer.previous.totals is not None
        if not finished or any(Shards(out).damage()):
            self._discard_outdated(Folder(staged), even_finished=True)
            whole = self._write_tiles(staged, **options)
            if whole.totals.points < _POINTS_WORTH_WORKERS:
                options |= {"workers": 1, "scheduler": None}
            pieces = hold_out(whole, self.dataset.val_share, self._is_label)
            options |= {"columns": whole.manifest.columns, "expected_bytes": whole.totals.bytes}
            self._store(out, pieces, complete=complete, **options)
        elif (manifest := complete(Shards(out))) != writer.previous:
            with locked(folder):
                manifest.write(folder)
        folder.remove(_WHOLE)
        return Shards(out)

    def _is_label(self, code: int) -> bool:
        return (
            code not in NOT_LABELS if self.official is None else any(code in c.codes for c in self.official)
        )

    def _store(self, out: str | Path, splits: Mapping[str, Sequence[SceneSource]], **options: Any) -> Shards:
        size = _MESHES_A_SHARD if self.dataset.scale == "objects" else 1
        shards = {
            split: [scenes[at : at + size] for at in range(0, len(scenes), size)]
            for split, scenes in splits.items()
        }
        return write_shards(
            out,
            shards,
            source=self.source,
            classes=self.official or ClassMap(()),
            scale=self.dataset.scale or "airborne",
            resolution=RESOLUTION,
            **options,
        )

    def _discard_outdated(self, folder: Folder, *, even_finished: bool) -> None:
        """Start afresh where a conversion stopped, most likely at a bad file, and the files have changed."""

        def outdated() -> bool:
            if MANIFEST not in folder.names():
                return False
            old = Manifest.read(folder)
            changed = old.dataset == self.name and old.full_source != self.source
            return changed and (even_finished or old.totals is None)

        if outdated():
            with locked(folder):
                shards = [name for name in folder.names() if shard_scenes(name)]
                for name in [*shards, MANIFEST] if outdated() else []:
                    folder.remove(name)


def _find(name: str, dataset: Dataset, data: Path) -> list[SceneFiles]:
    tiles = []
    with suppress(FileNotFoundError, NotADirectoryError):
        tiles = dataset.tiles(data)
    if not tiles:
        raise FractalgenError(f"found no {name} data in {data}; {dataset.missing.format(data=data)}")
    (_, commonest), copies = Counter((tile.split, tile.name) for tile in tiles).most_common(1)[0]
    if copies > 1:
        raise FractalgenError(f"{data} holds {commonest} {copies} times; give --data the folder of one copy")
    testing = sum(tile.split == "test" for tile in tiles)
    if dataset.size and (len(tiles) < dataset.size or testing < dataset.test_size):
        warn(
            f"{data} holds part of {name}: {len(tiles):,} of its {dataset.size:,} scenes, with {testing:,} "
            f"of the {dataset.test_size:,} for testing, so scores cannot be compared with published ones"
        )
    return tiles


def _say_assumed_units(paths: list[Path]) -> None:
    if silent := [path for path in paths if not crs_of(path).readable]:
        others = f" and {len(silent) - 1:,} more" * (len(silent) > 1)
        warn(f"no CRS gives the units of {silent[0].name}{others}: metres are assumed; --units changes that")


def _stored_bytes(path: Path) -> float:
    return path.stat().st_size * _STORED_SHARE.get(path.suffix.lower(), _UNCOMPRESSED_STORED_SHARE)
