"""Running blocks side by side. A block's operations are too short to share out among threads one by one."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numba
import torch

from fractalgen.trainer.ops.cpu.arrays import follow_torch_threads

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 4
"""Each holds a block's activations, so more cores are shared among this many."""
_GPU_WORKERS = 2
"""One prepares a block on the host while the device works on another's."""


def threaded_map(work: Callable[[T], R], items: Sequence[T], device: torch.device) -> Iterator[R]:
    """The results in order, from workers that divide torch's threads among them and run little ahead."""
    threads = torch.get_num_threads()
    workers = min(threads, len(items), _GPU_WORKERS if device.type == "cuda" else _MOST_WORKERS)
    if workers < 2 or numba.threading_layer() == "workqueue":  # that layer serves one caller at a time
        yield from map(work, items)
        return

    def start() -> None:
        torch.get_num_threads()  # a thread takes the process's setting at its first call
        torch.set_num_threads(threads // workers)
        follow_torch_threads()

    pool, pending = ThreadPoolExecutor(workers, initializer=start), deque[Future[R]]()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
