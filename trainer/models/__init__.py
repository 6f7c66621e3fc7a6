"""The backbones, one a file."""

from collections.abc import Mapping

from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.models.backbone import Backbone
from fractalgen.trainer.models.dgcnn import DGCNN
from fractalgen.trainer.models.kpconv import KPConv, KPConvLite
from fractalgen.trainer.models.kpconv_deform import KPConvDeform
from fractalgen.trainer.models.point_transformer import PointTransformer
from fractalgen.trainer.models.pointnet import PointNet
from fractalgen.trainer.models.pointnet2 import PointNet2

BACKBONES: Mapping[str, type[Backbone]] = {
    "kpconv-lite": KPConvLite,
    "kpconv": KPConv,
    "kpconv-deform": KPConvDeform,
    "point-transformer": PointTransformer,
    "pointnet": PointNet,
    "pointnet2": PointNet2,
    "dgcnn": DGCNN,
}


def backbone(spec: ModelSpec) -> Backbone:
    return BACKBONES[spec.name](spec)
