import numpy as np
import pytest
import torch

from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.batch import Batch, Crop
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.models import backbone
from fractalgen.trainer.objectives.supervised import Supervised


def bias_gradient(weighting, probabilities):
    """With a head that ignores its input, on a crop in which 2% of the points have the second class."""
    model = backbone(ModelSpec(name="voxel-unet", features=()))
    objective = Supervised(model, AugmentConfig(), torch.float32, [0, 1], weighting)
    with torch.no_grad():
        objective.head.weight.zero_()
        objective.head.bias.copy_(torch.tensor(probabilities).log())
    rng = np.random.default_rng(0)
    crop = Crop(rng.random((200, 3), np.float32), {}, (np.arange(200) < 4).astype(np.int32), 4.0)
    objective(Batch.of([crop]), rng)[0].backward()
    return objective.head.bias.grad[1].item()


@pytest.mark.parametrize("weighting", [0.0, 0.5])
def test_the_true_shares_are_the_optimum(weighting):
    assert bias_gradient(weighting, [0.98, 0.02]) == pytest.approx(0, abs=1e-6)


def test_a_rare_class_gets_more_of_the_gradient():
    assert bias_gradient(0.5, [0.999, 0.001]) < 4 * bias_gradient(0.0, [0.999, 0.001]) < 0
