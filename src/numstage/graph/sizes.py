"""The integer algebra of shapes, indices and conditions.

A size is an `int` or a `Polynomial` over atoms. An atom is an integer of the program (a `Symbol`)
or one of a few functions of sizes (a `Derived`). Constructors simplify, so equal sizes usually
compare equal: the lengths of `u[1:-1]`, `u[2:]` and `u[1:][1:]` are all `max(n - 2, 0)`.
A condition is a size that is 0 or 1; `*` is "and", and `1 - c` is "not".

Polynomials may wrap in 64 bits on the way, so long as the result fits. Whoever builds one from
the user's arithmetic checks that it does.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from ..clock import now

INT_MIN, INT_MAX = -(2**63), 2**63 - 1


class Atom:
    number: int  # in order of creation, which makes products canonical

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        """Sizes known to be at most this one, and sizes known to be at least it."""
        raise NotImplementedError

    @cached_property
    def interval(self) -> tuple[int, int]:
        lower, upper = self.bounds()
        low = max([INT_MIN, *(interval(bound)[0] for bound in lower)])
        return low, min([INT_MAX, *(interval(bound)[1] for bound in upper)])

    @cached_property
    def rank(self) -> int:
        """Above the rank of every atom that this one is bounded by or made of."""
        return 1 + max((_rank(size) for sizes in self.bounds() for size in sizes), default=0)

    @property
    def symbols(self) -> frozenset[Any]:
        return frozenset((self,))

    @property
    def as_polynomial(self) -> Polynomial:
        return Polynomial({(self,): 1})


class Symbol(Atom):
    def __init__(self) -> None:
        self.number = now()


Monomial: TypeAlias = tuple[Atom, ...]


class Polynomial:
    """A sum of products of atoms, never constant. The empty product holds the constant term."""

    __slots__ = ("_hash", "_symbols", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = 0
        self._symbols: frozenset[Any] | None = None

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Polynomial and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        return self._plus(other, 1)

    def __sub__(self, other: Size) -> Size:
        return self._plus(other, -1)

    def _plus(self, other: Size, sign: int) -> Size:
        if not other:
            return self
        terms = self.terms.copy()
        for monomial, factor in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) + sign * factor
        return _from_terms(terms)

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            if other == 1:
                return self
            return Polynomial({m: f * other for m, f in self.terms.items()}) if other else 0
        terms: dict[Monomial, int] = {}
        for (a, x), (b, y) in itertools.product(self.terms.items(), other.terms.items()):
            monomial = tuple(sorted(a + b, key=_by_number))
            terms[monomial] = terms.get(monomial, 0) + x * y
        return _from_terms(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    @property
    def symbols(self) -> frozenset[Any]:
        if self._symbols is None:
            self._symbols = frozenset().union(*(atom.symbols for atom in atoms(self)))
        return self._symbols


Size: TypeAlias = int | Polynomial
_by_number = operator.attrgetter("number")


def _terms(size: Size) -> dict[Monomial, int]:
    return {(): size} if isinstance(size, int) else size.terms


def _from_terms(terms: dict[Monomial, int]) -> Size:
    if 0 in terms.values():
        terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if len(terms) <= 1 and not any(terms):
        return terms.get((), 0)
    return Polynomial(terms)


def _rank(size: Size) -> int:
    return max((atom.rank for atom in atoms(size)), default=0)


def atoms(size: Size) -> list[Atom]:
    return [] if isinstance(size, int) else [atom for product in size.terms for atom in product]


def symbols(size: Size) -> frozenset[Any]:
    return frozenset() if isinstance(size, int) else size.symbols


def lone_atom(size: Size) -> Atom | None:
    if isinstance(size, int) or len(size.terms) > 1:
        return None
    ((monomial, factor),) = size.terms.items()
    return monomial[0] if factor == len(monomial) == 1 else None


def constant_term(size: Size) -> int:
    return _terms(size).get((), 0)


def split(size: Size, atom: Atom) -> tuple[Size, Size]:
    """`factor` and `rest` such that `size == factor * atom + rest`."""
    factor, rest = {}, {}
    for monomial, coefficient in _terms(size).items():
        if atom in monomial:
            at = monomial.index(atom)
            factor[monomial[:at] + monomial[at + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return _from_terms(factor), _from_terms(rest)


def without(size: Size, unwanted: set[Any]) -> Size:
    """The terms of a size that have none of these symbols."""
    return transform(size, lambda x: x.as_polynomial if unwanted.isdisjoint(x.symbols) else 0)


def slope(size: Size, symbol: Atom) -> Size | None:
    """How much `size` grows when `symbol` grows by one, if that is always the same."""
    if symbol not in symbols(size):
        return 0
    factor, rest = split(size, symbol)
    return None if symbol in symbols(factor) or symbol in symbols(rest) else factor


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def interval(size: Size) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    total_low = total_high = 0
    for monomial, factor in size.terms.items():
        low = high = factor
        for atom in monomial:
            a, b = atom.interval
            corners = (low * a, low * b, high * a, high * b)
            low, high = min(corners), max(corners)
        total_low, total_high = total_low + low, total_high + high
    return total_low, total_high


def fits(size: Size, limit: int = INT_MAX) -> bool:
    low, high = interval(size)
    return -limit - 1 <= low and high <= limit


def transform(size: Size, replace: Callable[[Atom], Size]) -> Size:
    """The polynomial with `replace(atom)` in place of each of its atoms."""
    total: Size = 0
    for monomial, factor in _terms(size).items():
        term: Size = factor
        for atom in monomial:
            term = term * replace(atom)
        total = total + term
    return total


def substitute(size: Size, known: Mapping[Any, Size]) -> Size:
    """Replace atoms at any depth, and simplify."""

    def replace(atom: Atom) -> Size:
        if atom in known:
            return known[atom]
        if isinstance(atom, Derived):
            args = tuple(substitute(arg, known) for arg in atom.args)
            if args != atom.args:
                return atom.build(*args)
        return atom.as_polynomial

    return size if isinstance(size, int) or not known else transform(size, replace)


# Proof


class Prover:
    """Shows that a size is never negative, by putting in each atom's place its worst bound."""

    STEPS = 60  # Case splits on `max` multiply, and giving up costs only a run-time check.

    def bounds(self, atom: Atom) -> tuple[Sequence[Size], Sequence[Size]]:
        return atom.bounds()

    def premise(self, size: Size) -> list[Size] | None:
        """A way to settle `size >= 0` without proof: the premises that this takes on."""
        return None

    def premises(self, size: Size) -> list[Size] | None:
        """Sizes whose being at least zero implies that `size` is, or None if there is no proof."""
        self._steps = self.STEPS
        return self._prove(size)

    def nonnegative(self, size: Size) -> bool:
        return size >= 0 if isinstance(size, int) else self.premises(size) == []

    def _prove(self, size: Size) -> list[Size] | None:
        if isinstance(size, int):
            return [] if size >= 0 else None
        low, high = interval(size)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0:
            return [] if low >= 0 else None
        found = self._eliminate(size, max(atoms(size), key=lambda a: (a.rank, a.number)))
        return self.premise(size) if found is None else found

    def _eliminate(self, size: Size, atom: Atom) -> list[Size] | None:
        factor, rest = split(size, atom)
        lower, upper = self.bounds(atom)
        if (sign := self._prove(factor)) is not None:
            candidates = lower
        elif (sign := self._prove(-factor)) is None:
            return None
        elif isinstance(atom, Max):
            cases = [sign, *(self._prove(factor * arg + rest) for arg in atom.args)]
            return None if None in cases else [p for case in cases for p in case or ()]
        else:
            candidates = upper
        if atom in atoms(factor) and atom.interval[0] < 0:
            return None
        proofs = (self._prove(factor * bound + rest) for bound in candidates)
        return next(([*sign, *proof] for proof in proofs if proof is not None), None)


