"""Reading a classified file beside its reference, point by point."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fractalgen.generator.io.formats.files import read_parts
from fractalgen.generator.io.scene import Scene
from fractalgen.generator.support.errors import FractalgenError

_SAME_PLACE = 0.02
"""Metres by which a point may differ between a file and its reference, which may round it differently."""


def paired_parts(
    path: Path, reference: Path, units: str | None, parts: Iterator[Scene] | None = None
) -> Iterator[tuple[Scene, Scene]]:
    """The same points from each of two files, in parts. A moved or missing point is an error.

    Args:
        parts: Those of ``path``, from a caller that reads it with more columns.
    """
    remedy = "the reference must hold the same points in the same order"
    ours = filter(len, parts or read_parts(path, units=units, labelled=True))
    theirs = filter(len, read_parts(reference, units=units, labelled=True))
    found, truth, done = next(ours, None), next(theirs, None), 0
    while found is not None and truth is not None:
        count = min(len(found), len(truth))
        moved = np.flatnonzero(np.abs(found.xyz[:count] - truth.xyz[:count]) > _SAME_PLACE)
        if len(moved):
            raise FractalgenError(
                f"point {done + moved[0] // 3:,} of {path} is elsewhere in {reference}; {remedy}"
            )
        yield found.take(np.arange(count)), truth.take(np.arange(count))
        found = found.take(np.arange(count, len(found))) or next(ours, None)
        truth = truth.take(np.arange(count, len(truth))) or next(theirs, None)
        done += count
    if found is not None or truth is not None:
        short, long = (path, reference) if found is None else (reference, path)
        raise FractalgenError(f"{short} ends after {done:,} points and {long} has more; {remedy}")
