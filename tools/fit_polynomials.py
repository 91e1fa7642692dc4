"""Derive the constants and polynomials of `numstage.codegen.math`.

    python tools/fit_polynomials.py > src/numstage/codegen/math/coefficients.py

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which comes within a small
factor of the best possible. Its coefficients are rounded one at a time from the lowest power up,
and the rest are fitted again to absorb that rounding. It gets the fewest terms that meet its
tolerance.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from mpmath import mp, mpf

mp.dps = 100
NODES = 200
FORMATS = (np.float32, np.float64)
Float = type[np.floating]


@dataclass
class Constant:
    """A number as a sum of floats, each of which holds what those before it left out."""

    name: str
    value: mpf
    words: int = 2
    formats: tuple[Float, ...] = FORMATS

    @property
    def meaning(self) -> str:
        return f"{mp.nstr(self.value, 8)}... as the sum of {self.words} words"

    def numbers(self, float_: Float) -> list[np.floating]:
        words: list[np.floating] = []
        for _ in range(self.words):
            words.append(float_(self.value - sum(map(exact, words))))
        return words


@dataclass
class Polynomial:
    """P(x) for `target(x)`, where an error of e in P is one of `weight(x) * e` in the result."""

    name: str
    meaning: str
    target: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    interval: tuple[mpf, mpf]
    tolerance: float = 0.1  # in units of the format's epsilon
    float32_interval: tuple[mpf, mpf] | None = None
    formats: tuple[Float, ...] = FORMATS

    def numbers(self, float_: Float) -> list[np.floating]:
        narrower = self.float32_interval if float_ is np.float32 else None
        low, high = map(mpf, narrower or self.interval)
        angles = (mp.pi * (i + 0.5) / NODES for i in range(NODES))
        xs = [(low + high) / 2 + (high - low) / 2 * mp.cos(angle) for angle in angles]
        weights = [self.weight(x) for x in xs]
        goal = [w * self.target(x) for x, w in zip(xs, weights)]
        columns = []
        for power in itertools.count():
            columns.append([w * x**power for x, w in zip(xs, weights)])
            coefficients = rounded_fit(columns, goal, float_)
            fitted = (mp.fdot(row, map(exact, coefficients)) for row in zip(*columns))
            error = max(abs(a - b) for a, b in zip(fitted, goal))
            if error < self.tolerance * exact(np.finfo(float_).eps):
                return coefficients
            assert power < 30, f"{self.name} cannot meet its tolerance"


def exact(x: np.floating) -> mpf:
    return mpf(float(x))


def rounded_fit(columns: list[list[mpf]], goal: list[mpf], float_: Float) -> list[np.floating]:
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    projections = mp.matrix([mp.fdot(column, goal) for column in columns])
    coefficients = []
    for i in range(len(columns)):
        coefficients.append(float_(mp.lu_solve(gram[i:, i:], projections[i:, 0])[0]))
        projections -= gram[:, i] * exact(coefficients[-1])
    return coefficients


def odd_tail(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    """P, where function(x) = x + x³ P(x²)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(t: mpf) -> mpf:
    x = 3 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


# The margins allow for a quotient that was rounded to the wrong side of a half.
HALF_LN2 = mp.ln2 / 2 * 1.001
QUARTER_PI = mp.pi / 4 * 1.01
LOG_RANGE = (0, (3 - 2 * mp.sqrt(2)) ** 2)

TABLES = [
    Constant("LN_2", mp.ln2),
    Constant("LOG10_2", mp.log10(2)),
    Constant("HALF_PI", mp.pi / 2, words=3),
    Constant("TWO_THIRDS", mpf(2) / 3, formats=(np.float64,)),
    Polynomial(
        "EXP",
        "exp(r) = 1 + r + r² P(r), for |r| ≤ ln(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        (-HALF_LN2, HALF_LN2),
        tolerance=0.2,
    ),
    Polynomial(
        "LOG",
        "2 artanh(s) = 2s + s³ P(s²), for |s| ≤ 3 - 2√2",
        lambda z: 2 * odd_tail(mp.atanh)(z),
        lambda z: z / 2,
        LOG_RANGE,
    ),
    Polynomial(
        "LOG_PRECISE",
        "2 artanh(s) = 2s + 2s³/3 + s⁵ P(s²), to some twelve more bits",
        lambda z: 2 * (odd_tail(mp.atanh)(z) - mpf(1) / 3) / z,
        lambda z: z**2 / 2,
        LOG_RANGE,
        tolerance=2**-12,
        formats=(np.float64,),
    ),
    Polynomial(
        "LOG2_SHORT",
        "2 artanh(s) / ln(2) = s P(s²), to 35 bits",
        lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.ln2,
        lambda z: mp.ln2 / 2,
        LOG_RANGE,
        tolerance=2 ** (52 - 35),
        formats=(np.float64,),
    ),
    Polynomial(
        "EXP2_SHORT",
        "2ʳ = 1 + r P(r), for |r| ≤ 1/2, to 27 bits",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        (-0.5, 0.5),
        tolerance=2 ** (52 - 27),
        formats=(np.float64,),
    ),
    Polynomial(
        "SIN",
        "sin(r) = r + r³ P(r²), for |r| ≤ π/4",
        odd_tail(mp.sin),
        lambda z: z,
        (0, QUARTER_PI**2),
    ),
    Polynomial(
        "COS",
        "cos(r) = 1 + r² P(r²), for |r| ≤ π/4",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        (0, QUARTER_PI**2),
    ),
    Polynomial(
        "ARCTAN",
        "arctan(t) = t + t³ P(t²), for |t| ≤ 1/2",
        odd_tail(mp.atan),
        lambda z: z,
        (0, 0.25),
    ),
    Polynomial(
        "ARCSIN",
        "arcsin(s) = s + s³ P(s²), for |s| ≤ 1/2",
        odd_tail(mp.asin),
        lambda z: z,
        (0, 0.25),
    ),
    Polynomial(
        "ERF",
        "erf(x) = x + x P(x²), for |x| ≤ 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: 1,
        (0, 1),
    ),
    Polynomial(
        "ERF_TAIL",
        "erf(1 + t) = 1 - exp(P(t)), for t ≥ 0 until that rounds to 1",
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t),
        (0, 5),
        float32_interval=(0, 3),
    ),
    Polynomial(
        "ERFC",
        "(1 + 2x) exp(x²) erfc(x) = 1 + P((x - 3) / (x + 3)), for x ≥ 1/2 until erfc underflows",
        scaled_erfc,
        lambda t: 1,
        (-5 / 7, 0.81),
        tolerance=0.15,
        float32_interval=(-5 / 7, 0.55),
    ),
]

HEADER = '''\
"""Written by `tools/fit_polynomials.py`: change that script, not this file.

Each table is keyed by the size of the float in bytes. Polynomials start at the constant term.
"""

# fmt: off'''


def main() -> None:
    print(HEADER)
    for table in TABLES:
        print(f"\n# {table.meaning}\n{table.name} = {{")
        for float_ in table.formats:
            numbers = ", ".join(map(str, table.numbers(float_)))
            row = f"    {np.dtype(float_).itemsize}: [{numbers}],"
            print(textwrap.fill(row, 100, subsequent_indent=" " * 8, break_on_hyphens=False))
        print("}")


if __name__ == "__main__":
    main()
