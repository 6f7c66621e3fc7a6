"""Fractional Brownian surfaces, by spectral synthesis."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft


def fbm(rng: np.random.Generator, size: int, hurst: float, *, longest: float = np.inf) -> NDArray[np.float32]:
    """A (size, size) surface with zero mean and unit deviation, which wraps round at its edges.

    Its power falls as ``frequency ** -(2 * hurst + 2)``, so height differences grow as
    ``distance ** hurst``: 0.5 is rugged and 1 is smooth. Waves longer than ``longest`` cells are left out.
    """
    noise = rng.standard_normal((size, 2 * (size // 2 + 1)), np.float32).view(np.complex64)
    cycles = _frequencies(size)
    # In double precision, where processors' last digits differ too little to outlast the rounding.
    amplitude = (cycles ** (-hurst - 1) * (cycles >= size / longest)).astype(np.float32)
    surface = fft.irfft2(noise * amplitude, s=(size, size))
    return surface / surface.std()


@lru_cache(maxsize=8)
def _frequencies(size: int) -> NDArray[np.float64]:
    """Cycles across the grid of each term of a real transform; infinite for the mean, which removes it."""
    cycles = size * np.hypot(fft.fftfreq(size)[:, None], fft.rfftfreq(size))
    cycles[0, 0] = np.inf
    return cycles
