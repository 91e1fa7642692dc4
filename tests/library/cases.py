"""One use of the library, and the collection of them all.

Each `table_*.py` beside this file has a list `CASES`. `tests/test_library.py` compares every case
with NumPy, and `benchmarks/library.py` times it.
"""

import importlib
import math
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Case:
    """`function(*arguments(n))`, where the largest array has about `n` elements.

    `covers` is what it exercises of the registry: a function, a method such as `np.ndarray.sum`,
    the name of an attribute, or a list of these.
    """

    covers: Any
    function: Callable[..., Any]
    arguments: Callable[[int], tuple[Any, ...]]
    ulps: float = 64  # the error allowed in floats, relative to a result's largest element
    raises: type[Exception] | None = None
    stagings: int = 1
    largest: int = 1_000_000  # for the benchmark, where zero leaves the case out
    is_smooth: bool = True  # whether it has a derivative, which ties and poles do not allow

    def __post_init__(self):
        self.covers = list(self.covers) if isinstance(self.covers, list | tuple) else [self.covers]

    @property
    def name(self):
        code = self.function.__code__
        table = Path(code.co_filename).stem.removeprefix("table_")
        subject = "".join(map(_short_name, self.covers[:1]))
        return f"{table}:{code.co_firstlineno}:{subject}"


def _short_name(original):
    owner, name = getattr(original, "__self__", None), getattr(original, "__name__", original)
    return f"{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else name


def collect():
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    tables = [importlib.import_module(f".{x}", __package__) for x in names if x[:6] == "table_"]
    return [case for table in tables for case in table.CASES]


# Arguments. The same call gives the same contents.


def array(shape, dtype=float, seed=0):
    """Normal floats, integers in [-50, 50) or [0, 100), or fair booleans."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return generator.random(shape) < 0.5
    if dtype.kind in "iu":
        return (generator.integers(0, 100, shape) - 50 * (dtype.kind == "i")).astype(dtype)
    real, imaginary = generator.normal(size=shape), generator.normal(size=shape)
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def side(n):
    return math.isqrt(n)


def vector(n, dtype=float, seed=0):
    return array(n, dtype, seed)


def matrix(n, dtype=float, seed=0):
    """Not square, so that a mistaken axis shows."""
    return array((side(n), side(n) + 1), dtype, seed)


def square(n, dtype=float, seed=0):
    return array((side(n), side(n)), dtype, seed)


def cube(n, dtype=float, seed=0):
    return array((3, side(n // 3), side(n // 3) + 1), dtype, seed)


def awkward(shape, dtype=float):
    """Floats among which are NaNs, infinities and both zeros."""
    x, oddities = array(shape, dtype), (np.nan, np.inf, -np.inf, 0.0, -0.0)
    for k, oddity in enumerate(oddities):
        x.flat[k::23] = oddity
    return x


def gappy(shape):
    """Floats of which a fifth are missing."""
    return np.where(array(shape, int) < -30, np.nan, array(shape))
