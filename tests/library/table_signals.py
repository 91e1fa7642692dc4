"""Differences, interpolation, convolution and Fourier transforms."""

import numpy as np
from numpy import fft

from .cases import Case, cube, matrix, vector


def v(n):
    return (vector(n),)


def m(n):
    return (matrix(n),)


def c(n):
    return (cube(n),)


def with_kernel(length, dtype=float):
    return lambda n: (vector(n, dtype), vector(length, dtype, 1))


def samples(n):
    return vector(n), np.linspace(-2, 2, 50), vector(50)


def interpolate_awkwardly(n):
    points = np.array([np.nan, -1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, np.inf])
    return np.interp(points, [0, 1, 1, 2, 3, 4], [1, 2, np.inf, np.inf, 3, 4], -n, n)


def every_mode(function, a, b):
    return [function(a, b, mode) for mode in ("full", "same", "valid")]


CASES = [
    Case(np.diff, lambda x: np.diff(x), v),
    Case(np.diff, lambda x: (np.diff(x, 2, 0), np.diff(x > 0)), m),
    Case(np.diff, lambda x: np.diff(x, prepend=0, append=x[:, :2]), m),
    Case(np.gradient, lambda x: np.gradient(x), m, ulps=0),
    Case(np.gradient, lambda x: np.gradient(x, 0.3, axis=1, edge_order=2), m, ulps=0),
    Case(np.gradient, lambda x: np.gradient(x[:1]), v, raises=ValueError),
    Case(np.polyval, lambda x, p: np.polyval(p, x), with_kernel(5), ulps=0),
    Case(np.polyval, lambda x: (np.polyval([1, 2, 3], x), np.polyval(x, 0.5)), v),
    Case(np.interp, lambda x, xp, fp: np.interp(x, xp, fp), samples, ulps=0),
    Case(np.interp, lambda x, xp, fp: np.interp(x[0], xp, fp), samples, ulps=0),
    Case(np.interp, interpolate_awkwardly, lambda n: (n,), largest=0),
    Case(np.convolve, lambda x, k: np.convolve(x, k), with_kernel(5)),
    Case(np.convolve, lambda x, k: every_mode(np.convolve, x, k), with_kernel(40)),
    Case(np.convolve, lambda x, k: every_mode(np.convolve, k, x), with_kernel(4, np.int8)),
    Case(np.correlate, lambda x, k: every_mode(np.correlate, x, k), with_kernel(4, complex)),
    Case(np.correlate, lambda x, k: every_mode(np.correlate, k, x), with_kernel(6)),
    Case(np.convolve, lambda x: np.convolve(x, x[:0]), v, raises=ValueError),
    # Fourier transforms
    Case(fft.fft, lambda x: fft.fft(x), v, ulps=0),
    Case(fft.ifft, lambda x: fft.ifft(x, 20, 0), lambda n: (matrix(n, np.complex64),), ulps=0),
    Case(fft.rfft, lambda x: (fft.rfft(x), fft.rfft(x, len(x) + 1, norm="ortho")), v, ulps=0),
    Case(fft.rfft, lambda x: fft.rfft(x), lambda n: (matrix(n, np.float32),), ulps=0),
    Case(fft.irfft, lambda x: fft.irfft(x, norm="forward"), lambda n: (matrix(n, complex),)),
    Case(fft.fft, lambda x: fft.fft(x, 0), v, raises=ValueError),
    Case([fft.fft2, fft.ifft2], lambda x: fft.ifft2(fft.fft2(x)), m),
    Case([fft.rfft2, fft.irfft2], lambda x: fft.irfft2(fft.rfft2(x), x.shape), m),
    Case([fft.fftn, fft.ifftn], lambda x: fft.ifftn(fft.fftn(x), (4, -1), (2, 0)), c),
    Case([fft.rfftn, fft.irfftn], lambda x: fft.irfftn(fft.rfftn(x)), c),
    Case(fft.fftfreq, lambda n: (fft.fftfreq(n), fft.fftfreq(n + 1, 0.1)), lambda n: (n,), ulps=0),
    Case(fft.rfftfreq, lambda n: fft.rfftfreq(n, 0.1), lambda n: (n,), ulps=0),
    Case([fft.fftshift, fft.ifftshift], lambda x: (fft.fftshift(x), fft.ifftshift(x, 1)), m),
]
