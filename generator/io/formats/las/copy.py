"""A copy of a LAS or LAZ file in which only the classes differ."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import BinaryIO

import lazrs
import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats.las.file import (
    DESCRIPTOR,
    EXTRA_BYTES,
    EXTRA_KINDS,
    HEADER_FIELDS,
    LASZIP,
    VLR_HEAD,
    Extra,
    LasFile,
    Record,
    layout,
)
from fractalgen.generator.support.console import say, warn
from fractalgen.generator.support.errors import FractalgenError

_COPC = b"copc"
_FLOAT = "<f4"
_LONGEST_RECORD = 2**16 - 1
_OPTIONS_AT, _HAS_NO_DATA_OR_RANGE = 3, 0b111  # in an extra dimension's descriptor
_WAVE_PACKET_V2, _WAVE_PACKET_V1 = (struct.pack("<3H", 9, 29, version) for version in (2, 1))
_LAYERED_WAVE_FORMATS, _CHANNEL = (9, 10), 0b110000
_MOST_UNNAMED = 7  # bytes in one descriptor; laspy takes the bits of a larger size for a scale and an offset
_COPY_BYTES = 2**24


def copy_with_classes(
    source: str | Path,
    target: str | Path,
    codes: NDArray[np.integer],
    extras: Mapping[str, NDArray[np.floating]],
    *,
    decoded: Path | None = None,
) -> None:
    """Copy a file with (n,) new ``codes``, and ``extras`` in the extra dimensions of their names.

    The copy is compressed if the source is, whatever its name. COPC becomes plain LAZ.

    Args:
        decoded: As for ``LasFile.records``.
    """
    las = LasFile(source)
    if len(codes) != las.count:
        raise FractalgenError(f"{source} no longer has the {len(codes):,} points that were read; run again")
    for code in (codes.min(initial=0), codes.max(initial=0)):
        if not 0 <= code <= las.highest_code:
            raise FractalgenError(
                f"{source}: point format {las.format} holds codes 0 to {las.highest_code}, not {code}; "
                "choose another with --codes"
            )
    fields, descriptors, record_size = place_extras(las, list(extras))
    for name in extras:
        if (free := _free_name(name, las.extras())) != name:
            warn(f"{source} has its own dimension {name!r}, which is kept; the new one is named {free!r}")
    rewritten = {EXTRA_BYTES: descriptors} if extras else {}
    laszip = _laszip(las, record_size, decoded) if las.compressed else b""
    vlrs = _vlrs(las, rewritten | {LASZIP: laszip} if las.compressed else rewritten)
    dropped = [record for record in las.evlrs if record.key[0] == _COPC or record.key in rewritten]

    with Path(target).open("wb") as file:
        padding = las.read(las.vlrs[-1].end if las.vlrs else int(las.header["size"]), las.points_at)
        file.write(las.read(0, int(las.header["size"])) + b"".join(vlrs) + padding)
        changes = {"points_at": file.tell(), "vlrs": len(vlrs), "record_size": record_size}
        changes["format"] = int(las.header["format"]) if laszip else las.format
        parts = _edited(las, decoded, layout(fields, record_size), codes, extras)
        _write_points(file, parts, laszip)
        changes |= _write_tail(file, las, dropped)
        _change_header(file, changes)


def place_extras(las: LasFile, names: Sequence[str]) -> tuple[dict[str, tuple[str, int]], bytes, int]:
    """The type and offset of each named float, the descriptors that say so, and the new record size."""
    if not names:
        return {}, b"", las.record_size
    known = las.extras()
    descriptors = bytearray(las.descriptors())
    descriptors += _describe_the_rest(las, known)
    fields, record_size = {}, las.record_size
    for name in names:
        free = _free_name(name, known)
        index = next((i for i, extra in enumerate(known) if extra.name.lower() == free.lower()), None)
        if index is None:
            descriptors += DESCRIPTOR.pack(EXTRA_KINDS.index(_FLOAT), 0, free.encode())
            fields[name] = (_FLOAT, record_size)
            record_size += np.dtype(_FLOAT).itemsize
        else:
            descriptors[index * DESCRIPTOR.size + _OPTIONS_AT] &= ~_HAS_NO_DATA_OR_RANGE
            fields[name] = (str(known[index].kind), known[index].offset)
    if max(record_size, len(descriptors)) > _LONGEST_RECORD:
        raise FractalgenError(f"{las.path} has no room for {', '.join(names)}; leave out the option")
    return fields, bytes(descriptors), record_size


def _free_name(name: str, known: list[Extra]) -> str:
    """A name that is new or that of a plain float. Any other dimension is someone else's data."""
    taken = {extra.name.lower() for extra in known if extra.kind not in ("<f4", "<f8")}
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(free for free in names if free.lower() not in taken)


