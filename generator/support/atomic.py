"""Writing a file so that it appears whole or not at all, even after a power cut."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fractalgen.generator.support.errors import FractalgenError

TEMPORARY = ".fractalgen-draft"
"""Part of the name of every temporary file, so that those of a killed process can be found."""


@contextmanager
def atomic_write(path: Path, *, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path with the same suffix. The file or folder that is written there becomes ``path``.

    Args:
        scratch: The folder of the temporary file, on the same disk. By default it is that of ``path``.
    """
    temporary = (scratch or path.parent) / f".{uuid.uuid4().hex}{TEMPORARY}{path.suffix}"
    try:
        temporary.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        publish(temporary, path)
    except OSError as error:
        raise write_error(path, error) from error
    except FractalgenError as error:
        error.args = (str(error).replace(str(temporary), str(path)),)
        raise
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
        with suppress(OSError):
            temporary.unlink()


def publish(temporary: Path, path: Path, *, overwrite: bool = True) -> None:
    """Flush a finished file, or a folder of them, to the disk and rename it to ``path``.

    Without ``overwrite``, a ``path`` that exists once the flush has ended raises ``FileExistsError``.
    """
    for written in filter(Path.is_file, [temporary, *temporary.rglob("*")]):
        _flush(written, os.O_RDWR)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
    temporary.replace(path)
    with suppress(OSError):  # Windows and some network file systems cannot flush a folder
        _flush(path.parent, os.O_RDONLY)


def write_error(path: object, error: OSError) -> FractalgenError:
    remedy = "free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "put that right"
    return FractalgenError(
        f"cannot write {path}: {error.strerror or error}; {remedy} and run the command again"
    )


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