def nonnegative(size: Size) -> bool:
    return Prover().nonnegative(size)


# Functions of sizes


class Derived(Atom):
    """A function of sizes. Equal ones are one object."""

    _interned: ClassVar[WeakValueDictionary[Any, Derived]] = WeakValueDictionary()
    is_symmetric = False

    def __init__(self, args: tuple[Size, ...]) -> None:
        self.number, self.args = now(), args

    @classmethod
    def build(cls, *args: Size, holds: Callable[[Size], bool] = nonnegative) -> Size:
        """The simplest size for this function of `args`; `holds(s)` tells that `s >= 0`."""
        if all(isinstance(arg, int) for arg in args):
            return int(cls.compute(*args))
        return cls.simplify(holds, *args)

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        raise NotImplementedError

    @staticmethod
    def compute(*args: Any) -> int:
        raise NotImplementedError

    @classmethod
    def _of(cls, *args: Size) -> Size:
        key = (cls, frozenset(args) if cls.is_symmetric else args)
        return (cls._interned.get(key) or cls._interned.setdefault(key, cls(args))).as_polynomial

    @cached_property
    def symbols(self) -> frozenset[Any]:
        return frozenset().union(*map(symbols, self.args))

    @cached_property
    def rank(self) -> int:
        return 1 + max(map(_rank, self.args))


class Max(Derived):
    is_symmetric = True
    compute = staticmethod(lambda *args: max(args))

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        kept: list[Size] = []
        for arg in (case for size in args for case in _cases(size)):
            if not any(holds(other - arg) for other in kept):
                kept = [other for other in kept if not holds(arg - other)] + [arg]
        return kept[0] if len(kept) == 1 else cls._of(*kept)

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        return self.args, [max(interval(arg)[1] for arg in self.args)]


def _cases(size: Size) -> Sequence[Size]:
    """`a + max(b, c)` is the larger of `a + b` and `a + c`."""
    inner = [atom for atom in atoms(size) if isinstance(atom, Max)]
    if len(inner) == 1:
        factor, rest = split(size, inner[0])
        if factor == 1 and all(fits(arg + rest) for arg in inner[0].args):
            return [arg + rest for arg in inner[0].args]
    return [size]


