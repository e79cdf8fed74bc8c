"""exp, sin and cos inside the bases are good to a few ulp over their whole range."""

import mpmath
import numpy as np
import pytest

from eqk.basis import Fourier, Gaussian, Sigmoid

pytestmark = pytest.mark.usefixtures("backend")

FEW = 4
TINY = np.finfo(float).tiny


def exactly(function, x):
    with mpmath.workprec(200):
        return np.array([float(function(mpmath.mpf(value))) for value in x.tolist()])


def ulps(found, expected):
    """The worst error in units of the last place. Subnormal results may be flushed to zero."""
    unit = np.where(np.abs(expected) < TINY, TINY, np.spacing(np.abs(expected)))
    return (np.abs(found - expected) / unit).max()


def both_signs(*parts):
    x = np.concatenate(parts)
    return np.r_[0.0, x, -x]


def test_gaussian():
    """Arguments of 24 bits have exact squares, which leaves only the error of exp."""
    x = both_signs(np.linspace(0, 39, 700), np.logspace(-30, 38, 100))
    x = x.astype(np.float32).astype(float)
    found = Gaussian(centers=[0.0], width=1.0).settle(x)(x)[:, 0]
    assert ulps(found, exactly(lambda v: mpmath.exp(-v * v / 2), x)) <= FEW


def test_sigmoid():
    x = both_signs(np.linspace(0, 40, 300), np.linspace(40, 760, 400), np.logspace(-300, 300, 100))
    found = Sigmoid(centers=[0.0], width=1.0).settle(x)(x)[:, 0]
    assert ulps(found, exactly(lambda v: 1 / (1 + mpmath.exp(-v)), x)) <= FEW


def test_sine_and_cosine_even_beside_their_zeros():
    """With a period of 1 the phase is exact at any magnitude."""
    quarters = np.arange(1, 9) / 4
    beside_zeros = [quarters + offset for offset in (0, 1e-15, -1e-12, 1e-6)]
    x = both_signs(np.linspace(0, 2, 499), np.logspace(-300, 300, 200), *beside_zeros)
    x = np.r_[x, np.logspace(0, 16, 100)]
    found = Fourier(period=1, order=1).settle(x)(x)
    assert ulps(found[:, 0], exactly(lambda v: mpmath.sinpi(2 * v), x)) <= FEW
    assert ulps(found[:, 1], exactly(lambda v: mpmath.cospi(2 * v), x)) <= FEW


@pytest.mark.parametrize("period", [7, 365.2425, 1e-3])
def test_harmonics_do_not_drift_far_from_the_origin(period):
    """Rounding the phase within one period is all that may be lost: 2π·j half-ulps."""
    x = both_signs(np.logspace(-3, 18, 60))
    found = Fourier(period=period, order=12).settle(x)(x)
    for j in (1, 5, 12):
        for offset, wave in enumerate([mpmath.sinpi, mpmath.cospi]):
            expected = exactly(lambda v, j=j, wave=wave: wave(2 * j * v / period), x)
            error = np.abs(found[:, 2 * (j - 1) + offset] - expected).max()
            assert error <= (FEW + np.pi * j) * np.finfo(float).eps
