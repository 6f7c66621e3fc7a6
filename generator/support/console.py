"""Notices and progress, on standard error so that standard output stays a command's result."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LOG_SECONDS = 20.0
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Advance(Protocol):
    def __call__(self, amount: int = 1, note: str = "") -> None: ...


def say(notice: str) -> None:
    _console.print(notice)


def announce_compilation() -> None:
    """Say, once, when numba has to compile, as a first run would otherwise seem to hang."""
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                say("compiling for this processor; later runs skip this")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Advance]:
    """A bar with the time left on a terminal, and a line now and then in a log."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=_console,
        disable=not _console.is_terminal,
    )
    task = bar.add_task(title, total=total, completed=done, note="")
    logged = time.monotonic()

    def advance(amount: int = 1, note: str = "") -> None:
        nonlocal logged
        bar.update(task, advance=amount, note=note)
        if not _console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
            logged, state = time.monotonic(), bar.tasks[task]
            left = "" if state.time_remaining is None else f", {timedelta(seconds=state.time_remaining)} left"
            say(f"{title}: {state.completed:,.0f} of {total:,}{left}  {note}".rstrip())

    with bar:
        yield advance
