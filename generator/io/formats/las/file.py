"""The layout of a LAS or LAZ file, kept as the bytes that it is stored in.

A library that parses a file and writes it again changes what it does not understand. Here every part stays
as it was read, so that a copy differs from its source only where it is meant to.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lazrs
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.errors import FractalgenError

PART_POINTS = 1_000_000
"""The most points that are read at once: twenty LAZ chunks, which are decoded side by side."""
PART_BYTES = 2**26

LASZIP = (b"laszip encoded", 22204)
EXTRA_BYTES = (b"LASF_Spec", 4)
COMPRESSED = 0x80
VLR_HEAD, EVLR_HEAD = struct.Struct("<2x16sHH32x"), struct.Struct("<2x16sHQ32x")

_RECORD_SIZES = (20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67)  # by point format
_HEADER_SIZES = (227, 227, 227, 235, 375, 393)  # by minor version
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte adds one
_FIRST_WIDE_FORMAT = 6
_LARGEST_METADATA = 2**27
_FARTHEST = 1e100
_MOST_RECORDS = 100_000
_EMPTY_LAZ_BYTES = 256  # at most: an empty chunk and the table that lists it
_UNCHUNKED = b"\x01\x00"


def layout(fields: dict[str, tuple[str, int]], size: int) -> np.dtype:
    """A record of ``size`` bytes with some fields, each given as its type and its offset."""
    return np.dtype(
        {
            "names": list(fields),
            "formats": [kind for kind, _ in fields.values()],
            "offsets": [offset for _, offset in fields.values()],
            "itemsize": size,
        }
    )


HEADER_FIELDS = {
    "signature": ("S4", 0),
    "encoding": ("<u2", 6),
    "major": ("u1", 24),
    "minor": ("u1", 25),
    "size": ("<u2", 94),
    "points_at": ("<u4", 96),
    "vlrs": ("<u4", 100),
    "format": ("u1", 104),
    "record_size": ("<u2", 105),
    "legacy_count": ("<u4", 107),
    "scale": ("3<f8", 131),
    "offset": ("3<f8", 155),
    "waveform_at": ("<u8", 227),
    "evlrs_at": ("<u8", 235),
    "evlrs": ("<u4", 243),
    "count": ("<u8", 247),
}
_HEADER = layout(HEADER_FIELDS, _HEADER_SIZES[-1])


@dataclass(frozen=True, kw_only=True)
class Record:
    """A variable-length record: whose it is, and where its head, its data and its end lie in the file."""

    key: tuple[bytes, int]
    start: int
    data_at: int
    end: int


class Extra(NamedTuple):
    """An extra dimension. ``kind`` is None unless it is one plain number, with no scale or offset."""

    name: str
    kind: str | None
    offset: int
    size: int


DESCRIPTOR = struct.Struct("<2xBB32s156x")
EXTRA_KINDS = (None, "u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8")
_SCALED = 0b11000


class LasFile:
    """The header and the records of a LAS 1.0 to 1.5 file, checked against its length."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.size = self.path.stat().st_size
        self.header = self._read_header()
        self.format = int(self.header["format"]) & 0x3F
        self.compressed = bool(self.header["format"] & COMPRESSED)
        self.record_size = int(self.header["record_size"])
        self.points_at = int(self.header["points_at"])
        self.count = int(self.header["count"] or self.header["legacy_count"])
        if self.format >= len(_RECORD_SIZES) or self.record_size < _RECORD_SIZES[self.format]:
            raise self.damaged(f"has point format {self.format} with records of {self.record_size} bytes")
        if not self.header["size"] <= self.points_at <= self.size:
            raise self.damaged(f"has {self.size:,} bytes, and its points should start at {self.points_at:,}")
        self.vlrs = self._walk(VLR_HEAD, int(self.header["size"]), int(self.header["vlrs"]), self.points_at)
        self.evlrs = self._walk(EVLR_HEAD, int(self.header["evlrs_at"]), int(self.header["evlrs"]), self.size)
        self.tail_at = self._find_tail()

    @property
    def wide(self) -> bool:
        """Whether the class has a byte of its own. Formats 0 to 5 give it five bits."""
        return self.format >= _FIRST_WIDE_FORMAT

    @property
    def highest_code(self) -> int:
        return 255 if self.wide else 31

    @property
    def standard_size(self) -> int:
        """The bytes of a point record before its extra bytes."""
        return _RECORD_SIZES[self.format]

    def damaged(self, finding: str) -> FractalgenError:
        return FractalgenError(f"{self.path} {finding}; it is cut or damaged, so copy or export it again")

    def read(self, start: int, end: int) -> bytes:
        if end - start > _LARGEST_METADATA:
            raise self.damaged(f"claims a record of {end - start:,} bytes")
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    def data(self, key: tuple[bytes, int]) -> bytes:
        """The data of the first VLR or EVLR with this user and number; empty if there is none."""
        found = next((record for record in self.vlrs + self.evlrs if record.key == key), None)
        return b"" if found is None else self.read(found.data_at, found.end)

    def descriptors(self) -> bytes:
        """The descriptors of the extra dimensions. Some writers add a record for each, or repeat one."""
        records = (record for record in self.vlrs + self.evlrs if record.key == EXTRA_BYTES)
        distinct = dict.fromkeys(self.read(record.data_at, record.end) for record in records)
        return b"".join(data[: len(data) - len(data) % DESCRIPTOR.size] for data in distinct)

    def extras(self) -> list[Extra]:
        """The extra dimensions that the file describes, in order."""
        offset, extras = self.standard_size, []
        for number, options, name in DESCRIPTOR.iter_unpack(self.descriptors()):
            more, kind = divmod(number - 1, len(EXTRA_KINDS) - 1)  # numbers above 10 are pairs and triples
            size = (more + 1) * np.dtype(EXTRA_KINDS[kind + 1]).itemsize if number else options
            plain = None if more or options & _SCALED else EXTRA_KINDS[number]
            extras.append(Extra(name.split(b"\0")[0].decode("latin-1"), plain, offset, size))
            offset += size
        return extras

    def records(self, decoded: Path | None = None, most: int | None = None) -> Iterator[NDArray[np.uint8]]:
        """All point records in file order, as (n, record_size) bytes.

        Args:
            decoded: A file of nothing but these records, to read in place of decoding them again.
            most: Read only this many.
        """
        if (count := min(self.count, most or self.count)) == 0:
            return
        step = min(PART_POINTS, PART_BYTES // self.record_size)
        with (decoded or self.path).open("rb") as file, self._decoding():
            file.seek(0 if decoded else self.points_at)
            decoder = None
            if self.compressed and not decoded:
                parallel = self._check_chunks(whole=most is None) and most is None
                kind = lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor
                decoder = kind(file, self.data(LASZIP))
            for start in range(0, count, step):
                part = np.empty((min(step, count - start), self.record_size), np.uint8)
                if decoder:
                    decoder.decompress_many(part.reshape(-1))
                elif file.readinto(part.data) < part.size:
                    raise self.damaged("became shorter while it was read")
                yield part

    def coordinates(self, records: NDArray[np.uint8]) -> NDArray[np.float64]:
        """The (n, 3) coordinates of point records, in the file's units."""
        scale, offset = self.header["scale"], self.header["offset"]
        if not ((np.abs([scale, offset]) < _FARTHEST).all() and scale.all()):
            raise self.damaged(f"has the scales {scale} and the offsets {offset}")
        steps, xyz = (
            records.view(layout({"xyz": ("3<i4", 0)}, self.record_size))["xyz"],
            np.empty((len(records), 3)),
        )
        for axis in range(3):
            np.add(steps[:, 0, axis] * scale[axis], offset[axis], out=xyz[:, axis])
        return xyz

    def first_points(self, count: int) -> NDArray[np.float64]:
        """The (count or fewer, 3) coordinates that the file starts with."""
        none = np.empty((0, self.record_size), np.uint8)
        return self.coordinates(next(self.records(most=count), none))

    def _read_header(self) -> np.void:
        head = self.read(0, _HEADER.itemsize)
        header = np.frombuffer(head.ljust(_HEADER.itemsize, b"\0"), _HEADER)[0]
        if header["signature"] != b"LASF":
            finding = "does not start with LASF" if head else "is empty"
            raise FractalgenError(f"{self.path} {finding}, so it is not a LAS file; copy or export it again")
        if len(head) < _HEADER_SIZES[0]:
            raise self.damaged(f"ends inside its header, after {len(head)} bytes")
        if header["major"] != 1 or header["minor"] >= len(_HEADER_SIZES):
            raise FractalgenError(
                f"{self.path} is LAS {header['major']}.{header['minor']}; export it as LAS 1.0 to 1.5"
            )
        if header["size"] < _HEADER_SIZES[0]:
            raise self.damaged(f"claims a header of {header['size']} bytes")
        known = head[: min(int(header["size"]), _HEADER_SIZES[header["minor"]])]
        return np.frombuffer(known.ljust(_HEADER.itemsize, b"\0"), _HEADER)[0]  # later versions' fields are 0

    def _walk(self, head: struct.Struct, start: int, count: int, limit: int) -> list[Record]:
        records: list[Record] = []
        with self.path.open("rb") as file:
            while len(records) < count <= _MOST_RECORDS and start + head.size <= limit:
                file.seek(start)
                user, number, length = head.unpack(file.read(head.size))
                key, end = (user.split(b"\0")[0], number), start + head.size + length
                if end > limit:
                    break
                records.append(Record(key=key, start=start, data_at=start + head.size, end=end))
                start = end
        if len(records) < count:
            raise self.damaged(f"does not hold the {count:,} variable-length records that it claims")
        return records

    def _find_tail(self) -> int:
        """Where the bytes after the points start: waveforms, EVLRs and whatever else."""
        starts = [int(self.header["waveform_at"]), *(record.start for record in self.evlrs[:1])]
        if self.header["encoding"] & 0b10 and starts[0] > self.size:
            raise self.damaged("ends before its waveform data")
        tail_at = min((start for start in starts if self.points_at <= start < self.size), default=self.size)
        if self.compressed and self.count == 0 and tail_at - self.points_at > _EMPTY_LAZ_BYTES:
            raise self.damaged("holds compressed points where its header claims none")
        if self.compressed:
            return tail_at
        held, rest = divmod(tail_at - self.points_at, self.record_size)
        if held < self.count or (held > self.count and (rest == 0 or self.count == 0)):
            raise self.damaged(f"holds {held:,} points where its header claims {self.count:,}")
        return self.points_at + self.count * self.record_size

    def _check_chunks(self, *, whole: bool) -> bool:
        """Check the sizes that the decoder allocates, and return whether chunks decode in parallel."""
        with self.path.open("rb") as file, self._decoding():
            laszip = lazrs.LazVlr(self.data(LASZIP))
            if laszip.item_size() != self.record_size:
                raise self.damaged(f"compresses {laszip.item_size()} bytes a point, not {self.record_size}")
            if self.data(LASZIP).startswith(_UNCHUNKED):
                return False
            table_at = _integer(file, self.points_at, 8)
            if table_at == 2**64 - 1:  # written to a stream: the place is in the last bytes
                table_at = _integer(file, self.size - 8, 8)
            if not self.points_at < table_at <= self.size - 8:
                raise self.damaged("ends before its table of compressed chunks")
            room = table_at - self.points_at
            if _integer(file, table_at + 4, 4) > room // self.standard_size + 1:
                raise self.damaged("claims more compressed chunks than it has room for")
            file.seek(self.points_at)
            chunks = lazrs.read_chunk_table(file, laszip)
        points = [count for count, _ in chunks]
        least = sum(points) if laszip.uses_variable_size_chunks() else sum(points[:-1])
        if not least <= self.count <= sum(points) or sum(size for _, size in chunks) > room:
            raise self.damaged(f"has compressed chunks that do not fit its {self.count:,} points")
        if self.wide:
            self._check_layers([size for _, size in chunks])
        parallel = max(points) * self.record_size <= PART_BYTES
        if whole and parallel and not self.wide and not laszip.uses_variable_size_chunks():
            self._check_last_chunk([size for _, size in chunks], self.count - least)
        return parallel

    def _check_last_chunk(self, sizes: list[int], points: int) -> None:
        """Formats 0 to 5 do not record its count. If the header's is right, decoding needs every byte."""
        if points == 0 and sizes[-1] < self.record_size:  # a writer may close with an empty chunk
            return
        start = self.points_at + 8 + sum(sizes[:-1])
        cut, part = self.read(start, start + max(sizes[-1] - 1, 0)), bytearray(points * self.record_size)
        with self._decoding():
            try:
                lazrs.decompress_points_with_chunk_table(cut, self.data(LASZIP), part, [(points, len(cut))])
            except lazrs.LazrsError:
                return
        raise self.damaged(f"holds more points than the {self.count:,} that its header claims")

    def _check_layers(self, sizes: list[int]) -> None:
        """A chunk of a wide format is its first point, its count, its layers' sizes and its layers."""
        layers = _LAYERS[self.format] + self.record_size - self.standard_size
        head, start, count = struct.Struct(f"<{self.record_size}x{1 + layers}I"), self.points_at + 8, 0
        with self.path.open("rb") as file:
            for size in sizes:
                if size >= head.size:  # a writer may close with an empty chunk
                    file.seek(start)
                    points, *lengths = head.unpack(file.read(head.size))
                    if head.size + sum(lengths) > size:
                        raise self.damaged(
                            f"has a compressed chunk at byte {start:,} that overruns its place"
                        )
                    count += points
                start += size
        if count != self.count:
            raise self.damaged(f"holds {count:,} points where its header claims {self.count:,}")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # a Rust panic has no importable class, and is no Exception
            if isinstance(error, lazrs.LazrsError) or type(error).__name__ == "PanicException":
                raise self.damaged(f"cannot be decompressed ({error})") from error
            raise


def _integer(file: BinaryIO, at: int, size: int) -> int:
    file.seek(at)
    return int.from_bytes(file.read(size), "little")
