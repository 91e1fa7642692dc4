"""Arithmetic passes on the sign of a lone NaN, which `np.signbit` and `np.copysign` show."""

import numpy as np
import pytest

import numstage as ns


def tempting(x, y):
    """Each has a cheaper form that differs only in the sign of a NaN."""
    constants = x * -1.0, x / -1.0, -0.0 - x, y - np.nan, y * np.nan, y * -np.nan
    negations = y + -x, y - -x, -x * -y, -x / -y, -x * 2.0, -(x * 2.0), -(x - y), np.square(-x)
    return *constants, *negations, abs(x) ** 2, abs(x * x), np.copysign(y, x * -1.0), np.sign(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (37,)])
def test_the_sign_of_a_nan_is_numpys(dtype, shape):
    fast = ns.jit(tempting)
    for nan in (np.nan, -np.nan):
        x, y = (np.full(shape, fill, dtype)[()] for fill in (nan, 3))
        np.testing.assert_array_equal(np.signbit(fast(x, y)), np.signbit(tempting(x, y)))
