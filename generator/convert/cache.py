"""The user's cache of converted data sets: one entry for each folder of data, replaced when that changes."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fractalgen.generator.io.formats.files import files_under
from fractalgen.generator.io.shards.manifest import fingerprint
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import BusyError, locked

_VERSION = 1
_RECORD = "entry.json"


def cache_folder() -> Path:
    if chosen := os.environ.get("FRACTALGEN_CACHE"):
        return Path(chosen).expanduser()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "fractalgen"
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or Path.home() / ".cache") / "fractalgen"


def stamp(paths: list[Path], folder: Path) -> str:
    """Changes when one of a folder's files is added, removed, renamed or written."""
    states = [(path.relative_to(folder).as_posix(), path.stat()) for path in paths]
    return fingerprint([(name, state.st_size, state.st_mtime_ns) for name, state in states])


def cache_entry(kind: str, data: Path, source: object, make: Callable[[Path], object]) -> Path:
    """The folder of shards for ``data``, once ``make`` has written or finished them.

    Args:
        kind: Tells apart the entries that one folder of data may have at once.
        source: JSON that decides the shards. An entry from another source, or one that has been
            altered, is made again.
    """
    entry = cache_folder() / "datasets" / f"{kind}-{fingerprint(str(data.resolve()))[:16]}"
    shards = entry / "shards"
    begun = {"version": _VERSION, "data": str(data.resolve()), "source": fingerprint(source)}

    def finished() -> dict[str, Any]:
        try:
            return begun | {"shards": stamp(files_under(shards), shards)}
        except OSError:
            return begun | {"shards": None}

    if _record(entry) == finished():
        return shards
    try:
        entry.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FractalgenError(
            f"cannot write the cache {entry.parent}: {error.strerror}; set FRACTALGEN_CACHE to another folder"
        ) from error
    _drop_orphans(entry.parent)
    with locked(Folder(entry), wait=True):
        if _record(entry) == finished():
            return shards
        if _record(entry) != begun:
            _empty(entry)
            Folder(entry).write(_RECORD, json.dumps(begun).encode())
        make(shards)
        Folder(entry).write(_RECORD, json.dumps(finished()).encode())
    return shards


def _record(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((entry / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _empty(entry: Path) -> None:
    """The record goes first, so that half-deleted shards are never continued."""
    for name in (_RECORD, "shards"):
        Folder(entry).remove(name)


def _drop_orphans(entries: Path) -> None:
    """Delete the shards of data that is gone."""
    for entry in entries.iterdir():
        with suppress(BusyError, OSError):
            if (data := _record(entry).get("data")) and not Path(data).exists():
                with locked(Folder(entry)):
                    _empty(entry)
                shutil.rmtree(entry)
