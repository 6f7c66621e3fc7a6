"""The user's cache of converted data sets.

Changed data gets a new entry. A process pins each entry that it opens for as long as it lives, and outdated
entries are deleted once nothing pins them.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from fractalgen.generator.io.formats.files import files_under
from fractalgen.generator.io.shards import Shards
from fractalgen.generator.io.shards.manifest import fingerprint
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import BusyError, locked, pin, unpinned

_VERSION = 1
_RECORD = "entry.json"

_pins: dict[Path, BinaryIO] = {}


def cache_folder() -> Path:
    if chosen := os.environ.get("FRACTALGEN_CACHE"):
        return Path(chosen).expanduser()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "fractalgen"
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or Path.home() / ".cache") / "fractalgen"


def stamp(paths: list[Path], folder: Path) -> str:
    """Changes when one of a folder's files is added, removed, renamed or written."""
    states = [(Path(os.path.relpath(path, folder)).as_posix(), path.stat()) for path in paths]
    return fingerprint([(name, state.st_size, state.st_mtime_ns) for name, state in states])


def cache_entry(kind: str, data: Path, source: object, make: Callable[[Path], object]) -> Path:
    """The folder of shards for ``data``, once ``make`` has written or finished them.

    Args:
        kind: Tells apart the entries that one folder of data may have at once.
        source: JSON that decides the shards. An entry that has been altered is made again.
    """
    family = f"{kind}-{fingerprint(str(data.resolve()))[:16]}"
    entry = cache_folder() / "datasets" / f"{family}-{fingerprint(source)[:16]}"
    shards = entry / "shards"
    begun = {"version": _VERSION, "data": str(data.resolve()), "source": fingerprint(source)}

    def finished() -> dict[str, Any]:
        try:
            return begun | {"shards": stamp(files_under(shards), shards)}
        except OSError:
            return begun | {"shards": None}

    _pin(entry)
    if _record(entry) == finished():
        return shards
    _drop_outdated(entry, family)
    with locked(Folder(entry), wait=True):
        if _record(entry) == finished():
            return shards
        if _record(entry) != begun:
            if not _opens(shards):
                _empty(entry)
            Folder(entry).write(_RECORD, json.dumps(begun).encode())
        make(shards)
        Folder(entry).write(_RECORD, json.dumps(finished()).encode())
    return shards


def _pin(entry: Path) -> None:
    try:
        earlier, _pins[entry] = _pins.get(entry), pin(entry)
    except OSError as error:
        raise FractalgenError(
            f"cannot write the cache {entry.parent}: {error.strerror}; set FRACTALGEN_CACHE to another folder"
        ) from error
    if earlier:
        earlier.close()


def _opens(shards: Path) -> bool:
    """Whether a job could be reading these shards. They are then repaired in place."""
    try:
        Shards(shards)
    except FractalgenError:
        return False
    return True


def _record(entry: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((entry / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _empty(entry: Path) -> None:
    """The record goes first, so that half-deleted shards are never continued."""
    for name in (_RECORD, "shards"):
        Folder(entry).remove(name)


def _drop_outdated(current: Path, family: str) -> None:
    """Delete the entries that ``current`` replaces, and those of data that is gone, unless pinned."""
    for entry in set(current.parent.iterdir()) - {current}:
        with suppress(BusyError, OSError):
            data = _record(entry).get("data")
            if entry.name.startswith(family) or (data and not Path(data).exists()):
                with unpinned(entry):
                    _empty(entry)
                    shutil.rmtree(entry)
