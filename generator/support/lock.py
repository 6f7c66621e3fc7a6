"""One writer at a time in a folder, and pins for its readers. A killed process leaves nothing to clean up."""

import os
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import locket

from fractalgen.generator.support.console import say
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder

if sys.platform != "win32":
    import fcntl

LOCK, _PIN = ".lock", ".readers"
RENEWAL_SECONDS = 1.5
LAPSED_RENEWALS = 8
"""A lease that misses this many renewals has lost its owner."""


class BusyError(FractalgenError):
    """Another process holds the folder."""


def locked(folder: Folder, *, wait: bool = False) -> AbstractContextManager[None]:
    """Hold the folder. If another process does, raise ``BusyError``; or ``wait``, if the folder is local."""
    return _file_lock(folder, folder.local, wait) if folder.local else _lease(folder)


def pin(folder: Path) -> BinaryIO:
    """Create a folder if need be, and keep ``unpinned`` out of it while the file that is returned is open."""
    path = folder / _PIN
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # the folder was deleted meanwhile
            file = path.open("rb" if path.exists() else "a+b")  # a folder that is only read can be pinned
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_SH)
            if os.fstat(file.fileno()).st_nlink:
                return file
            file.close()


@contextmanager
def unpinned(folder: Path) -> Iterator[None]:
    """Keep new readers waiting while a folder is emptied or deleted. If it has any, raise ``BusyError``."""
    with ExitStack() as stack:
        try:
            if sys.platform == "win32":  # an open file cannot be deleted there
                (folder / _PIN).unlink(missing_ok=True)
            else:
                fcntl.flock(stack.enter_context((folder / _PIN).open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise BusyError(f"another process is reading {folder}; wait for it") from None
        yield


def _busy(folder: Folder) -> BusyError:
    return BusyError(f"another process is writing {folder}; wait for it, or choose another folder")


@contextmanager
def _file_lock(folder: Folder, path: Path, wait: bool) -> Iterator[None]:
    path.mkdir(parents=True, exist_ok=True)
    name = str(path.resolve() / LOCK)
    try:
        (lock := locket.lock_file(name, timeout=0)).acquire()
    except locket.LockError:
        if not wait:
            raise _busy(folder) from None
        say(f"waiting for another process, which is writing {folder}")
        (lock := locket.lock_file(name)).acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """Object stores have no locks, so the owner keeps changing a file, and others watch it for a change."""
    if found := _read_lease(folder):
        say(f"{folder} is marked as being written; checking whether that process still lives")
        for _ in range(LAPSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS)
            if _read_lease(folder) != found:
                raise _busy(folder)
    mine = _renew_lease(folder)
    time.sleep(RENEWAL_SECONDS)  # of two that start together, the later write wins
    if _read_lease(folder) != mine:
        raise _busy(folder)
    done = threading.Event()

    def keep_renewing() -> None:
        while not done.wait(RENEWAL_SECONDS):
            with suppress(FractalgenError):  # a lasting fault stops the writer itself
                _renew_lease(folder)

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        folder.remove(LOCK)


def _renew_lease(folder: Folder) -> bytes:
    token = uuid.uuid4().hex.encode()
    folder.write(LOCK, token)
    return token


def _read_lease(folder: Folder) -> bytes:
    try:
        return folder.read(LOCK, 0, folder.size(LOCK))
    except FileNotFoundError:
        return b""
