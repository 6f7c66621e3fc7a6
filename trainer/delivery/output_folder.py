"""The output folder: which files in it are finished, from what, and which are not ours to replace."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from fractalgen.generator.io.formats import files
from fractalgen.generator.io.scene import Box
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.delivery.plan import Item, Survey
from fractalgen.trainer.inference.tile import Extent

STATE = ".fractalgen"
"""The hidden folder, in the output folder, of the receipts, the lock and the temporary files."""
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class CompletionRecord:
    """What a file's outputs were made from.

    Attributes:
        settings: The digest of the weights and the options.
        outputs: The digest of each, by name.
        counts: Points by class code.
    """

    settings: str
    survey: Survey
    lenders: Sequence[str]
    outputs: Mapping[str, str]
    counts: Mapping[int, int]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class OutputFolder:
    folder: Path

    def finished(self, item: Item, settings: str, digest: str) -> CompletionRecord | None:
        """The receipt of outputs that are whole and were made from this input with these settings.

        An output that was made or edited by something else is refused, unless it is no longer readable.
        """
        receipt, whole = self._read(item), True
        for name in item.outputs:
            path, expected = self.folder / name, receipt and receipt.outputs.get(name)
            if not path.exists():
                whole = False
            elif not expected:
                raise FractalgenError(f"{path} exists and holds other work; move it, or choose another --out")
            elif digest_of(path) != expected:
                if name != item.name or _readable(path):
                    raise FractalgenError(f"{path} was edited after it was written; move it, or delete it")
                whole = False
        current = receipt and (receipt.settings, receipt.survey.digest) == (settings, digest)
        return receipt if whole and current else None

    def deliver(self, item: Item, drafts: Mapping[str, Path], receipt: CompletionRecord) -> None:
        """Move drafts to their names. Stopped at any step, it leaves no output without its receipt."""
        earlier = self._read(item)
        for name in item.outputs:
            (self.folder / name).unlink(missing_ok=True)
        receipt = replace(receipt, outputs={**(earlier.outputs if earlier else {}), **receipt.outputs})
        content = json.dumps({"format_version": FORMAT_VERSION, **asdict(receipt)}, default=np.ndarray.tolist)
        Folder(self.folder / STATE).write(_receipt_name(item), content.encode())
        for name, draft in drafts.items():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self.folder / name)

    def _read(self, item: Item) -> CompletionRecord | None:
        path = self.folder / STATE / _receipt_name(item)
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields.pop("format_version")) > FORMAT_VERSION:
                raise FractalgenError(f"{path} has format version {version}; upgrade fractalgen")
            survey = fields["survey"]
            if extent := survey["extent"]:
                survey["extent"] = Extent(
                    bounds=Box(*extent["bounds"]), lowest=list(map(np.array, extent["lowest"]))
                )
            counts = {int(code): count for code, count in fields["counts"].items()}
            return CompletionRecord(**fields | {"survey": Survey(**survey), "counts": counts})
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None  # the outputs then count as other work


def _receipt_name(item: Item) -> str:
    return f"receipts/{item.name}.json"


def _readable(path: Path) -> bool:
    try:
        return sum(len(part) for part in files.read_parts(path)) > 0
    except FractalgenError:
        return False
