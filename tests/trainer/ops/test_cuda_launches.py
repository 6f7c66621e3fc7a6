"""The kernel launches of a training step on CUDA, counted without a GPU. ``pytest -s`` prints the counts.

On a GPU, a small model's step takes as long as the host needs to launch its kernels, whatever the batch.
"""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fractalgen.trainer.data.augment import AugmentConfig
from fractalgen.trainer.data.spec import ModelSpec
from fractalgen.trainer.models import BACKBONES, backbone, backbone_class
from fractalgen.trainer.objectives.supervised import Supervised
from fractalgen.trainer.training.config import TrainConfig
from fractalgen.trainer.training.optimisers import Optimisers

MOST = {**dict.fromkeys(BACKBONES, 1500), "kpconv-deform": 1800, "point-transformer": 5600}
ESTIMATED = {
    **dict.fromkeys(("empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "cumsum", "constant_pad_nd"), 2),
    **{"repeat_interleave": 3, "unique_consecutive": 5},
}
"""The launches of those of torch's operators that do not make exactly one."""
TENSORS_A_LAUNCH = 36
"""The fewest that an operator over lists of tensors takes at once."""


class Launches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def triton(self, kernel):
        self.counts[f"triton {kernel.__name__}"] += 1

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name = operator.overloadpacket.__name__
        if name == "sort":  # a radix sort: a pass for each byte of the keys, and some to prepare
            self.counts[name] += 4 + arguments[0].element_size()
        elif name.startswith(("_foreach", "_fused")):
            self.counts[name] += -(-len(arguments[0]) // TENSORS_A_LAUNCH)
        elif operator.namespace == "aten" and not operator.is_view:
            self.counts[name] += ESTIMATED.get(name, 1)
        if name in ("bmm", "baddbmm"):  # Muon's padded products would take a CPU minutes
            return torch.zeros(*arguments[-2].shape[:2], arguments[-1].shape[2], dtype=arguments[0].dtype)
        return operator(*arguments, **(options or {}))


@pytest.mark.parametrize("name", BACKBONES)
def test_a_step_makes_few_launches(dry_run, slopes, name):
    """Features, augmentation, the loss, clipping and the optimiser count too. The first step sets up."""
    spec = ModelSpec(name=name, **backbone_class(name).defaults["airborne"]._asdict())
    model, launches = Supervised(backbone(spec), AugmentConfig(), torch.bfloat16, range(10)), Launches()
    batch = slopes((150, 100), 100.0)
    with dry_run(lambda kernel, *_, **__: launches.triton(kernel)):
        optimisers = Optimisers(model, TrainConfig(), torch.bfloat16)
        for step in range(2):
            launches.counts.clear()
            with launches:
                model(batch, np.random.default_rng(step)).loss.backward()
                optimisers.clip()
                optimisers.step(step)
    print(f"\n{name}: {launches.counts.total():,} launches")
    assert 0 < launches.counts.total() < MOST[name], launches.counts.most_common(20)
