"""One shard: a store of chunks, and an index that is written last to mark it as complete."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box, Scene
from fractalgen.generator.io.shards.manifest import (
    CHUNK_POINTS,
    MALFORMED,
    MAX_JSON_BYTES,
    MAX_SCENE_POINTS,
    Manifest,
    Totals,
    fingerprint,
    write_json,
)
from fractalgen.generator.io.shards.stores import STORES
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

INDEX_SUFFIX = ".jsonl"
REPAIR = "to repair, run the same `fractalgen build` or `convert` again"

_POINTS, _CHECKSUM, _BOUNDS = 0, 1, slice(2, 8)
_READ_BYTES = 2**23
_MAX_OFFSET = 2**40


class DamagedShardError(FractalgenError):
    """A file of a shard is missing, cut short or altered."""

    def __init__(self, file: str, fault: str) -> None:
        super().__init__(file, fault)
        self.file, self.fault = file, fault

    def __str__(self) -> str:
        return f"{self.file} {self.fault}; {REPAIR}"


@dataclass(frozen=True, kw_only=True, eq=False)
class SceneInfo:
    """The index's entry for a scene of c chunks.

    Attributes:
        origin: (3,) metres.
        chunk_points: (c,)
        chunk_bounds: (c, 2, 3) metres, the lowest and the highest coordinates.
        chunk_checksums: (c,) the CRC-32C of each chunk's planes.
        chunk_bytes: (c, 2) each chunk's offset and size in the data file.
        codes: (m,) the raw codes present, ascending.
        code_counts: (c, m) the points of each code in each chunk.
    """

    name: str
    label: int | None
    points: int
    origin: NDArray[np.float64]
    chunk_points: NDArray[np.int64]
    chunk_bounds: NDArray[np.float64]
    chunk_checksums: NDArray[np.int64]
    chunk_bytes: NDArray[np.int64]
    codes: NDArray[np.uint16]
    code_counts: NDArray[np.int64]


def shard_name(scenes: range) -> str:
    return f"{scenes[0]:07d}-{scenes[-1]:07d}"


def shard_scenes(name: str) -> range | None:
    """The scenes of the shard that a file belongs to; None for any other file."""
    found = re.match(r"([0-9]{7})-([0-9]{7})\.", name)
    return range(int(found[1]), int(found[2]) + 1) if found else None


class Shard:
    """The files that hold a range of a set's scenes. It carries only what it needs of the manifest."""

    def __init__(self, folder: Folder, manifest: Manifest, scenes: range) -> None:
        self.folder, self.scenes, self.name = folder, scenes, shard_name(scenes)
        self.split = next((name for name, split in manifest.splits.items() if scenes[0] in split), "")
        self.store, self.identity = STORES[manifest.format], manifest.identity
        self.columns, self.resolution = manifest.stored_columns, manifest.resolution
        self.index_file, self.data_file = self.name + INDEX_SUFFIX, self.store.data_file(self.name)

    def write(self, scenes: Iterable[Iterable[Scene]]) -> Totals:
        """Store each scene, given as parts. Writing again gives the same bytes, so a task may run twice."""
        from fractalgen.generator.io.shards.codec import plane_count

        entries, stored, totals = [], [], Totals(columns=self.columns)
        for index, parts in zip(self.scenes, scenes, strict=True):
            entry, chunks, added = self.encode(index, parts)
            entries.append(entry)
            stored += chunks
            totals += added
        files, offsets = self.store.files(self.name, stored, plane_count(self.columns))
        places = zip(offsets, map(len, stored), strict=True)
        for entry in entries:
            entry["bytes"] = [next(places) for _ in entry["chunks"]]
        totals += Totals(bytes=sum(map(len, files.values())))
        checks = {name: [len(content), google_crc32c.value(content)] for name, content in files.items()}
        header = {"set": self.identity, "shard": self.name, "files": checks, "totals": totals.to_json()}
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in [header, *entries]).encode()
        for name, content in files.items():
            self.folder.write(name, content)
        write_json(self.folder, self.index_file, text + b"%d\n" % google_crc32c.value(text))
        return totals

    def encode(self, index: int, parts: Iterable[Scene]) -> tuple[dict[str, Any], list[bytes], Totals]:
        """A scene's entry in the index, its compressed chunks and its totals."""
        from fractalgen.generator.io.shards.codec import encode, plane_count, quantise

        rows, origin, header = quantise(parts, self.columns, self.resolution)
        stored, chunks, counts = [], [], []
        code_counts: Counter[int] = Counter()
        for number, chunk in enumerate(encode(rows, plane_count(self.columns))):
            stored.append(self.store.compress(chunk.planes))
            chunks.append([len(chunk.codes), google_crc32c.value(chunk.planes), *chunk.bounds])
            histogram = np.bincount(chunk.codes)
            codes = np.flatnonzero(histogram)
            for code, points in zip(codes.tolist(), histogram[codes].tolist(), strict=True):
                counts.append((number, code, points))
                code_counts[code] += points
        label = None if header.label is None else int(header.label)
        entry = {"name": header.name, "label": label, "origin": origin.tolist(), "chunks": chunks}
        totals = Totals(
            points=len(rows),
            columns=tuple(header.columns),
            code_counts={self.split: code_counts},
            digest=fingerprint([index, self.resolution, self.columns, entry]),
        )
        return entry | {"counts": counts}, stored, totals

    def verify(self) -> Totals:
        """Check every byte of every file, and return the shard's totals."""
        lines = self._index_lines()
        try:
            header = json.loads(lines[0])
            files = [(name, int(size), int(checksum)) for name, (size, checksum) in header["files"].items()]
            totals = Totals.from_json(header["totals"])
        except MALFORMED as error:
            raise self._damaged(self.index_file, "is malformed") from error
        for name, size, expected in files:
            try:
                if (found := self.folder.size(name)) != size:
                    raise self._damaged(name, f"has {found:,} bytes in place of {size:,}")
            except FileNotFoundError:
                raise self._damaged(name, "is missing") from None
            checksum = 0
            for start in range(0, size, _READ_BYTES):
                checksum = google_crc32c.extend(checksum, self._read(name, start, start + _READ_BYTES))
            if checksum != expected:
                raise self._damaged(name, "fails its checksum")
        return totals

    def info(self, index: int) -> SceneInfo:
        lines = self._index_lines()
        try:
            return _scene_info(json.loads(lines[1 + index - self.scenes.start]), self.resolution)
        except MALFORMED as error:
            raise self._damaged(self.index_file, f"is malformed ({error})") from error

    def read(
        self, info: SceneInfo, chunks: NDArray[np.integer], box: Box | None, columns: Sequence[str]
    ) -> Scene:
        """The points in ``box`` of some of a scene's chunks, which are checked as they are read."""
        from fractalgen.generator.io.shards.codec import Decoder

        points = info.chunk_points[chunks].tolist()
        decoder = Decoder(self.columns, info.origin, self.resolution, box, sum(points))
        stored = self._stored(info.chunk_bytes[chunks].tolist())
        for content, count, checksum in zip(
            stored, points, info.chunk_checksums[chunks].tolist(), strict=True
        ):
            try:
                self.store.decompress(content, decoder.planes)
            except ValueError:
                raise self._damaged(self.data_file, "fails its checksum") from None
            if google_crc32c.value(decoder.planes) != checksum:
                raise self._damaged(self.data_file, "fails its checksum")
            decoder.add(count)
        return decoder.scene(columns, info.name, info.label)

    def _stored(self, places: list[list[int]]) -> Iterable[memoryview]:
        """Compressed chunks, with one request for each run that lies together in the file."""
        first = 0
        for last, (offset, size) in enumerate(places):
            start, stop = places[first][0], offset + size
            if last + 1 < len(places) and places[last + 1][0] == stop and stop - start < _READ_BYTES:
                continue
            run = memoryview(self._read(self.data_file, start, stop))
            if len(run) < stop - start:
                raise self._damaged(self.data_file, "is cut short")
            yield from (run[at - start : at - start + length] for at, length in places[first : last + 1])
            first = last + 1

    def _index_lines(self) -> list[bytes]:
        content = self._read(self.index_file, 0, MAX_JSON_BYTES)
        end = content.rfind(b"\n", 0, -1) + 1
        if content[end:] != b"%d\n" % google_crc32c.value(text := content[:end]):
            raise self._damaged(self.index_file, "fails its checksum")
        if not text.startswith(f'{{"set":"{self.identity}","shard":"{self.name}",'.encode()):
            raise self._damaged(self.index_file, "belongs to other shards")
        return text.split(b"\n")

    def _read(self, name: str, start: int, stop: int) -> bytes:
        try:
            return self.folder.read(name, start, stop)
        except FileNotFoundError:
            raise self._damaged(name, "is missing") from None

    def _damaged(self, name: str, fault: str) -> DamagedShardError:
        return DamagedShardError(self.folder.show(name), fault)


