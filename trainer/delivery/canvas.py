"""A raster on disk of any extent, of which only the written parts take room."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.geotiff import BLOCK, Pixels

_CHUNK_BYTES = BLOCK * BLOCK * 4


class Canvas:
    """The terrain comes in blocks that cross files and a GeoTIFF's own blocks. Here it waits to be cut up."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: dict[Pixels, int] = {}

    def write(self, pixels: Pixels, values: NDArray[np.float32]) -> None:
        with self._path.open("r+b" if self._offsets else "wb") as file:
            for chunk in _chunks(pixels):
                shared = chunk.within(pixels)
                if np.isnan(part := values[shared.slices(pixels)]).all():
                    continue
                content = self._chunk(chunk)
                content[shared.slices(chunk)] = part
                file.seek(self._offsets.setdefault(chunk, len(self._offsets) * _CHUNK_BYTES))
                file.write(content.data)

    def blocks(self, pixels: Pixels) -> Iterator[tuple[Pixels, NDArray[np.float32]]]:
        """Those of ``pixels.windows(BLOCK)`` that anything was written near, with NaN where nothing was."""
        for window in pixels.windows(BLOCK):
            if chunks := [chunk for chunk in _chunks(window) if chunk in self._offsets]:
                values = np.full(window.shape, np.nan, np.float32)
                for chunk in chunks:
                    shared = chunk.within(window)
                    values[shared.slices(window)] = self._chunk(chunk)[shared.slices(chunk)]
                yield window, values

    def _chunk(self, chunk: Pixels) -> NDArray[np.float32]:
        if chunk not in self._offsets:
            return np.full(chunk.shape, np.nan, np.float32)
        return np.fromfile(self._path, np.float32, BLOCK**2, offset=self._offsets[chunk]).reshape(chunk.shape)


def _chunks(pixels: Pixels) -> Iterator[Pixels]:
    starts = (range(low // BLOCK * BLOCK, high, BLOCK) for low, high in (pixels[::2], pixels[1::2]))
    return (Pixels(west, south, west + BLOCK, south + BLOCK) for west, south in product(*starts))
