"""``fractalgen export``: one scene as a file that other tools open, or a whole set for another trainer."""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fractalgen.generator.io.formats import las, ply
from fractalgen.generator.io.formats.layouts import (
    LAYOUTS,
    Arrays,
    feature_columns,
    scene_arrays,
    write_arrays,
)
from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.support.atomic import TEMPORARY, atomic_write, publish, write_error
from fractalgen.generator.support.claim import claim, difference
from fractalgen.generator.support.cluster import cluster, local_workers, results
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import progress, say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

DESCRIPTION = "fractalgen-export.json"
INDEX = "scenes.jsonl"

_WRITERS = {".laz": las.write_scene, ".las": las.write_scene, ".ply": ply.write_scene}
_SMALL_JOB_POINTS = 30_000_000
"""Fewer are written by the calling process, since starting workers would take longer."""
_LONGEST_NAME = 80
_BRIGHT_SHARE = 0.99


def export(shards: str | Path | Shards, scene: int, out: str | Path) -> None:
    """Write a scene with ASPRS classes, and its raw codes and instances as the fields "code" and "instance".

    The file appears whole or not at all, and one that exists is refused.
    """
    out = Path(out)
    if (suffix := out.suffix.lower()) not in _WRITERS:
        raise FractalgenError(f"{out} has the suffix {suffix!r}; end it in {', '.join(_WRITERS)}")
    if out.exists():
        raise FractalgenError(f"{out} exists; choose another name, or delete it")
    shards = shards if isinstance(shards, Shards) else Shards(shards)
    points = shards.read(scene)
    with atomic_write(out) as temporary:
        _WRITERS[suffix](temporary, points, shards.manifest.classes)
    say(f"wrote {len(points):,} points to {out}")


