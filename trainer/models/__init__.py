"""The backbones, one a file.

To add one, write a module of its name (with ``_`` for ``-``) that defines ``BACKBONE``, and list the name
here. This module does not import torch, so that the command's help can list the names.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fractalgen.generator.support.config import require

if TYPE_CHECKING:
    from fractalgen.trainer.data.spec import ModelSpec
    from fractalgen.trainer.models.base import Backbone

BACKBONES = (
    "voxel-unet",
    "kpconv-lite",
    "kpconv",
    "kpconv-deform",
    "point-transformer",
    "pointnet",
    "pointnet2",
    "dgcnn",
)
"""The first is the default."""


def backbone_class(name: str) -> type["Backbone"]:
    require(name in BACKBONES, "the model", name, f"one of {', '.join(BACKBONES)}")
    return import_module(f"{__name__}.{name.replace('-', '_')}").BACKBONE


def backbone(spec: "ModelSpec") -> "Backbone":
    return backbone_class(spec.name)(spec)
