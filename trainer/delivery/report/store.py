"""The report's folder: what was found in each tile, and which files in it are ours to replace."""

import hashlib
import json
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fractalgen.generator.io.scene import Box
from fractalgen.generator.io.units import Units
from fractalgen.generator.support.atomic import atomic_write
from fractalgen.generator.support.claim import claim
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.delivery.report.accuracy import REACH
from fractalgen.trainer.delivery.report.places import Place
from fractalgen.trainer.delivery.report.tile import TileDetails, TileFigures

PAGE, FIGURES, REVIEW = "report.html", "report.json", "review.geojson"

_STATE = ".fractalgen-report"
_WRITTEN = "written.json"
_PICTURE = "picture_"
_DAMAGED = (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile)


@dataclass(frozen=True)
class ReportFolder:
    path: Path

    @classmethod
    @contextmanager
    def claimed(cls, path: Path) -> Iterator[Self]:
        """Hold a folder that is empty or holds an earlier report."""
        folder = cls(path)
        with claim(Folder(path), _STATE, folder._refuse_changed):
            (path / _STATE).mkdir(exist_ok=True)
            yield folder

    def stored(self, name: str, source: str, checkpoints: NDArray[np.float64]) -> TileFigures | None:
        """A tile's figures, if they come from this source and were sampled at the check points near it."""
        with suppress(*_DAMAGED), self._opened(name) as record:
            fields = json.loads(record["figures"].tobytes())
            if fields.pop("source") == source and record.zip.testzip() is None:
                figures = _from_json(fields)
                if _near(figures, checkpoints) <= set(map(tuple, record["checkpoints"].tolist())):
                    return figures
        return None

    def store(
        self,
        name: str,
        source: str,
        checkpoints: NDArray[np.float64],
        figures: TileFigures,
        details: TileDetails,
    ) -> None:
        contents = {
            "figures": json.dumps({"source": source, **asdict(figures)}).encode(),
            "sections": json.dumps(details.sections).encode(),
            **{_PICTURE + key: picture for key, picture in details.pictures.items()},
        }
        arrays: dict[str, Any] = {key: np.frombuffer(content, np.uint8) for key, content in contents.items()}
        near = np.array(list(_near(figures, checkpoints)))
        with atomic_write(self._record(name), scratch=self.path) as temporary:
            np.savez(temporary, rim=details.rim, samples=details.samples, checkpoints=near, **arrays)

    def array(self, name: str, key: str) -> NDArray:
        """A tile's "rim" or its "samples"."""
        with self._opened(name) as record:
            return record[key]

    def drawings(self, name: str) -> tuple[dict[str, bytes], list[list[int]]]:
        """A tile's pictures and sections."""
        with self._opened(name) as record:
            pictures = {
                k.removeprefix(_PICTURE): record[k].tobytes() for k in record if k.startswith(_PICTURE)
            }
            return pictures, json.loads(record["sections"].tobytes())

    def publish(self, contents: Mapping[str, bytes], tiles: Collection[str]) -> None:
        """Write the outputs, and forget the tiles that have left the delivery.

        The old and the new digests are recorded first, so that after a stop the files are known as ours.
        """
        digests = {name: [hashlib.sha256(content).hexdigest()] for name, content in contents.items()}
        for name, digest in self._refuse_changed().items():
            digests[name].append(digest)
        folder = Folder(self.path)
        folder.write(f"{_STATE}/{_WRITTEN}", json.dumps(digests).encode())
        for name, content in contents.items():
            folder.write(name, content)
        for path in set((self.path / _STATE).glob("*.npz")) - set(map(self._record, tiles)):
            path.unlink()

    def _refuse_changed(self) -> dict[str, str]:
        """The digest of each output that exists. One that is not as we wrote it is refused."""
        written, found = {}, {}
        with suppress(*_DAMAGED):
            written = dict(json.loads((self.path / _STATE / _WRITTEN).read_bytes()))
        for name in (PAGE, FIGURES, REVIEW):
            if (path := self.path / name).exists():
                found[name] = hashlib.sha256(path.read_bytes()).hexdigest()
                if found[name] not in written.get(name, ()):
                    raise FractalgenError(
                        f"{path} was edited, or is other work; move it, or choose another --out"
                    )
        return found

    def _record(self, name: str) -> Path:
        return self.path / _STATE / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.npz"

    @contextmanager
    def _opened(self, name: str) -> Iterator[Any]:
        with self._record(name).open("rb") as file, np.load(file) as record:
            yield record


def _near(figures: TileFigures, checkpoints: NDArray[np.float64]) -> set[tuple[float, ...]]:
    if figures.bounds is None:
        return set()
    near = figures.bounds.grown(REACH).holds(checkpoints * figures.units.horizontal)
    return set(map(tuple, checkpoints[near].tolist()))


def _from_json(fields: dict[str, Any]) -> TileFigures:
    fields |= {name: Box(*fields[name]) for name in ("bounds", "frame") if fields[name]}
    fields |= {
        "units": Units(**fields["units"]),
        "counts": {int(code): count for code, count in fields["counts"].items()},
        "places": [Place(**place) for place in fields["places"]],
    }
    return TileFigures(**fields)
