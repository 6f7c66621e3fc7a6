"""The one engine that writes shards, for recipes and real data sets alike.

The manifest is written first, as a plan. Each shard is then one task, which checks the shard if it is there
and writes it if it is not or is damaged. The manifest is written again last, with the totals. So the same
call begins a set, continues it after any interruption, and repairs it. A finished set that is extended keeps
its manifest until the last step, so it stays readable if the extension is given up.

``write_shards`` takes a list of scenes. ``open_writer`` and ``Writer`` are its two steps, for ``build``,
which plans more scenes than it can list.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import metadata
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

import numpy as np

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.scene import COLUMNS, Scale, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import MANIFEST, Format, Manifest, Totals, with_defaults
from fractalgen.generator.io.shards.shard import INDEX_SUFFIX, DamagedShardError, Shard, shard_scenes
from fractalgen.generator.support.claim import claim, difference
from fractalgen.generator.support.cluster import cluster, local_workers, results
from fractalgen.generator.support.console import progress, say, warn
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

SceneSource = Scene | Callable[[], Iterable[Scene]]
"""A scene, or a picklable function that yields one in parts. The first part gives the name and label."""

_ShardResult = tuple[int, Totals, DamagedShardError | None]
"""A shard's scene count and totals, and why it had to be written."""

SMALL_JOB_SECONDS = 6.0
"""Less work than this is done in the calling process, since starting workers would take longer."""

