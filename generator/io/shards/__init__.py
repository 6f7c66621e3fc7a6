"""Reading a finished shard set. ``shards/README.md`` specifies the format."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.io.shards.manifest import ASSETS, MANIFEST, Manifest, Totals
from fractalgen.generator.io.shards.shard import DamagedShardError, SceneInfo, Shard
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

_CACHED_SCENES = 256
_PART_CHUNKS = 64


class Shards:
    """The scenes in a folder or at an fsspec URL, in either format.

    It holds no open file, so it can be pickled, forked and shared between threads. Whatever is read is
    checked, and a damaged shard raises an error that names its file.
    """

    def __init__(self, location: str | Path, manifest: Manifest | None = None) -> None:
        """``manifest`` is used in place of the stored one."""
        folder = Folder(location)
        self.__setstate__((folder, manifest or Manifest.read(folder)))

    def __getstate__(self) -> tuple[Folder, Manifest]:
        return self.folder, self.manifest  # a copy keeps these scenes, even if the set is extended

    def __setstate__(self, state: tuple[Folder, Manifest]) -> None:
        self.folder, self.manifest = state
        if self.manifest.totals is None:
            raise FractalgenError(
                f"the shards in {self.folder} are unfinished; wait for the command that makes them, "
                "or run it again"
            )
        self.totals: Totals = self.manifest.totals
        self._located = lru_cache(_CACHED_SCENES)(partial(_locate, self.folder, self.manifest))

    def __len__(self) -> int:
        return self.manifest.scenes

    def __iter__(self) -> Iterator[Scene]:
        return map(self.read, range(len(self)))

    @property
    def digest(self) -> str:
        """A hash of the scenes in index order: the same for any format, worker count or interruption."""
        return self.totals.digest

    def code_counts(self, split: str | None = None) -> dict[int, int]:
        """The points of each raw code, in one split or in all."""
        if split is not None and split not in self.manifest.splits:
            known = ", ".join(self.manifest.splits)
            raise FractalgenError(f"{self.folder} has no split {split!r}; choose from {known}")
        return self.totals.codes(split)

    def info(self, index: int) -> SceneInfo:
        """A scene's name, label, chunks and code counts, without reading its points."""
        return self._located(index)[1]

    def read(self, index: int, box: Box | None = None, columns: Sequence[str] | None = None) -> Scene:
        """A scene, or only its points in ``box``, with all columns or those named. The order is spatial."""
        shard, info = self._located(index)
        return shard.read(info, _chunks_in(info, box), box, self._columns(columns))

    def read_parts(self, index: int, box: Box | None = None) -> Iterator[Scene]:
        """The points that ``read`` gives, in one or more parts of bounded size."""
        shard, info = self._located(index)
        chunks = _chunks_in(info, box)
        for start in range(0, max(len(chunks), 1), _PART_CHUNKS):
            yield shard.read(info, chunks[start : start + _PART_CHUNKS], box, self.manifest.columns)

    def read_chunk(self, index: int, chunk: int) -> Scene:
        """One of the compact patches that ``info`` lists."""
        shard, info = self._located(index)
        return shard.read(info, np.array([chunk]), None, self.manifest.columns)

    def damage(self, checked: Callable[[], None] = lambda: None) -> list[DamagedShardError]:
        """Check every byte and list what is wrong. ``checked`` is called after each shard."""
        totals, faults = Totals(), []
        for scenes in self.manifest.shards():
            try:
                totals += Shard(self.folder, self.manifest, scenes).verify()
            except DamagedShardError as error:
                faults.append(error.with_traceback(None))
            checked()
        if not faults and totals.digest != self.digest:
            faults.append(DamagedShardError(self.folder.show(MANIFEST), "has another digest than its shards"))
        if self.manifest.assets and self.manifest.read_assets(self.folder) is None:
            faults.append(DamagedShardError(self.folder.show(ASSETS), "is missing or fails its checksum"))
        return faults

    def _columns(self, names: Sequence[str] | None) -> Sequence[str]:
        for name in names or ():
            if name not in self.manifest.columns:
                present = ", ".join(self.manifest.columns) or "none"
                raise FractalgenError(f"{self.folder} has no column {name!r}; its columns are: {present}")
        return self.manifest.columns if names is None else names


def _chunks_in(info: SceneInfo, box: Box | None) -> NDArray[np.intp]:
    if box is None:
        return np.arange(len(info.chunk_points))
    (west, east), (south, north), _ = info.chunk_bounds.T
    return np.flatnonzero((west < box.east) & (east >= box.west) & (south < box.north) & (north >= box.south))


def _locate(folder: Folder, manifest: Manifest, index: int) -> tuple[Shard, SceneInfo]:
    if not 0 <= (index := operator.index(index)) < manifest.scenes:
        raise FractalgenError(f"{folder} has no scene {index}; choose from 0 to {manifest.scenes - 1}")
    shard = Shard(folder, manifest, manifest.shard_of(index))
    return shard, shard.info(index)
