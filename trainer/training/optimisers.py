"""The optimisers of a run, their learning rates, and their state as plain tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from fractalgen.trainer.training.config import TrainConfig
from fractalgen.trainer.training.muon import Muon

_OFFSET_RATE = 0.1
"""The offsets of deformable kernels learn at this share of the learning rate."""
_TUNED_HEAD_RATE = 10.0
"""With ``keep_classes`` the head learns this much faster, so that a few steps can fit a new class."""
_SGD_MOMENTUM = 0.98
_STEP_FACTOR = 0.3
_SMALLEST_MATRIX = 16


class Optimisers:
    """Muon takes only the backbone's matrices, and leaves the other parameters to AdamW."""

    def __init__(self, model: nn.Module, config: TrainConfig, dtype: torch.dtype) -> None:
        self._config, self._steps, self._dtype = config, config.steps, dtype
        self._parameters = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
        groups: dict[tuple[bool, float, float], list[Tensor]] = {}
        for name, tensor in self._parameters.items():
            matrix = (
                tensor.ndim == 2 and min(tensor.shape) >= _SMALLEST_MATRIX and not name.startswith("head.")
            )
            share = _OFFSET_RATE if "offsets" in name.split(".") else 1.0
            if config.keep_classes and name.startswith("head."):
                share = _TUNED_HEAD_RATE
            decay = config.weight_decay if tensor.ndim > 1 else 0.0
            groups.setdefault((matrix and config.optimiser == "muon", share, decay), []).append(tensor)
        self._all = [self._optimiser(muon, tensors, decay) for (muon, _, decay), tensors in groups.items()]
        self._shares = [share for _, share, _ in groups]

    def learning_rate(self, step: int) -> float:
        config, done = self._config, step / self._steps
        rise = min((step + 1) / max(config.warmup * self._steps, 1), 1)
        if config.schedule == "linear":
            return config.lr * min(rise, (1 - done) / max(1 - config.warmup, 1e-9))
        return config.lr * rise * (_STEP_FACTOR ** int(done * 4.5) if config.schedule == "steps" else 1)

    def clip(self) -> Tensor:
        """Bound the gradient, and return its norm before that."""
        return nn.utils.clip_grad_norm_(self._parameters.values(), self._config.clip, foreach=True)

    def step(self, step: int) -> None:
        for optimiser, share in zip(self._all, self._shares, strict=True):
            optimiser.param_groups[0]["lr"] = share * self.learning_rate(step)
            optimiser.step()
            optimiser.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """Named ``<parameter>/<quantity>``."""
        return {
            f"{name}/{quantity}": value
            for name, tensor in self._parameters.items()
            for optimiser in self._all
            for quantity, value in optimiser.state.get(tensor, {}).items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        by_parameter: dict[Tensor, dict[str, Tensor]] = {}
        for key, value in state.items():
            name, _, quantity = key.rpartition("/")
            by_parameter.setdefault(self._parameters[name], {})[quantity] = value
        for optimiser in self._all:
            tensors = optimiser.param_groups[0]["params"]
            own = {i: by_parameter[tensor] for i, tensor in enumerate(tensors) if tensor in by_parameter}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": own})

    def _optimiser(self, muon: bool, tensors: list[Tensor], decay: float) -> Optimizer:
        if muon:
            return Muon(tensors, decay, self._dtype, pad=tensors[0].is_cuda)
        if self._config.optimiser == "sgd":
            return SGD(tensors, momentum=_SGD_MOMENTUM, weight_decay=decay, fused=True)
        return AdamW(tensors, betas=(0.9, 0.99), weight_decay=decay, fused=True)
