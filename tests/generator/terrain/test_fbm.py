import numpy as np
import pytest

from fractalgen.generator.terrain.fbm import fbm


def spectrum(surface):
    along = np.fft.fftfreq(len(surface), 1 / len(surface))
    return np.hypot(along[:, None], along), np.abs(np.fft.fft2(surface)) ** 2


@pytest.mark.parametrize("size", [16, 33, 128])
def test_a_surface_has_zero_mean_and_unit_deviation(size):
    surface = fbm(np.random.default_rng(size), size, 0.8)
    assert (surface.shape, surface.dtype) == ((size, size), np.float32)
    assert (surface.mean(), surface.std()) == pytest.approx((0, 1), abs=1e-5)


@pytest.mark.parametrize("hurst", [0.3, 0.7, 1.0])
def test_the_spectrum_falls_with_the_slope_of_the_hurst_exponent(hurst):
    cycles, power = spectrum(fbm(np.random.default_rng(0), 256, hurst))
    band = (cycles > 2) & (cycles < 120)
    slope = np.polyfit(np.log(cycles[band]), np.log(power[band]), 1)[0]
    assert slope == pytest.approx(-2 * hurst - 2, abs=0.06)


def test_waves_beyond_the_longest_are_left_out():
    cycles, power = spectrum(fbm(np.random.default_rng(0), 64, 0.8, longest=8))
    assert power[cycles < 7.99].sum() < 1e-9 * power.sum()
