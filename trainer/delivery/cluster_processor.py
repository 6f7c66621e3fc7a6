"""The work of ``TileProcessor``, spread over the workers of a Dask cluster."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import version
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

from fractalgen.generator.support.cluster import results
from fractalgen.generator.support.console import Advance
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.trainer.delivery.inputs import InputFile
from fractalgen.trainer.delivery.output_folder import OutputFolder
from fractalgen.trainer.delivery.processor import FileTask, Options, Scanned, TileProcessor, Written
from fractalgen.trainer.inference.blocks import Classifier
from fractalgen.trainer.inference.pipeline import Pipeline
from fractalgen.trainer.models.allocator import keep_freed_memory

if TYPE_CHECKING:
    from distributed import Client

_LONGEST_RUN = 64
"""The most groups in one Dask task. It also reads the ring around them, so long runs waste least."""
_ONE_AT_A_TIME = threading.Lock()
"""The network uses all of a worker's cores, so a second one would only take more memory."""


@dataclass(frozen=True, kw_only=True)
class WorkerJob:
    """What a worker needs to set up a ``TileProcessor``. Paths are absolute."""

    weights: str | Path
    device: str | None
    options: Options
    out: OutputFolder

    def scan(self, file: InputFile) -> Scanned:
        with self._processor() as processor:
            return next(processor.scan([file]))

    def write(self, tasks: Sequence[FileTask]) -> list[Written]:
        with self._processor() as processor:
            return list(processor.write(tasks))

    @contextmanager
    def _processor(self) -> Iterator[TileProcessor]:
        if not self.out.scratch.is_dir():
            raise FractalgenError(
                f"a Dask worker does not see {self.out.path}; put the files on a shared disk"
            )
        if (installed := version("fractalgen")) != self.options.program:
            raise FractalgenError(
                f"a Dask worker has fractalgen {installed}; install {self.options.program} on all"
            )
        with _ONE_AT_A_TIME:
            classifier = _loaded(self.weights, self.device, self.options.model)
            with Pipeline[InputFile](classifier, self.options.output_codes, self.out.scratch) as pipeline:
                yield TileProcessor(pipeline, self.options, self.out)


@dataclass(frozen=True)
class ClusterProcessor:
    client: "Client"
    job: WorkerJob

    def scan(self, files: Sequence[InputFile]) -> Iterator[Scanned]:
        return results(self.client, (partial(self.job.scan, file) for file in files))

    def write(self, tasks: Sequence[FileTask], advance: Advance) -> Iterator[Written]:
        groups = [list(members) for _, members in groupby(tasks, lambda due: due.task.group)]
        length = min(_LONGEST_RUN, max(1, -(-len(groups) // max(1, len(self.client.nthreads())))))
        runs = (
            partial(self.job.write, list(chain(*groups[at : at + length])))
            for at in range(0, len(groups), length)
        )
        points = {due.task.source: due.info.points for due in tasks}
        for written in results(self.client, runs):
            advance(sum(points[file] for file, _ in written))
            yield from written


@lru_cache(maxsize=1)
def _loaded(weights: str | Path, device: str | None, digest: str) -> Classifier:
    keep_freed_memory()
    classifier = Classifier.load(weights, device)
    if classifier.digest != digest:
        raise FractalgenError(f"a Dask worker has other weights as {weights}; install the same on all")
    return classifier
