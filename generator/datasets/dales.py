"""DALES (Varney et al. 2020): 40 airborne tiles of 500 m, as dales_las, dales_ply or DALESObjects."""

from dataclasses import replace
from pathlib import Path

from fractalgen.generator.io.classes import ClassMap, PointClass
from fractalgen.generator.io.formats.description import Dataset, SceneFiles, tiles_in_splits

VALIDATION = ("5145_54340", "5095_54455", "5110_54475")

_ASPRS = {  # in the order of the codes, from 1; 0 is unknown
    "ground": 2,
    "vegetation": 5,
    "cars": 64,
    "trucks": 65,
    "power_lines": 14,
    "fences": 66,
    "poles": 15,
    "buildings": 6,
}


def tiles(data: Path) -> list[SceneFiles]:
    """Each tile once, from LAS if the folder holds several layouts."""
    found: dict[str, SceneFiles] = {}
    for tile in tiles_in_splits(data, ".las", ".laz") + tiles_in_splits(data, ".ply"):
        name = tile.name.removesuffix("_new")
        found.setdefault(name, replace(tile, name=name))
    only_usual = all(name in VALIDATION for name, tile in found.items() if tile.split == "train")
    return [
        replace(tile, split="val")
        if tile.split == "train" and name in VALIDATION and not only_usual
        else tile
        for name, tile in sorted(found.items())
    ]


DATASET = Dataset(
    missing="request it at https://go.udayton.edu/dales3d and unpack it there, as in {data}/dales_las/train/",
    tiles=tiles,
    classes=ClassMap(
        tuple(PointClass(name=name, codes=(code,), asprs=_ASPRS[name]) for code, name in enumerate(_ASPRS, 1))
    ),
    scale="airborne",
    size=40,
    test_size=11,
)