_CONVERTED_BYTES_PER_SECOND = 10e6
_CHECKED_BYTES_PER_SECOND = 500e6


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Roughly what a whole set takes: its size, and its time on one core."""

    bytes: float
    seconds: float


def write_shards(
    out: str | Path,
    splits: Mapping[str, Sequence[Sequence[SceneSource]]],
    *,
    source: Mapping[str, Any],
    classes: ClassMap,
    scale: Scale = "airborne",
    resolution: float = 0.001,
    columns: Sequence[str] = tuple(COLUMNS),
    expected_bytes: float = 0,
    complete: Callable[[Shards], Manifest] = attrgetter("manifest"),
    format: str = "zarr",
    workers: int | None = None,
    scheduler: str | None = None,
) -> Shards:
    """Write, continue or repair a shard set, as in ``write_shards(out, {"train": [[a, b], [c]]}, ...)``.

    A worker holds one scene at a time, at about 30 bytes a point plus one part, and its shard's compressed
    chunks. Points are stored in spatial order, not the input's.

    Args:
        splits: For each split, its shards; for each shard, which is one task, its scenes.
        source: JSON that decides the scenes, such as files, sizes, times and options. A folder with shards
            from another source, or with any other work, is refused.
        classes: Raw codes are stored, so the map can be changed in the finished manifest.
        resolution: The step of the coordinates, in metres. A scene may reach 2**31 steps from its middle.
        columns: The columns to keep. The set gets those of them that every scene has; each of the others
            costs a little time, so name only those that can occur.
        expected_bytes: A guess at the set's size (about 5 bytes a point). Too little disk is refused at once,
            and a small set is written without starting workers.
        complete: Gives the manifest to record, where the classes or the scale depend on the stored points.
            The set is unfinished until it returns.
        workers: Local processes; by default one a core. With 1, the work is done in this process.
        scheduler: The address of a Dask cluster whose workers see ``out`` and the sources' files.
    """
    sources = [scene for shards in splits.values() for shard in shards for scene in shard]
    ends = list(accumulate((sum(map(len, shards)) for shards in splits.values()), initial=0))
    cost = Cost(bytes=expected_bytes, seconds=expected_bytes / _CONVERTED_BYTES_PER_SECOND)
    with open_writer(out, source, format) as writer:
        plan = Manifest(
            format=cast(Format, format),
            source=writer.source,
            program=program(),
            scale=scale,
            resolution=resolution,
            stored_columns=tuple(name for name in COLUMNS if name in columns),
            classes=classes,
            splits={name: range(ends[place], ends[place + 1]) for place, name in enumerate(splits)},
            boundaries=tuple(
                accumulate((len(s) for shards in splits.values() for s in shards if s), initial=0)
            ),
        )
        if (old := writer.previous) and _layout(old) != _layout(plan):
            raise FractalgenError(f"{out} holds other scenes; choose another folder, or delete it")
        writer.begin(plan, cost)
        totals = writer.fill(plan, sources.__getitem__, cost, workers, scheduler)
        return writer.finish(complete(Shards(out, replace(plan, totals=totals))), totals)


def _layout(manifest: Manifest) -> tuple[object, ...]:
    return manifest.identity, manifest.boundaries, manifest.splits


@cache
def program() -> str:
    return metadata.version("fractalgen")


@contextmanager
def open_writer(out: str | Path, source: Mapping[str, Any], format: str) -> Iterator["Writer"]:
    """Hold a folder that is empty or has shards of this source and format, and refuse any other."""
    folder, source = Folder(out), json.loads(json.dumps(source))
    with claim(folder, MANIFEST, partial(_previous, folder, source, format)) as previous:
        yield Writer(folder, previous, previous.source if previous else source)


def _previous(folder: Folder, source: Mapping[str, Any], format: str) -> Manifest:
    old = Manifest.read(folder)
    made, asked = old.full_source | {"format": old.format}, with_defaults(source) | {"format": format}
    if not old.generated:  # a recipe's revision says when its scenes change, and a reader has none
        made["fractalgen"], asked["fractalgen"] = old.program, program()
    elif old.recipe == asked.get("recipe") and old.revision != asked["revision"]:
        raise FractalgenError(
            f"{folder} holds scenes of revision {old.revision} of the {old.recipe} recipe, and this "
            f"fractalgen makes revision {asked['revision']}; use them as they are, or choose another folder"
        )
    if told := difference(made, asked):
        raise FractalgenError(f"{folder} holds shards made with {told}; choose another folder, or delete it")
    return old


@dataclass(frozen=True)
class Writer:
    """A claimed folder, and the manifest that it held. Call ``begin``, ``fill`` and ``finish`` in turn.

    ``source`` is the one to record. A set that is continued keeps its own, since its shards are marked by it.
    """

    folder: Folder
    previous: Manifest | None
    source: Mapping[str, Any]

    def stored(self) -> list[range]:
        """The scenes of each shard that has an index, sound or not, in order."""
        names = sorted(name for name in self.folder.names() if name.endswith(INDEX_SUFFIX))
        return list(filter(None, map(shard_scenes, names)))

    def written(self, plan: Manifest) -> set[range]:
        """The plan's shards that have an index."""
        return set(plan.shards()).intersection(self.stored())

    def begin(self, plan: Manifest, cost: Cost) -> None:
        """Check the room on the disk and record the plan, unless the folder holds a finished set."""
        needed = cost.bytes * (1 - sum(map(len, self.written(plan))) / plan.scenes)
        if needed > (free := self.folder.free_bytes()):
            raise FractalgenError(
                f"the shards need about {needed / 1e6:,.0f} MB and {self.folder} has "
                f"{free / 1e6:,.0f} MB free; free some space, or choose another folder"
            )
        if (old := self.previous) is None or (old.totals is None and old.boundaries != plan.boundaries):
            plan.write(self.folder)
        planned = set(plan.shards())
        for name in self.folder.names():  # an earlier plan may have cut the same scenes otherwise
            scenes = shard_scenes(name)
            if scenes and scenes.start < plan.scenes and scenes not in planned:
                self.folder.remove(name)

    def fill(
        self,
        plan: Manifest,
        source_of: Callable[[int], SceneSource],
        cost: Cost,
        workers: int | None,
        scheduler: str | None,
    ) -> Totals:
        """Check or write every shard. ``source_of`` is called in this process, shortly before each task."""
        done = sum(map(len, self.written(plan))) / plan.scenes
        seconds = cost.seconds * (1 - done) + cost.bytes * done / _CHECKED_BYTES_PER_SECOND
        small = workers is None and seconds < SMALL_JOB_SECONDS
        workers = 1 if small else min(local_workers(workers), len(plan.boundaries) - 1)
        tasks = (
            partial(_ensure, Shard(self.folder, plan, scenes), [*map(source_of, scenes)], program())
            for scenes in plan.shards()
        )
        totals = Totals()
        was_finished = self.previous and self.previous.totals and self.previous.scenes == plan.scenes
        with ExitStack() as stack:
            advance = stack.enter_context(progress("scenes", plan.scenes))
            if workers == 1 and scheduler is None:
                outcomes: Iterable[_ShardResult] = (task() for task in tasks)
            else:
                _compile(Shard(self.folder, plan, range(1)))
                outcomes = results(stack.enter_context(cluster(workers, scheduler)), tasks)
            for scenes, added, damage in outcomes:
                if damage and (was_finished or not damage.file.endswith(INDEX_SUFFIX)):
                    say(f"repaired: {damage.file} {damage.fault}")
                totals += added
                advance(scenes, f"{totals.points:,} points")
        return totals

    def finish(self, plan: Manifest, totals: Totals) -> Shards:
        old = self.previous
        if old and old.totals and old.scenes == plan.scenes and old.totals.digest != totals.digest:
            warn("the digest has changed: the repaired scenes differ from those first written")
        if (finished := replace(plan, totals=totals)) != old:
            finished.write(self.folder)
        size = f"{totals.points:,} points, {totals.bytes / 1e6:,.1f} MB"
        say(f"{self.folder} holds {plan.scenes:,} scenes, {size}")
        return Shards(self.folder.shown)


def _compile(shard: Shard) -> None:
    """Fill numba's cache here, so that the workers need not each compile."""
    shard.encode(0, [Scene(xyz=np.zeros((1, 3)), codes=np.zeros(1, np.uint16))])


def _ensure(shard: Shard, sources: list[SceneSource], version: str) -> _ShardResult:
    """The task: keep a sound shard, or write it."""
    if version != program():
        raise FractalgenError(f"a worker has fractalgen {program()}; install {version} on every worker")
    try:
        shard.folder.size(MANIFEST)
    except FileNotFoundError:
        raise FractalgenError(
            f"a worker cannot see {shard.folder}; choose a folder or URL that all machines share"
        ) from None
    try:
        return len(sources), shard.verify(), None
    except DamagedShardError as error:
        damage = DamagedShardError(error.file, error.fault)  # without the traceback, which cannot be pickled
    scenes = ([source] if isinstance(source, Scene) else source() for source in sources)
    return len(sources), shard.write(scenes), damage
