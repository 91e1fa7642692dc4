"""One cheap test that stands in front of several checks in vector lanes.

Vectors have no overflow flag, and an exact test for a product goes lane by lane. But integers that
are all small cannot overflow, and one instruction shows that they are.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from .. import ops
from ..graph import Size, as_size, sizes
from .llvm import U64, Reg
from .registers import Registers

_CHECKED = {
    "add_overflows": operator.add,
    "subtract_overflows": operator.sub,
    "multiply_overflows": operator.mul,
}
_WIDTHS = (56, 44, 30)  # in bits, of integers that count as small


def alarm(registers: Registers, checks: Sequence[ops.Check], mask: Reg | None) -> Reg:
    """Whether some lane may fail one of these checks."""
    alarms, results = [], []
    for check in checks:
        if (result := _checked_result(check.condition)) is not None:
            results.append(result)
        else:
            failed = ~registers.condition(check.condition)
            alarms.append(failed if mask is None else failed & mask)
    if atoms := dict.fromkeys(atom for result in results for atom in sizes.atoms(result)):
        bits = min(map(_safe_width, results))
        biased = ((registers.size(atom.as_polynomial) + 2**bits).to(U64) for atom in atoms)
        alarms.append(functools.reduce(operator.or_, biased) >> (bits + 1) != 0)
    return functools.reduce(operator.or_, alarms).any()


def _checked_result(condition: Size) -> Size | None:
    """What must overflow for a condition to fail, if small operands rule that out."""
    for atom in sizes.atoms(condition):
        if isinstance(atom, ops.Map) and atom.function in _CHECKED:
            result: Size = _CHECKED[atom.function](*map(as_size, atom.inputs))
            if sizes.substitute(condition, {atom: 0}) == 1 and _safe_width(result):
                return result
    return None


def _safe_width(result: Size) -> int:
    """How many bits its atoms may have and leave a polynomial within 64, or zero."""
    if isinstance(result, int):
        return 0

    def reach(bits: int) -> int:
        return sum(abs(factor) << bits * len(atoms) for atoms, factor in result.terms.items())

    return next((bits for bits in _WIDTHS if reach(bits) <= sizes.INT_MAX), 0)
