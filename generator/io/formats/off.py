"""Meshes in the Object File Format, as ModelNet stores them."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.support.errors import FractalgenError

# ModelNet runs the keyword and the counts together. The prefixes announce further columns, which are skipped.
_HEADER = re.compile(r"\s*(?:(?:ST)?C?N?OFF)?\s*(\d{1,18})[ \t]+(\d{1,18})(?:[ \t]+\d+)?[ \t]*$", re.I | re.M)


def read_off(path: str | Path) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The (v, 3) vertices and (t, 3) triangles of a text OFF file. Larger faces are cut into fans."""
    text = re.sub("#.*", "", Path(path).read_text(encoding="utf-8-sig", errors="replace"))
    if not text.strip():
        raise FractalgenError(f"{path} is empty; fetch or export it again")
    header = _HEADER.match(text.lstrip())
    if header is None:
        raise FractalgenError(
            f"{path} starts with {text.lstrip()[:24]!r}, not OFF and the counts of vertices and faces; "
            "save it as text OFF in UTF-8"
        )
    vertex_count, face_count = int(header[1]), int(header[2])
    lines = list(filter(str.strip, header.string[header.end() :].split("\n")))
    if not vertex_count or not face_count:
        raise FractalgenError(f"{path} has {vertex_count} vertices and {face_count} faces; remove it")
    if len(lines) != vertex_count + face_count:
        raise FractalgenError(
            f"{path} announces {vertex_count:,} vertices and {face_count:,} faces but has "
            f"{len(lines):,} lines of them; fetch or export it again"
        )
    try:
        vertices = np.loadtxt(lines[:vertex_count], usecols=range(3), ndmin=2)
        triangles = _triangles(lines[vertex_count:])
    except ValueError as error:
        raise FractalgenError(f"{path} has a bad vertex or face ({error}); export it again") from error
    if not np.isfinite(vertices).all():
        raise FractalgenError(f"{path} has a vertex that is not a finite number; export it again")
    if len(strays := triangles[(triangles < 0) | (triangles >= vertex_count)]):
        raise FractalgenError(
            f"{path} has a face with vertex {strays[0]}, outside 0 to {vertex_count - 1}; export it again"
        )
    return vertices, triangles


def _triangles(faces: list[str]) -> NDArray[np.int64]:
    """Cut faces into triangles. A face with one or two corners gives none."""
    sizes = np.loadtxt(faces, np.int64, usecols=0, ndmin=1)
    fans = [np.empty((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        alike = [faces[row] for row in np.flatnonzero(sizes == size).tolist()]
        if size >= len(alike[0].split()):
            raise ValueError(f"{alike[0][:40]!r} lists fewer than {size} corners")
        corners = np.loadtxt(alike, np.int64, usecols=range(1, size + 1), ndmin=2)
        fans += [corners[:, [0, corner, corner + 1]] for corner in range(1, size - 1)]
    return np.concatenate(fans)
