"""The k best candidates of each query, as (slots, queries) int64 keys in no order.

Queries run along the last axis, which leaves all the slots of one in the registers of the same thread.
"""

import triton
import triton.language as tl

from fractalgen.trainer.ops.cuda.launch import MISSING

VACANT = tl.constexpr(0x7F800001 << 32)
"""Above the key of every distance, infinity included."""
_UNUSED = tl.constexpr(-(2**63) + 1)


@triton.jit
def key_of(distance: tl.tensor, row: tl.tensor) -> tl.tensor:
    """Keys order as their float32 distances do, of either sign, and then as their rows."""
    bits = distance.to(tl.int32, bitcast=True)
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)).to(tl.int64) << 32) | row.to(tl.int64)


@triton.jit
def vacant(k: tl.tensor, SLOTS: tl.constexpr, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The keys, which always differ within a query's k, and each query's worst."""
    slot = tl.arange(0, SLOTS)[:, None] + tl.zeros((SLOTS, ROWS), tl.int64)
    best = tl.where(slot < k, slot + VACANT, _UNUSED)
    return best, tl.max(best, 0)


@triton.jit
def offer(best: tl.tensor, worst: tl.tensor, key: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Each query's new key takes the place of its worst, if it is better."""
    best = tl.where(best == worst[None, :], tl.minimum(key, worst)[None, :], best)
    return best, tl.max(best, 0)


@triton.jit
def store_ranked(own: tl.tensor, best: tl.tensor, k: tl.tensor, mask: tl.tensor) -> None:
    """Write k rows from each query's ``own`` address: nearest first, and ``MISSING`` for a vacant slot."""
    for back in range(k):
        worst = tl.max(best, 0)
        tl.store(own + (k - 1 - back), tl.where(worst < VACANT, worst.to(tl.int32), MISSING), mask)
        best = tl.where(best == worst[None, :], _UNUSED, best)


@triton.jit
def any_of(flags: tl.tensor) -> tl.tensor:
    return tl.max(flags.to(tl.int32), 0) > 0
