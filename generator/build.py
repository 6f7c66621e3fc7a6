"""``fractalgen build``: a recipe's scenes, made by Dask workers and stored as shards."""

import hashlib
import io
import time
from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from fractalgen.generator.io.scene import COLUMNS, Scene
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import ASSETS, Format, Manifest, require_scene_count
from fractalgen.generator.io.shards.shard import Shard
from fractalgen.generator.io.shards.writer import Cost, Writer, open_writer, program
from fractalgen.generator.recipes import Assets, Recipe, recipe_config, recipe_named
from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

MAX_SHARD_SCENES = 32
MIN_SHARDS = 16
"""A small build is cut into smaller shards, so that it still keeps every worker busy."""

_SAMPLED_SCENES = 2
_SIZE_MARGIN = 1.15


def build(
    out: str | Path,
    *,
    scenes: int,
    recipe: str = "survey",
    format: str = "zarr",
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    config: Any = None,
) -> Shards:
    """Make ``scenes`` scenes in a folder or at an fsspec URL.

    Run again, it finishes what is missing and repairs what is damaged; more ``scenes`` extend the set.

    Args:
        recipe: One of ``recipes.RECIPES``.
        format: "zarr" or "hdf5".
        workers: Local processes; by default one a core. With 1, the work is done in this process.
        scheduler: The address of an existing Dask cluster, whose workers see ``out``.
        config: A TOML file or a mapping of settings, or the recipe's ``Config``.
    """
    require_scene_count(scenes)
    require(seed >= 0, "seed", seed, "at least 0")
    require(format in get_args(Format), "format", format, " or ".join(get_args(Format)))
    require(workers is None or workers > 0, "workers", workers, "at least 1")
    maker, config = recipe_named(recipe), recipe_config(recipe, config)
    source = {"recipe": recipe, "revision": maker.REVISION, "seed": seed, "config": asdict(config)}

    with open_writer(out, source, format) as writer:
        boundaries = _boundaries(writer, scenes)
        say(f"building {scenes:,} scenes of the {recipe} recipe in {out} ({maker.NOTICE})")
        assets, packed = _assets(writer, maker, config, seed)
        first = maker.scene(assets, 0)  # compiles the recipe once, before any worker starts
        plan = Manifest(
            format=cast(Format, format),
            source=writer.source,
            program=writer.previous.program if writer.previous else program(),
            scale=maker.SCALE,
            resolution=maker.RESOLUTION,
            stored_columns=tuple(name for name in COLUMNS if name in first.columns),
            classes=assets.classes,
            splits={"train": range(scenes)},
            boundaries=boundaries,
            assets=_sha256(packed),
        )
        cost = _cost(writer.folder, plan, maker, assets, first)
        writer.begin(plan, cost)
        if plan.read_assets(writer.folder) is None:
            writer.folder.write(ASSETS, packed)
        make = partial(_scene, writer.folder.url, plan.identity)
        totals = writer.fill(plan, lambda index: partial(make, index), cost, workers, scheduler)
        return writer.finish(plan, totals)


def _boundaries(writer: Writer, scenes: int) -> tuple[int, ...]:
    """Keep the shards that were planned or written before, so that none is made twice, and add the rest."""
    old = writer.previous
    if old and old.totals and scenes < old.scenes:
        raise FractalgenError(
            f"{writer.folder} already reaches {old.scenes:,} scenes, more than {scenes:,}; "
            "ask for at least as many, or choose another folder"
        )
    planned = [boundary for boundary in (old.boundaries if old else [0]) if boundary <= scenes]
    size = min(max((scenes - planned[-1]) // MIN_SHARDS, 1), MAX_SHARD_SCENES)
    for shard in writer.stored():  # those of an extension that was stopped
        if planned[-1] <= shard.start and shard.stop <= scenes:
            planned += [*range(planned.pop(), shard.start, size), shard.start, shard.stop]
    return (*planned[:-1], *range(planned[-1], scenes, size), scenes)


def _assets(writer: Writer, maker: Recipe, config: Any, seed: int) -> tuple[Assets, bytes]:
    """The stored assets if they are sound, or else new ones; and their file's content."""
    old = writer.previous
    if old and (packed := old.read_assets(writer.folder)):
        return _unpacked(old, packed), packed
    assets, file = maker.prepare(config, seed), io.BytesIO()
    np.savez(file, allow_pickle=False, **assets.arrays)
    if old and old.assets != _sha256(file.getvalue()):
        raise FractalgenError(
            f"{writer.folder.show(ASSETS)} is damaged, and the recipe's inputs now give other assets; "
            "restore the file, or build in an empty folder"
        )
    return assets, file.getvalue()


def _unpacked(manifest: Manifest, packed: bytes) -> Assets:
    source = manifest.source
    config = recipe_config(source["recipe"], source["config"])
    return Assets(
        config=config, seed=source["seed"], classes=manifest.classes, arrays=dict(np.load(io.BytesIO(packed)))
    )


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _cost(folder: Folder, plan: Manifest, maker: Recipe, assets: Assets, first: Scene) -> Cost:
    """The set's size and time, from its first scenes."""
    shard = Shard(folder, plan, range(1))
    sizes = [sum(map(len, shard.encode(0, [first])[1]))]
    seconds = [0.0] if plan.scenes == 1 else []
    for index in range(1, min(plan.scenes, 1 + _SAMPLED_SCENES)):
        start = time.process_time()
        sizes.append(sum(map(len, shard.encode(index, [maker.scene(assets, index)])[1])))
        seconds.append(time.process_time() - start)
    return Cost(
        bytes=_SIZE_MARGIN * sum(sizes) / len(sizes) * plan.scenes, seconds=min(seconds) * plan.scenes
    )


def _scene(url: str, identity: str, index: int) -> Iterator[Scene]:
    maker, assets = _stored_recipe(url, identity)
    yield maker.scene(assets, index)


@lru_cache(maxsize=1)
def _stored_recipe(url: str, identity: str) -> tuple[Recipe, Assets]:
    """Each worker reads the assets from the folder once, so they never pass through the scheduler."""
    folder = Folder(url)
    manifest = Manifest.read(folder)
    packed = manifest.read_assets(folder)
    if packed is None or manifest.identity != identity:
        raise FractalgenError(f"{folder} was changed during the build; run the command again")
    return recipe_named(manifest.source["recipe"]), _unpacked(manifest, packed)