def _describe_the_rest(las: LasFile, known: list[Extra]) -> bytes:
    """Descriptors for the extra bytes that have none, without which the next dimension would be misread."""
    rest = las.record_size - las.standard_size - sum(extra.size for extra in known)
    if rest < 0:
        raise las.damaged(f"describes {-rest} more extra bytes than its points have")
    sizes = {at: min(_MOST_UNNAMED, rest - at) for at in range(0, rest, _MOST_UNNAMED)}
    return b"".join(DESCRIPTOR.pack(0, size, f"unnamed_{at}".encode()) for at, size in sizes.items())


def _laszip(las: LasFile, record_size: int, decoded: Path | None) -> bytes:
    """The record that describes the compression, or nothing where compressing would lose data."""
    if las.format in _LAYERED_WAVE_FORMATS:  # lazrs 0.8 garbles wave packets once the channel changes
        channels = {value for part in las.records(decoded) for value in np.unique(part[:, 15] & _CHANNEL)}
        if len(channels) > 1:
            say(f"{las.path} has waveforms from several channels; its copy is not compressed, to keep them")
            return b""
    data = lazrs.LazVlr.new_for_compression(las.format, record_size - las.standard_size).record_data()
    return bytes(data).replace(_WAVE_PACKET_V2, _WAVE_PACKET_V1)  # the same coding, by LASzip's name for it


def _vlrs(las: LasFile, rewritten: Mapping[tuple[bytes, int], bytes]) -> list[bytes]:
    """The VLRs in order, with some rewritten. New ones come last; empty and repeated ones are dropped."""
    vlrs, left = [], dict(rewritten)
    for record in las.vlrs:
        if record.key in left:
            head, data = bytearray(las.read(record.start, record.data_at)), left.pop(record.key)
            struct.pack_into("<H", head, 20, len(data))
            vlrs += [bytes(head) + data] if data else []
        elif record.key[0] != _COPC and record.key not in rewritten:
            vlrs.append(las.read(record.start, record.end))
    return vlrs + [VLR_HEAD.pack(*key, len(data)) + data for key, data in left.items()]


def _edited(
    las: LasFile,
    decoded: Path | None,
    record: np.dtype,
    codes: NDArray[np.integer],
    extras: Mapping[str, NDArray[np.floating]],
) -> Iterator[NDArray[np.uint8]]:
    start = 0
    for part in las.records(decoded):
        rows = slice(start, start := start + len(part))
        if las.wide:
            part[:, 16] = codes[rows]
        else:
            part[:, 15] = part[:, 15] & 0b11100000 | codes[rows]
        if record.itemsize > las.record_size:
            part = np.pad(part, ((0, 0), (0, record.itemsize - las.record_size)))
        for name, values in extras.items():
            part.view(record)[name][:, 0] = values[rows]
        yield part


def _write_points(file: BinaryIO, parts: Iterator[NDArray[np.uint8]], laszip: bytes) -> None:
    if not laszip:
        file.writelines(part.data for part in parts)
        return
    try:
        encoder = lazrs.ParLasZipCompressor(file, lazrs.LazVlr(laszip))
        encoder.reserve_offset_to_chunk_table()
        for part in parts:
            encoder.compress_many(part.reshape(-1))
        encoder.done()
    except lazrs.LazrsError as error:
        raise FractalgenError(f"cannot write {file.name} ({error}); check the free space") from error
    file.seek(0, 2)


def _write_tail(file: BinaryIO, las: LasFile, dropped: list[Record]) -> dict[str, int]:
    """Copy what follows the points, less some EVLRs, and return the header fields that point into it."""
    shift = file.tell() - las.tail_at

    def moved(place: int) -> int:
        return place + shift - sum(record.end - record.start for record in dropped if record.start < place)

    edges = [las.tail_at, *(edge for record in dropped for edge in (record.start, record.end)), las.size]
    with las.path.open("rb") as original:
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            original.seek(start)
            file.writelines(
                original.read(min(_COPY_BYTES, end - at)) for at in range(start, end, _COPY_BYTES)
            )
    changes = {}
    if las.evlrs:
        kept = [record for record in las.evlrs if record not in dropped]
        changes = {"evlrs": len(kept), "evlrs_at": moved(kept[0].start) if kept else 0}
    elif las.header["evlrs_at"] == las.size:
        changes = {"evlrs_at": moved(las.size)}
    if las.tail_at <= las.header["waveform_at"] < las.size:
        changes["waveform_at"] = moved(int(las.header["waveform_at"]))
    return changes


def _change_header(file: BinaryIO, changes: Mapping[str, int]) -> None:
    for name, value in changes.items():
        kind, offset = HEADER_FIELDS[name]
        file.seek(offset)
        file.write(np.array(value, kind).tobytes())
