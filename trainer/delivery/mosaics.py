"""The VRT mosaics of an output folder, which hold the tiles of every run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fractalgen.generator.io.formats.vrt import mosaic
from fractalgen.trainer.delivery.rasters import Raster


def mosaics(product: str, rasters: Iterable[Raster]) -> dict[str, bytes]:
    """The VRT files by name: ``dtm.vrt``, or one for each CRS, cell and unit, as in ``dtm-EPSG-2154.vrt``."""
    alike: dict[Sequence[str], list[Raster]] = defaultdict(list)
    for raster in sorted(rasters):
        alike[raster.crs.label, f"cell-{raster.cell!r}", raster.crs.unit.replace(" ", "-")].append(raster)
    varied = [len(set(words)) > 1 for words in zip(*alike, strict=True)]
    files = {}
    for words, tiles in alike.items():
        name = "-".join([product, *(word for word, differs in zip(words, varied, strict=True) if differs)])
        files[f"{name}.vrt"] = mosaic({tile.name: tile.pixels for tile in tiles}, tiles[0].cell, tiles[0].crs)
    return files
