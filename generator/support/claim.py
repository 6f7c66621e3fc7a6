"""Claiming an output folder: a long command continues its own work there, and refuses any other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from fractalgen.generator.support.atomic import TEMPORARY
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.generator.support.lock import locked

Earlier = TypeVar("Earlier")

_NOT_OTHER_WORK = ("README.md", "Thumbs.db", "desktop.ini", "lost+found")
_LONGEST_DIFFERENCE = 120


@contextmanager
def claim(folder: Folder, marker: str, check: Callable[[], Earlier]) -> Iterator[Earlier | None]:
    """Lock a folder that is empty or holds this command's work, and delete stale temporary files.

    Args:
        marker: The file that the command writes first.
        check: Called if ``marker`` is there. It raises if the work is another's, and its result is yielded.
    """

    def earlier() -> Earlier | None:
        if folder.local and folder.local.is_file():
            raise FractalgenError(f"{folder} is a file; name a folder")
        if marker in (names := folder.names()):
            return check()
        if others := sorted(name for name in names if name[0] != "." and name not in _NOT_OTHER_WORK):
            raise FractalgenError(f"{folder} holds other work, such as {others[0]}; choose an empty folder")
        return None

    earlier()  # before the lock too, so that a refused folder is left as it was
    with locked(folder):
        found = earlier()
        for name in folder.names():
            if TEMPORARY in name:
                folder.remove(name)
        yield found


def difference(made: Any, asked: Any, *, shared_only: bool = False, name: str = "") -> str | None:
    """The first setting that differs between two JSON values, as in "seed 0, not 3"; None if none does.

    Args:
        shared_only: Skip the settings that only one side has, such as those that a later release added.
    """
    if isinstance(made, dict) and isinstance(asked, dict):
        found = (
            difference(made.get(key), asked.get(key), shared_only=shared_only, name=f"{name}.{key}")
            for key in made | asked
            if not shared_only or (key in made and key in asked)
        )
        return next(filter(None, found), None)
    if made == asked:
        return None
    told = f"{name[1:]} {made!r}, not {asked!r}"
    return told if len(told) < _LONGEST_DIFFERENCE else f"other {name[1:]}"
