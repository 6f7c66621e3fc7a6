"""Muon (Jordan et al. 2024): momentum whose update is orthogonalised, scaled to the size of AdamW's.

``torch.optim.Muon`` always works in bfloat16, which a CPU without the instructions emulates at many times
the cost of the rest of a step, and it takes one matrix at a time. This one takes the type that the run
computes in, and orthogonalises a stack of matrices at once.
"""

import math

import torch
from torch import Tensor
from torch.optim import Optimizer

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAMW_RMS = 0.2


class Muon(Optimizer):
    """With ``pad``, matrices of similar shapes share a stack, filled up with zeros, which change no result.

    That trades arithmetic for kernel launches, so it suits a GPU. Without it, only equal shapes share one.
    """

    def __init__(
        self, matrices: list[Tensor], weight_decay: float, dtype: torch.dtype, pad: bool = False
    ) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype, self._pad = dtype, pad

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        stacks: dict[tuple[int, ...], list[Tensor]] = {}
        for matrix in group["params"]:
            if matrix.grad is not None:
                if not (state := self.state[matrix]):
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                stacks.setdefault(self._stack_key(matrix), []).append(matrix)
        for matrices in stacks.values():
            gradients = [matrix.grad for matrix in matrices if matrix.grad is not None]
            momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            updates = _orthogonalised(torch._foreach_lerp(gradients, momenta, _MOMENTUM), self._dtype)
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.add_(update, alpha=-group["lr"] * _ADAMW_RMS * math.sqrt(max(matrix.shape)))

    def _stack_key(self, matrix: Tensor) -> tuple[int, ...]:
        short, long = sorted(matrix.shape)
        return (math.ceil(math.log2(short) / 2),) if self._pad else (short, long)


def _orthogonalised(matrices: tuple[Tensor, ...], dtype: torch.dtype) -> list[Tensor]:
    """Each matrix with its singular values brought near 1, by Newton-Schulz iterations on one stack."""
    rows, columns = (max(side(matrix.shape) for matrix in matrices) for side in (min, max))
    stack = matrices[0].new_zeros((len(matrices), rows, columns), dtype=dtype)
    for slot, matrix in zip(_slots(stack, matrices), matrices, strict=True):
        slot.copy_(matrix)
    stack /= torch.linalg.matrix_norm(stack, keepdim=True).clamp_(min=1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = stack @ stack.mT
        stack = torch.baddbmm(stack, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), stack, beta=a)
    return _slots(stack, matrices)


def _slots(stack: Tensor, matrices: tuple[Tensor, ...]) -> list[Tensor]:
    """Each matrix's place in the stack, where tall ones lie transposed."""
    shapes = (matrix.shape for matrix in matrices)
    return [
        (slot.T if rows > columns else slot)[:rows, :columns]
        for slot, (rows, columns) in zip(stack, shapes, strict=True)
    ]
