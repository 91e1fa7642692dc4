"""Sums, extremes and running totals."""

import numpy as np

from .cases import Case, matrix

CASES = [
    Case(
        [np.sum, np.ndarray.sum],
        lambda x: (np.sum(x, axis=0), x.sum()),
        lambda n: (matrix(n),),
    ),
]