def export_set(
    shards: str | Path | Shards,
    out: str | Path,
    *,
    layout: str,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Write every scene into a folder, as another project reads it. Run again, it adds what is missing.

    Args:
        layout: "pointcept" or "open3d-ml".
        workers: Local processes; by default one a core. With 1, the work is done in this process.
        scheduler: The address of an existing Dask cluster, whose workers see the shards and ``out``.
    """
    require(layout in LAYOUTS, "layout", layout, " or ".join(LAYOUTS))
    shards, folder = shards if isinstance(shards, Shards) else Shards(shards), Folder(out)
    if folder.local is None:
        raise FractalgenError(f"{folder} is not on a disk, where {layout} reads; name a local folder")
    job, manifest = _Export(shards, folder.local, layout), shards.manifest
    small = workers is None and shards.totals.points < _SMALL_JOB_POINTS
    workers = 1 if small else min(local_workers(workers), len(manifest.boundaries) - 1)
    tasks = (partial(job.write, scenes) for scenes in manifest.shards())

    with claim(folder, DESCRIPTION, job.check_description), ExitStack() as stack:
        if (needed := job.missing_bytes()) > folder.free_bytes():
            raise FractalgenError(
                f"the export needs {needed / 1e9:,.1f} GB and {folder} has {folder.free_bytes() / 1e9:,.1f} "
                "free; free some space, or choose another folder"
            )
        folder.write(DESCRIPTION, json.dumps(job.description(), indent=2).encode())
        advance = stack.enter_context(progress("scenes", len(shards)))
        if workers == 1 and scheduler is None:
            outcomes: Iterable[list[dict[str, Any]]] = (task() for task in tasks)
        else:
            outcomes = results(stack.enter_context(cluster(workers, scheduler)), tasks)
        records = []
        for written in outcomes:
            records += written
            advance(len(written))
        records.sort(key=lambda record: record["scene"])
        folder.write(INDEX, "".join(json.dumps(record) + "\n" for record in records).encode())
    say(f"{folder} holds {len(records):,} scenes for {layout}; {DESCRIPTION} there lists the classes")


@dataclass(frozen=True)
class _Export:
    """The export of one set to one folder. It is small, and is sent to a worker with each task."""

    shards: Shards
    out: Path
    layout: str

    def description(self) -> dict[str, Any]:
        manifest, first = self.shards.manifest, LAYOUTS[self.layout].first_label
        return {
            "layout": self.layout,
            "digest": self.shards.digest,
            "classes": {str(label): name for label, name in enumerate(manifest.classes.names, first)},
            "unlabelled": first - 1,
            "features": [name for names in feature_columns(manifest.columns).values() for name in names],
            "codes": str(manifest.classes),
        }

    def check_description(self) -> None:
        try:
            found = difference(json.loads((self.out / DESCRIPTION).read_bytes()), self.description())
        except ValueError:
            found = f"a damaged {DESCRIPTION}"
        if found:
            raise FractalgenError(f"{self.out} holds another export, with {found}; choose an empty folder")

    def missing_bytes(self) -> float:
        """About how much is still to be written."""
        columns = {name: np.zeros(1, COLUMNS[name]) for name in self.shards.manifest.columns}
        point = Scene(xyz=np.zeros((1, 3)), codes=np.zeros(1, np.uint16), columns=columns)
        a_point = sum(array.nbytes for array in self._files("train", "", point, np.zeros(3), 1).values())
        done = sum(len(Folder(self.out / _safe(split)).names()) for split in self.shards.manifest.splits)
        return a_point * self.shards.totals.points * (1 - done / len(self.shards))

    def write(self, scenes: range) -> list[dict[str, Any]]:
        """The task: write those of a shard's scenes that are missing, and give each one's line of the index.

        A scene without points is left out, since no reader can sample from it.
        """
        splits = [name for name, held in self.shards.manifest.splits.items() if scenes[0] in held]
        filled = [index for index in scenes if self.shards.info(index).points]
        return [self._write_scene(_safe(split), index) for split in splits for index in filled]

    def _write_scene(self, split: str, index: int) -> dict[str, Any]:
        info = self.shards.info(index)
        name, origin = _safe(f"{index:07d} {info.name}"), info.chunk_bounds[:, 0].min(0)
        files = partial(self._files, split, name, origin=origin)
        nothing = Scene(xyz=np.zeros((0, 3)), codes=np.zeros(0, np.uint16))
        entries = dict.fromkeys("/".join(path.split("/")[:2]) for path in files(nothing, brightest=1))
        if missing := [entry for entry in entries if not (self.out / entry).exists()]:
            parts = map(partial(files, brightest=self._brightest(index)), self.shards.read_parts(index))
            try:
                with TemporaryDirectory(TEMPORARY, ".", self.out) as scratch:
                    write_arrays(Path(scratch), parts, info.points)
                    for entry in missing:
                        publish(Path(scratch, entry), self.out / entry)
            except OSError as error:
                raise write_error(self.out / missing[-1], error) from error
        facts = {"name": info.name, "label": info.label, "points": info.points, "origin": origin.tolist()}
        return {"scene": index, "path": list(entries)[-1], **facts}

    def _files(self, split: str, name: str, scene: Scene, origin: np.ndarray, brightest: float) -> Arrays:
        layout = LAYOUTS[self.layout]
        labels = self.shards.manifest.classes.indices(scene.codes) + layout.first_label
        return layout.files(split, name, scene_arrays(scene, labels, origin, brightest))

    def _brightest(self, index: int) -> int:
        """The 99th percentile of a scene's intensities. Sensors fill anything from 8 to 16 of their bits."""
        if "intensity" not in self.shards.manifest.columns:
            return 1
        parts = (part.columns["intensity"] for part in self.shards.read_parts(index))
        below = np.cumsum(sum(np.bincount(part, minlength=2**16) for part in parts))
        return max(int(np.searchsorted(below, _BRIGHT_SHARE * below[-1])), 1)


def _safe(name: str) -> str:
    """A name that is one part of a path on every system, with nothing that a glob pattern would read."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", name)[:_LONGEST_NAME].strip("_") or "unnamed"
