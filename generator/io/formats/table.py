"""Rows of numbers in text, as text files and ASCII PLY hold them: parsed in bulk, and edited in place."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Literal

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.formats import fields
from fractalgen.generator.support.errors import FractalgenError

_SPREADSHEET_ERROR = r"[A-Z/0]+[!?]|N/?[ADV]\b|#+[,;|\t]"  # after a #, as in #N/A or #DIV/0!

is_row = re.compile(rf'[\s,;|"\x1a]*+(?!#(?!{_SPREADSHEET_ERROR})|//).').match
"""Whether a line is neither empty, nor only separators, nor a comment."""

_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")
_SHOWN_CHARACTERS = 80
_MOST_DROPPED = 20


def open_text(path: Path, mode: Literal["r", "w"] = "r") -> IO[str]:
    """A file whose bytes, line ends included, survive being read and written."""
    return path.open(mode, encoding="utf-8", errors="surrogateescape", newline="")


@dataclass(frozen=True, kw_only=True)
class RowFormat:
    """How the rows of one file are laid out.

    Attributes:
        names: Of every column; empty where a column has none.
        separator: None for any run of spaces and tabs.
        first_line: The number, from 1, of the line where the rows start.
    """

    path: Path
    names: tuple[str, ...]
    first_line: int
    separator: str | None = None
    decimal_comma: bool = False

    @cached_property
    def places(self) -> dict[str, int]:
        return fields.meanings(self.names, self.path)

    def parts(self, lines: Iterator[str], dropped: list[int] | None = None) -> Iterator[dict[str, NDArray]]:
        """The fields of ``lines`` by meaning, in parts of bounded size.

        A bad row is an error, unless there is a list ``dropped`` to take the line numbers of a few.
        """
        start = self.first_line
        while batch := list(islice(lines, fields.PART_POINTS)):
            if parsed := self._parse_clean(batch) or list(self._parse(batch, start, dropped)):
                yield self._fields(parsed[0] if len(parsed) == 1 else np.concatenate(parsed))
            start += len(batch)

    def _fields(self, rows: NDArray) -> dict[str, NDArray]:
        return {meaning: rows[meaning] for meaning in self.places}

    def _parse_clean(self, lines: list[str]) -> list[NDArray]:
        """The usual case, with no work for each line: all are good rows, and start with a number."""
        if 0 in self.places.values() and is_row(lines[0]) and not self.decimal_comma:
            with suppress(ValueError):
                parsed = self._load(lines)
                if len(parsed) == len(lines) and not fields.fault(self._fields(parsed)):
                    return [parsed]
        return []

    def _parse(self, lines: list[str], start: int, dropped: list[int] | None) -> Iterator[NDArray]:
        """Parse all the lines at once, and bisect them to find a bad one."""
        rows = list(filter(is_row, lines))
        if not rows:
            return
        if self.decimal_comma:
            rows = [row.translate(_SWAP_POINT_AND_COMMA) for row in rows]
        try:
            parsed = self._load_with_gaps(rows)
            fault = fields.fault(self._fields(parsed))
            reason = fault[1] if fault else "" if len(parsed) == len(rows) else "a quote is not closed"
        except ValueError as error:
            counted = "columns" in str(error)
            reason = (
                f"it should have {len(self.names)} values" if counted else "a value is not a plain number"
            )
        if not reason:
            yield parsed
        elif len(lines) > 1:
            half = len(lines) // 2
            yield from self._parse(lines[:half], start, dropped)
            yield from self._parse(lines[half:], start + half, dropped)
        elif dropped is not None and (start in dropped or len(dropped) < _MOST_DROPPED):
            dropped[:] = sorted({*dropped, start})  # a file may be read twice
        else:
            shown = lines[0].strip()[:_SHOWN_CHARACTERS]
            raise FractalgenError(
                f"{self.path}, line {start}: in {shown!r}, {reason}; correct or delete the line"
            )

    def _load(self, rows: list[str]) -> NDArray:
        return np.loadtxt(rows, self._dtype, comments=None, delimiter=self.separator, quotechar='"', ndmin=1)

    def _load_with_gaps(self, rows: list[str]) -> NDArray:
        """An empty cell, such as the class of an unlabelled point, is not a number."""
        try:
            return self._load(rows)
        except ValueError:
            if self.separator is None:
                raise
        empty = re.compile(rf'(?<![^{self.separator}]) *(?:"")?(?=[{self.separator}\r\n]|$)')
        return self._load([empty.sub("nan", row) for row in rows])

    @cached_property
    def _dtype(self) -> np.dtype:
        """Every column, so that a row of another width is noticed; one with no meaning holds any text."""
        meaning_at = {place: meaning for meaning, place in self.places.items()}
        return np.dtype(
            [(meaning_at[at], "f8") if at in meaning_at else (str(at), "U1") for at in range(len(self.names))]
        )

    def place_of(self, name: str) -> int | None:
        """The column that values of this name replace, if there is one."""
        keys = [fields.key(known) for known in self.names]
        return self.places.get(name, keys.index(fields.key(name)) if fields.key(name) in keys else None)

    def edited(self, lines: Iterator[str], values: Mapping[str, NDArray], gap: str = " ") -> Iterator[str]:
        """``lines``, in batches, with the (n,) ``values`` in their columns, or last after a ``gap``."""
        done, total = 0, len(values[fields.CLASS])
        while batch := list(islice(lines, fields.PART_POINTS)):
            at = [index for index, line in enumerate(batch) if is_row(line)]
            rows = [batch[index] for index in at]
            start, done = done, done + len(rows)
            if done > total:
                break
            for name, column in values.items():
                words, place = self._words(column[start:done]), self.place_of(name)
                rows = appended(rows, words, gap) if place is None else self._replaced(rows, words, place)
            for index, row in zip(at, rows, strict=True):
                batch[index] = row
            yield "".join(batch)
        if done != total:
            raise FractalgenError(f"{self.path} no longer has the {total:,} points that were read; run again")

    def _words(self, column: NDArray) -> list[str]:
        words = list(map("{:.3f}".format if column.dtype.kind == "f" else str, column.tolist()))
        return [word.replace(".", ",") for word in words] if self.decimal_comma else words

    def _replaced(self, rows: Sequence[str], words: Iterable[str], place: int) -> list[str]:
        if self.separator is None:
            before, value = r'\s*(?:"[^"]*"|\S+)\s+', r'[^\s"]*'
        else:
            mark = re.escape(self.separator)
            before, value = rf'(?:"[^"]*")*[^{mark}]*{mark}', rf'[^\s"{mark}]*'
        find = re.compile(rf'(?:{before}){{{place}}}[^\S\r\n{self.separator or ""}]*"?({value})').match
        return [
            row[: found.start(1)] + word + row[found.end(1) :]
            for row, word in zip(rows, words, strict=True)
            if (found := find(row))
        ]


def appended(lines: Sequence[str], words: Iterable[str], gap: str) -> list[str]:
    """Each line with a word added before its line end."""
    return [
        (body := line.rstrip("\r\n")) + gap + word + line[len(body) :]
        for line, word in zip(lines, words, strict=True)
    ]