def _scene_info(entry: dict[str, Any], resolution: float) -> SceneInfo:
    chunks = np.array(entry["chunks"], np.int64).reshape(-1, 8)
    places = np.array(entry["bytes"], np.int64).reshape(len(chunks), 2)
    chunk_of, code_of, counts = np.array(entry["counts"], np.int64).reshape(-1, 3).T
    points, origin = chunks[:, _POINTS], np.array(entry["origin"], np.float64).reshape(3)
    codes = np.unique(code_of)
    if (
        ((points < 1) | (points > CHUNK_POINTS)).any()
        or ((places < 0) | (places > [_MAX_OFFSET, _READ_BYTES])).any()
        or max(points.sum(), len(chunks) * len(codes)) > MAX_SCENE_POINTS
    ):
        raise ValueError("it claims impossible counts")
    code_counts = np.zeros((len(chunks), len(codes)), np.int64)
    code_counts[chunk_of, codes.searchsorted(code_of)] = counts
    return SceneInfo(
        name=entry["name"],
        label=entry["label"],
        points=int(points.sum()),
        origin=origin,
        chunk_points=points,
        chunk_bounds=origin + chunks[:, _BOUNDS].reshape(-1, 2, 3) * resolution,
        chunk_checksums=chunks[:, _CHECKSUM],
        chunk_bytes=places,
        codes=codes.astype(np.uint16),
        code_counts=code_counts,
    )
