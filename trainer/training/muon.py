"""Muon (Jordan et al. 2024): momentum whose update is orthogonalised, scaled to the size of AdamW's.

``torch.optim.Muon`` always works in bfloat16, which a CPU without the instructions emulates at many times
the cost of the rest of a step, and it takes one matrix at a time. This one takes the type that the run
computes in, and orthogonalises a stack of matrices at once.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAMW_RMS = 0.2
_SMALL = 256
"""When padding, all matrices whose shorter side is at most this share one stack."""


class Muon(Optimizer):
    """With ``pad``, matrices of similar shapes share a stack, filled up with zeros, which change no result.

    That trades arithmetic for kernel launches, so it suits a GPU. Without it, only equal shapes share one.
    """

    def __init__(
        self, matrices: list[Tensor], weight_decay: float, dtype: torch.dtype, pad: bool = False
    ) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype, self._pad = dtype, pad
        self._stacks: dict[tuple[torch.Size, ...], _Stack] = {}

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
            if (shapes := tuple(matrix.shape for matrix in matrices)) not in self._stacks:
                self._stacks[shapes] = _Stack(shapes, matrices[0].device)
            stack = self._stacks[shapes]
            ahead = stack.pack(torch._foreach_lerp(gradients, momenta, _MOMENTUM), self._dtype)
            updates = stack.unpack(_orthogonalised(ahead) * stack.scales)
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(matrices, updates, alpha=-group["lr"])

    def _stack_key(self, matrix: Tensor) -> tuple[int, ...]:
        short, long = sorted(matrix.shape)
        return (math.ceil(math.log2(max(short, _SMALL))),) if self._pad else (short, long)


class _Stack:
    """Where some matrices lie in one (matrices, rows, columns) tensor. Tall ones are transposed.

    Attributes:
        scales: (matrices, 1, 1) float32, what brings each orthogonal matrix to the size of AdamW's update.
    """

    def __init__(self, shapes: Sequence[torch.Size], device: torch.device) -> None:
        self._shapes, self._shape = shapes, (len(shapes), max(map(min, shapes)), max(map(max, shapes)))
        _, height, width = self._shape
        places = []
        for i, (rows, columns) in enumerate(shapes):
            down, across = (1, width) if rows > columns else (width, 1)
            row, column = torch.arange(rows, device=device)[:, None], torch.arange(columns, device=device)
            places.append((i * height * width + row * down + column * across).flatten())
        self._places = torch.cat(places)
        self.scales = torch.tensor(
            [[[_ADAMW_RMS * math.sqrt(max(shape))]] for shape in shapes], device=device
        )

    def pack(self, matrices: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
        entries = torch.cat([matrix.flatten() for matrix in matrices]).to(dtype)
        return entries.new_zeros(math.prod(self._shape)).scatter_(0, self._places, entries).view(self._shape)

    def unpack(self, stack: Tensor) -> list[Tensor]:
        parts = stack.view(-1).gather(0, self._places).split([shape.numel() for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]


def _orthogonalised(stack: Tensor) -> Tensor:
    """Each wide matrix with its singular values brought near 1, by Newton-Schulz iterations."""
    stack = stack / torch.linalg.matrix_norm(stack, keepdim=True).clamp_(min=1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = stack @ stack.mT
        stack = torch.baddbmm(stack, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), stack, beta=a)
    return stack
