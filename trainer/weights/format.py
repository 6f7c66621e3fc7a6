"""Weights and checkpoints: safetensors files that describe themselves. Nothing is ever unpickled."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from fractalgen.generator.io.classes import ClassMap
from fractalgen.generator.io.shards.manifest import MALFORMED
from fractalgen.generator.support.config import override
from fractalgen.generator.support.errors import FractalgenError
from fractalgen.generator.support.folder import Folder
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.features import declared
from fractalgen.trainer.models import backbone_class

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"
SHIPPED = Path(__file__).parent / "voxel-unet.safetensors"

_KEY = "fractalgen"
_BY_FEATURE = "by_feature."


@dataclass(frozen=True, kw_only=True, eq=False)
class Weights:
    """A trained model.

    Attributes:
        tensors: By name, under ``backbone.stem``, ``backbone.encoder``, ``backbone.decoder`` and ``head``.
        parts: The parts of the backbone that the objective trained.
        classes: Those of the points; None where the head does not classify points.
        rows: The class of each row of the head. A class's probability is the sum of its rows'.
        trusted: The names of the classes that ``predict`` writes by default.
        vegetation_heights: The metres above the terrain at which a survey's medium and high vegetation start.
        ground_band: The metres above the terrain at which its ground ends and its low vegetation starts.
        provenance: JSON on how the weights were made.
        digest: The SHA-256 of the file that they were loaded from.
    """

    spec: ModelSpec
    tensors: Mapping[str, Tensor]
    parts: tuple[str, ...] = ("stem", "encoder", "decoder")
    classes: ClassMap | None = None
    rows: tuple[int, ...] = ()
    trusted: tuple[str, ...] = ()
    vegetation_heights: tuple[float, float] | None = None
    ground_band: float | None = None
    provenance: Mapping[str, Any] = field(default_factory=dict)
    digest: str = ""

    @classmethod
    def load(cls, source: str | Path) -> Self:
        """From a run's folder, a file, or the word "shipped"."""
        path = SHIPPED if source == "shipped" else Path(source).expanduser()
        path = path / WEIGHTS if path.is_dir() else path
        if not path.is_file():
            raise FractalgenError(
                f"there are no weights at {path}; name a run's folder, a weights file or shipped"
            )
        tensors, header = read_tensors(path, "weights")
        try:
            classes = header["classes"] and ClassMap.from_json(header["classes"])
            if not all(0 <= row < len(classes) for row in header["rows"]):
                raise ValueError("a row of the head has no class")
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            listed = {name: tuple(header[name]) for name in ("parts", "rows", "trusted")}
            heights, band = header.get("vegetation_heights"), header.get("ground_band")
            spec = override(ModelSpec(), header["model"])
            backbone_class(spec.name), declared(spec.features)  # each refuses a name that it does not know
            return cls(
                spec=spec,
                tensors=tensors,
                classes=classes,
                vegetation_heights=heights and (float(heights[0]), float(heights[1])),
                ground_band=band and float(band),
                provenance=header["provenance"],
                digest=digest,
                **listed,
            )
        except (*MALFORMED, FractalgenError) as error:
            raise FractalgenError(f"{path} describes its model wrongly ({error}); copy it again") from error

    def save(self, path: Path) -> None:
        learnt = {"vegetation_heights": self.vegetation_heights, "ground_band": self.ground_band}
        header = {
            "model": asdict(self.spec),
            "parts": self.parts,
            "classes": self.classes and self.classes.to_json(),
            "rows": self.rows,
            "trusted": self.trusted,
            **{name: value for name, value in learnt.items() if value is not None},
            "provenance": self.provenance,
        }
        write_tensors(path, "weights", self.tensors, header)

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {
            name.removeprefix(prefix): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    """The file appears whole or not at all, with a checksum of its tensors."""
    flat = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    described = {"format_version": FORMAT_VERSION, "kind": kind, "checksum": _checksum(flat), **header}
    Folder(path.parent).write(path.name, safetensors.torch.save(flat, {_KEY: json.dumps(described)}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[_KEY])
            if header["format_version"] > FORMAT_VERSION:
                raise FractalgenError(
                    f"{path} has format version {header['format_version']}, and this fractalgen reads up to "
                    f"{FORMAT_VERSION}; upgrade fractalgen"
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header["kind"] != kind:
            raise FractalgenError(f"{path} is a {header['kind']} file, not a {kind} file; name its run")
        if header["checksum"] != _checksum(tensors):
            raise FractalgenError(f"{path} fails its checksum; copy it again")
    except (safetensors.SafetensorError, *MALFORMED) as error:
        raise FractalgenError(
            f"{path} is cut short or is not a fractalgen {kind} file; name another"
        ) from error
    return tensors, header


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def load_strictly(module: nn.Module, tensors: Mapping[str, Tensor], what: str) -> None:
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:200]
        raise FractalgenError(f"the weights do not fit {what} ({cause}); name other weights") from error


def transfer(weights: Weights, backbone: nn.Module, parts: Sequence[str]) -> list[str]:
    """Load each trained part strictly, and say what was kept.

    A feature that the weights never saw starts at zero, so the model begins where it left off.
    """
    notes = []
    for part in parts:
        if part not in weights.parts:
            notes.append(f"{part} new")
            continue
        module, stored = backbone.get_submodule(part), weights.under(f"backbone.{part}.")
        own = module.state_dict()
        added = {
            name: torch.zeros_like(own[name]) for name in own if _BY_FEATURE in name and name not in stored
        }
        dropped = [name for name in stored if _BY_FEATURE in name and name not in own]
        load_strictly(
            module, {name: stored[name] for name in stored if name not in dropped} | added, f"the {part}"
        )
        changes = [
            f"{verb} {', '.join(sorted({name.rpartition('.')[2] for name in names}))}"
            for verb, names in (("new features:", added), ("dropped features:", dropped))
            if names
        ]
        notes.append(f"{part} kept" + (f" ({'; '.join(changes)})" if changes else ""))
    return notes
