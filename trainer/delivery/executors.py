"""Who does the work of ``predict``: this process, or the workers of a Dask cluster."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from fractalgen.generator.support.cluster import results
from fractalgen.generator.support.console import Advance
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.output_folder import CompletionRecord
from fractalgen.trainer.delivery.plan import Item, Survey, Task
from fractalgen.trainer.delivery.processor import Failure, Options, TileProcessor, scratch_of
from fractalgen.trainer.inference.blocks import Classifier

if TYPE_CHECKING:
    from distributed import Client

Finding = tuple[Item, Survey | CompletionRecord | Failure]
Outcome = tuple[Item, CompletionRecord | Failure]

_LONGEST_RUN = 64
"""Files in one task. A task also reads the ring of files around its own, so long runs waste least."""
_ONE_AT_A_TIME = threading.Lock()
"""The network takes all of a worker's cores, and its memory once."""


@dataclass(frozen=True)
class LocalExecutor:
    workshop: TileProcessor

    def survey(self, items: Sequence[Item]) -> Iterable[Finding]:
        return ((item, self.workshop.survey(item)) for item in items)

    def fulfil(self, orders: Sequence[Task], advance: Advance) -> Iterable[Outcome]:
        return self.workshop.fulfil(orders, advance)


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a worker needs to set up a workshop. Paths are absolute."""

    weights: str | Path
    device: str | None
    options: Options
    out: Path

    def survey(self, item: Item) -> Finding:
        with self._workshop() as workshop:
            return item, workshop.survey(item)

    def fulfil(self, orders: Sequence[Task]) -> list[Outcome]:
        with self._workshop() as workshop:
            return list(workshop.fulfil(orders))

    @contextmanager
    def _workshop(self) -> Iterator[TileProcessor]:
        if not scratch_of(self.out).is_dir():
            raise FractalgenError(f"a Dask worker does not see {self.out}; put the files on a shared disk")
        with _ONE_AT_A_TIME:
            classifier = _loaded(self.weights, self.device, self.options.model)
            with TileProcessor(classifier, self.options, self.out) as workshop:
                yield workshop


@dataclass(frozen=True)
class ClusterExecutor:
    client: "Client"
    job: Job

    def survey(self, items: Sequence[Item]) -> Iterable[Finding]:
        return results(self.client, (partial(self.job.survey, item) for item in items))

    def fulfil(self, orders: Sequence[Task], advance: Advance) -> Iterable[Outcome]:
        length = min(_LONGEST_RUN, max(1, -(-len(orders) // max(1, len(self.client.nthreads())))))
        runs = (partial(self.job.fulfil, orders[at : at + length]) for at in range(0, len(orders), length))
        points = {order.item: order.survey.points for order in orders}
        for outcomes in results(self.client, runs):
            advance(sum(points[item] for item, _ in outcomes))
            yield from outcomes


Executor = LocalExecutor | ClusterExecutor


@lru_cache(maxsize=1)
def _loaded(weights: str | Path, device: str | None, digest: str) -> Classifier:
    classifier = Classifier.load(weights, device)
    if classifier.digest != digest:
        raise FractalgenError(f"a Dask worker has other weights as {weights}; install the same on all")
    return classifier
