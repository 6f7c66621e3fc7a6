"""Random numbers for compiled kernels, with no state to seed or to share between threads."""

import numpy as np
from numba import njit

SEEDS = 2**63
"""Seeds are whole numbers from 0 up to this, as ``rng.integers(SEEDS)`` draws them."""


@njit(cache=True, nogil=True)
def uniform(seed: int, counter: int) -> float:
    """Number ``counter`` of the SplitMix64 sequence that starts at ``seed``, in [0, 1)."""
    bits = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
