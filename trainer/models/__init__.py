"""The backbones, one a file."""

from collections.abc import Mapping

from fractalgen.trainer.models.backbone import Backbone
from fractalgen.trainer.models.kpconv import KPConv, KPConvLite
from fractalgen.trainer.models.spec import ModelSpec

BACKBONES: Mapping[str, type[Backbone]] = {
    "kpconv-lite": KPConvLite,
    "kpconv": KPConv,
}


def backbone(spec: ModelSpec) -> Backbone:
    return BACKBONES[spec.name](spec)
