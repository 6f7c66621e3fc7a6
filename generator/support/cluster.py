"""Running tasks on Dask: on a local cluster on loopback, or on one that exists."""

import logging
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from fractalgen.generator.support.config import require
from fractalgen.generator.support.console import collecting_notices, say
from fractalgen.generator.support.errors import FractalgenError

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

CONNECT_SECONDS = 10
TASKS_PER_THREAD = 4
"""How far submission runs ahead of the workers. It bounds the memory of client and scheduler."""

_LOOPBACK = "127.0.0.1"
_IGNORE_INTERRUPTS = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"  # the client stops them
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # the nanny sees a local death, and a long kernel is not one
    # Dask's default makes glibc hand every array back to the system, which costs a page fault for each 4 kB.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**24,
}


def local_workers(workers: int | None) -> int:
    """The number asked for, or one for each core that this process may use."""
    if workers is None:
        from dask.system import CPU_COUNT

        return min(CPU_COUNT, int(os.environ.get("SLURM_CPUS_ON_NODE", CPU_COUNT)))
    require(workers > 0, "workers", workers, "at least 1")
    return workers


@contextmanager
def cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator["Client"]:
    """A client of the cluster at ``scheduler``, or else of ``workers`` new processes of one thread each."""
    import dask
    from distributed import Client, LocalCluster
    from distributed.utils import silence_logging_cmgr

    if scheduler is not None:
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FractalgenError(
                f"no Dask scheduler answers at {scheduler}; give the address that `dask scheduler` prints"
            ) from error
        with silence_logging_cmgr(logging.CRITICAL), client:
            yield client
        return
    with (
        spawning_quietly(),
        dask.config.set(_LOCAL_SETTINGS),
        LocalCluster(
            n_workers=local_workers(workers),
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # workers keep no results, so there is nothing to spill
            silence_logs=logging.CRITICAL,
            preload=[_IGNORE_INTERRUPTS],
            env={"NUMBA_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"},
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def spawning_quietly() -> Iterator[None]:
    """Stop workers from importing the user's script, and undo Dask's changes to the environment."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def results(client: "Client", tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    """Run tasks and yield their results as they finish, logging their notices here.

    A lost worker's tasks run again.
    """
    from distributed import KilledWorker, as_completed
    from distributed.client import FutureCancelledError
    from distributed.comm import CommClosedError

    waiting, running = iter(tasks), as_completed(loop=client.loop, with_results=True, raise_errors=False)
    if not client.nthreads():
        say("waiting for Dask workers")

    def top_up() -> None:
        window = TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1)  # workers come and go
        for task in islice(waiting, max(window - running.count(), 0)):
            running.add(client.submit(_run, task, key=f"fractalgen-{uuid.uuid4().hex}"))

    try:
        top_up()
        for future, outcome in running:
            result, notices = outcome if future.status == "finished" else future.result()
            for level, notice in notices:
                say(notice, level)
            yield result
            future.release()
            top_up()
    except KilledWorker as error:
        raise FractalgenError(
            "a task ended every worker that ran it, most likely for lack of memory; use fewer --workers"
        ) from error
    except (FutureCancelledError, CommClosedError) as error:
        raise FractalgenError("lost the Dask scheduler; run the command again to continue") from error


def _run(task: Callable[[], Result]) -> tuple[Result, list[tuple[int, str]]]:
    with collecting_notices() as notices:
        return task(), notices