class Broadcast(Derived):
    """The length that axes of these lengths broadcast to, once they are checked to agree."""

    is_symmetric = True
    compute = staticmethod(lambda *args: 0 if 0 in args else max(args))

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        kept: dict[Size, None] = {}
        for arg in args:
            atom = lone_atom(arg)
            kept |= dict.fromkeys(atom.args if isinstance(atom, Broadcast) else [arg])
        lengths = [length for length in kept if length != 1]
        known = [length for length in lengths if isinstance(length, int)]
        return (known or lengths)[0] if known or len(lengths) == 1 else cls._of(*lengths)

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        return [0], [max(interval(arg)[1] for arg in self.args)]


class Operands(NamedTuple):
    """What is known of `a` and `b` that makes `a // b` or `a % b` cheaper."""

    are_unsigned: bool
    is_below: bool  # a < b
    is_near: bool  # -b <= a < 2 * b, as for the neighbours on a ring


class Division(Derived):
    def operands(self, prover: Prover) -> Operands:
        (a, b), holds = self.args, prover.nonnegative
        is_above = holds(a + b)
        is_below = is_above and holds(b - 1 - a)  # A guard may say this, and prove nothing weaker.
        is_near = is_below or (is_above and holds(2 * b - 1 - a))
        return Operands(holds(a) and holds(b), is_below, is_near)


class Quotient(Division):
    """Python's `//`. Dividing by zero gives zero, so that it can be computed anywhere."""

    compute = staticmethod(lambda a, b: a // b if b else 0)

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        a, b = args
        if isinstance(b, int) and b and all(f % b == 0 for m, f in _terms(a).items() if m):
            return _from_terms({monomial: factor // b for monomial, factor in _terms(a).items()})
        return 0 if a == 0 else cls._of(a, b)

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        a, b = self.args
        low, high = interval(a)
        if isinstance(b, int) and b > 0:
            return [low // b], [high // b, *([a] if nonnegative(a) else [])]
        if nonnegative(a) and nonnegative(b):
            return [0], [a]
        return [-max(-low, high)], [max(-low, high)]


class Remainder(Division):
    """Python's `%`, for a divisor that has been checked not to be zero."""

    compute = staticmethod(lambda a, b: a % b if b else 0)

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        a, b = args
        if isinstance(b, int) and b and all(f % b == 0 for m, f in _terms(a).items() if m):
            return constant_term(a) % b
        for inner in atoms(a):
            if isinstance(inner, Remainder) and inner.args[1] == b:
                factor, rest = split(a, inner)
                if (factor, rest) == (1, 0):
                    return a
                if fits(flat := factor * inner.args[0] + rest) and fits(rest):
                    return cls.build(flat, b, holds=holds)
        if a == 0 or (holds(a) and holds(b - a - 1)):
            return a
        return cls._of(_near(a, b), b)

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        divisor = self.args[1]
        low, high = interval(divisor)
        if nonnegative(divisor):
            return [0], [maximum(divisor - 1, 0)]
        return [min(low, 0)], [max(high, 0)]


def _near(a: Size, b: Size) -> Size:
    """`i + k % b` for `i + k`, if `i` is below `b`. Then a loop over `i` takes no division."""
    if isinstance(a, int):
        return a
    latest = max(a.symbols, key=_by_number)  # which belongs to the innermost loop
    i, rest = latest.as_polynomial, a - latest.as_polynomial
    if latest in symbols(rest) or not (nonnegative(i) and nonnegative(b - 1 - i) and fits(rest)):
        return a
    return near if fits(near := i + remainder(rest, b)) else a


class Test(Derived):
    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        return [0], [1]


class Less(Test):
    compute = staticmethod(operator.lt)

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        a, b = args
        return 1 if holds(b - a - 1) else 0 if holds(a - b) else cls._of(a, b)


class Equal(Test):
    compute = staticmethod(operator.eq)

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        a, b = args
        if b in (0, 1) and is_condition(a):
            return a if b else 1 - a
        return 1 if a == b else 0 if holds(a - b - 1) or holds(b - a - 1) else cls._of(a, b)


class Within(Test):
    """`0 <= index < length`, for a length that is not negative: one unsigned comparison."""

    compute = staticmethod(lambda index, length: 0 <= index < length)

    @classmethod
    def simplify(cls, holds: Callable[[Size], bool], *args: Size) -> Size:
        index, length = args
        return 1 if holds(index) and holds(length - index - 1) else cls._of(index, length)


maximum, quotient, remainder = Max.build, Quotient.build, Remainder.build
less, equal, within = Less.build, Equal.build, Within.build


def minimum(*sizes: Size) -> Size:
    return -maximum(*(-size for size in sizes))


def is_condition(size: Size) -> bool:
    low, high = interval(size)
    return low >= 0 and high <= 1


def either(a: Size, b: Size) -> Size:
    return 1 - equal(a + b, 0)


def choose(condition: Size, a: Size, b: Size) -> Size:
    return b + (a - b) * condition
