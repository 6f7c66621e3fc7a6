"""Notices and progress. They go to the ``fractalgen`` logger, which the command line shows on stderr."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

logger = logging.getLogger("fractalgen")

_LOG_SECONDS = 20.0
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_collected: ContextVar[list[tuple[int, str]] | None] = ContextVar("collected", default=None)


class Advance(Protocol):
    def __call__(self, amount: int = 1, note: str = "") -> None: ...


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _console.print(record.getMessage())


_handler = _ConsoleHandler()


def say(notice: str, level: int = logging.INFO) -> None:
    """Log what is being done."""
    if (collected := _collected.get()) is None:
        logger.log(level, notice)
    else:
        collected.append((level, notice))


def warn(notice: str) -> None:
    """Log an assumption or an omission that can change the result. Python shows these by default."""
    say(notice, logging.WARNING)


@contextmanager
def showing_notices() -> Iterator[None]:
    """Print notices and progress bars on standard error, so that standard output stays a command's result."""
    level, handlers = logger.level, list(logger.handlers)
    logger.setLevel(logging.INFO)
    logger.addHandler(_handler)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.handlers = handlers


@contextmanager
def collecting_notices() -> Iterator[list[tuple[int, str]]]:
    """Keep this thread's notices and their levels, for a worker to send back to the caller."""
    notices: list[tuple[int, str]] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def announce_compilation() -> None:
    """Log once that numba is compiling, since a first run would otherwise seem to hang."""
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
    """A bar with the time left where notices are shown on a terminal, and otherwise an occasional notice."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=_console,
        disable=not (_console.is_terminal and _handler in logger.handlers),
    )
    task = bar.add_task(title, total=total, completed=done, note="")
    logged = time.monotonic()

    def advance(amount: int = 1, note: str = "") -> None:
        nonlocal logged
        bar.update(task, advance=amount, note=note)
        if bar.disable and time.monotonic() - logged > _LOG_SECONDS:
            logged, state = time.monotonic(), bar.tasks[task]
            left = "" if state.time_remaining is None else f", {timedelta(seconds=state.time_remaining)} left"
            say(f"{title}: {state.completed:,.0f} of {total:,}{left}  {note}".rstrip())

    with nullcontext() if bar.disable else bar:
        yield advance
