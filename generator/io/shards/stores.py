"""Zarr and HDF5 behind one interface.

A store is one uint8 array of shape (chunks, planes, ``CHUNK_POINTS``), compressed chunk by chunk. A shard's
index notes where each chunk lies in the store's data file, so a read is a byte range and a decompression,
with no open handle and none of either library's cost for each call.
"""

import io
import zlib
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Protocol

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.shards.manifest import CHUNK_POINTS

_DIMENSIONS = ("chunk", "plane", "point")


class Store(Protocol):
    def data_file(self, shard: str) -> str:
        """The name of the file that holds a shard's chunks."""

    def compress(self, planes: NDArray[np.uint8]) -> bytes:
        """One chunk as it is stored."""

    def decompress(self, stored: memoryview, planes: NDArray[np.uint8]) -> None:
        """Fill ``planes`` from a stored chunk, or raise ValueError."""

    def files(self, shard: str, chunks: Sequence[bytes], planes: int) -> tuple[dict[str, bytes], list[int]]:
        """The content of each of a shard's files, and each chunk's offset in the data file."""


class ZarrStore:
    """A Zarr 3 array whose zstd chunks share one file, through the sharding codec."""

    LEVEL = 1

    def data_file(self, shard: str) -> str:
        return f"{shard}.zarr/c.0.0.0"

    def compress(self, planes: NDArray[np.uint8]) -> bytes:
        from numcodecs import zstd

        return zstd.compress(planes, self.LEVEL, True)

    def decompress(self, stored: memoryview, planes: NDArray[np.uint8]) -> None:
        from numcodecs import zstd

        try:
            zstd.decompress(stored, planes)
        except RuntimeError as error:
            raise ValueError(error) from error

    def files(self, shard: str, chunks: Sequence[bytes], planes: int) -> tuple[dict[str, bytes], list[int]]:
        import zarr
        from zarr.codecs import ZstdCodec

        metadata: dict = {}
        zarr.create_array(
            metadata,
            shape=(len(chunks), planes, CHUNK_POINTS),
            shards=(max(len(chunks), 1), planes, CHUNK_POINTS),
            chunks=(1, planes, CHUNK_POINTS),
            dtype=np.uint8,
            compressors=ZstdCodec(level=self.LEVEL, checksum=True),
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=_DIMENSIONS,
            zarr_format=3,
        )
        sizes = [len(chunk) for chunk in chunks]
        offsets = list(accumulate(sizes, initial=0))[:-1]
        table = np.array([offsets, sizes], "<u8").T.tobytes()
        data = b"".join([*chunks, table, google_crc32c.value(table).to_bytes(4, "little")])
        described = metadata["zarr.json"].to_bytes()
        return {f"{shard}.zarr/zarr.json": described, self.data_file(shard): data}, offsets


class Hdf5Store:
    """An HDF5 file with one gzip data set, ``points``. Every HDF5 reader has that filter."""

    def data_file(self, shard: str) -> str:
        return f"{shard}.h5"

    def compress(self, planes: NDArray[np.uint8]) -> bytes:
        deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)  # planes repeat bytes, not strings
        return deflate.compress(planes.data) + deflate.flush()

    def decompress(self, stored: memoryview, planes: NDArray[np.uint8]) -> None:
        try:
            planes.data.cast("B")[:] = zlib.decompressobj().decompress(stored, planes.size)
        except zlib.error as error:
            raise ValueError(error) from error

    def files(self, shard: str, chunks: Sequence[bytes], planes: int) -> tuple[dict[str, bytes], list[int]]:
        import h5py

        image, offsets = io.BytesIO(), []
        with h5py.File(image, "w") as file:
            points = file.create_dataset(
                "points",
                shape=(len(chunks), planes, CHUNK_POINTS),
                maxshape=(None, planes, CHUNK_POINTS),
                chunks=(1, planes, CHUNK_POINTS),
                dtype=np.uint8,
                compression="gzip",
                compression_opts=1,
            )
            for number, chunk in enumerate(chunks):
                points.id.write_direct_chunk((number, 0, 0), chunk)
            points.id.chunk_iter(lambda chunk: offsets.append(chunk.byte_offset))
        return {self.data_file(shard): image.getvalue()}, offsets


STORES: Mapping[str, Store] = {"zarr": ZarrStore(), "hdf5": Hdf5Store()}
