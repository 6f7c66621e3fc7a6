"""A small simulated survey that needs no download: it is written where the data folder is absent or empty."""

from dataclasses import replace
from pathlib import Path

from fractalgen.generator.datasets import las as own_folder
from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.formats import las
from fractalgen.generator.io.formats.description import Dataset, SceneFiles
from fractalgen.generator.support.atomic import atomic_write
from fractalgen.generator.support.console import say

SEED = 20_260_101
"""Far from the seeds that shards are built with, so that a model has not seen these tiles."""
TILES = {"train": 6, "val": 2, "test": 2}
WIDTH, DENSITY = 80.0, 6.0  # metres, and pulses/m2
GROUND_BAND, VEHICLE = (0.5, 0.5), 64
"""It has conventions of its own, as real surveys do: low plants are ground, and vehicles have a code."""


def tiles(data: Path) -> list[SceneFiles]:
    if not data.exists() or (data.is_dir() and not any(data.iterdir())):
        write(data)
    return own_folder.tiles(data)


def write(data: Path) -> None:
    """The folder appears whole or not at all."""
    from fractalgen.generator.recipes import survey

    say(f"writing {sum(TILES.values())} simulated tiles to {data}")
    config = survey.Config(width=WIDTH, density=DENSITY, land_use="suburb", ground_band=GROUND_BAND)
    assets = survey.prepare(config, SEED)
    classes = ClassMap(tuple(replace(c, asprs=VEHICLE) if c.name == "vehicle" else c for c in assets.classes))
    with atomic_write(data.resolve()) as folder:
        for index, split in enumerate(split for split, count in TILES.items() for _ in range(count)):
            (folder / split).mkdir(parents=True, exist_ok=True)
            las.write_scene(folder / split / f"tile_{index}.laz", survey.scene(assets, index), classes)
        if data.exists():
            data.resolve().rmdir()


DATASET = Dataset(
    missing="name a folder that is empty or does not exist, and the tiles are written there",
    tiles=tiles,
    classes=ClassMap.parse("ground=2 vegetation=5,3,4 building=6 other=1,14,15"),
    scale="airborne",
    asprs_codes=True,
)
