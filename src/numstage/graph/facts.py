"""What is known about sizes, including what the call's entry has been asked to guarantee."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import sizes
from .sizes import Atom, Broadcast, Derived, Less, Max, Prover, Size


class Facts(Prover):
    """Proves things about sizes, or makes them true by adding a guard.

    The sizes and integers that a call brings have example values. Whatever depends on those alone,
    and holds for the example, can be tested once on entry instead of where it matters.
    """

    def __init__(self) -> None:
        self.example: dict[Any, Size] = {}
        self.guards: list[Size] = []  # conditions that hold on entry
        self.equalities: dict[Atom, Size] = {}
        self.may_guess_checks = True  # False in a variant that is meant to take every call
        self._assumed: dict[Size, int] = {}  # a polynomial, and the least that it can be
        self._path: list[tuple[Atom, bool, Size]] = []
        self._guessing = False

    def copy(self) -> Facts:
        twin = Facts()
        twin.example, twin.guards = self.example, list(self.guards)
        twin.equalities, twin._assumed = dict(self.equalities), dict(self._assumed)
        twin.may_guess_checks = self.may_guess_checks
        return twin

    def resolve(self, size: Size) -> Size:
        return sizes.substitute(size, self.equalities)

    def in_example(self, size: Size) -> int | None:
        if not self.example.keys() >= sizes.symbols(size):
            return None
        found = sizes.substitute(size, self.example)
        return found if isinstance(found, int) else None

    # Guards

    def specialise(self, size: Size) -> int | None:
        """Fix a size at its value in the example, if it has one."""
        found = self.in_example(self.resolve(size))
        if found is not None:
            self.guess_equal(size, found)
        return found

    def guess_equal(self, a: Size, b: Size) -> bool:
        """Whether two sizes are equal, given a guard if they are so in the example."""
        a, b = self.resolve(a), self.resolve(b)
        difference = a - b
        if isinstance(difference, int) or self.in_example(difference) != 0:
            return difference == 0
        known = self.example.keys() >= sizes.symbols(a)
        self._guard(sizes.equal(a, b) if known else sizes.equal(difference, 0))
        for atom in sorted(sizes.atoms(difference), key=lambda atom: -atom.number):
            factor, rest = sizes.split(difference, atom)
            # Sizes are better off in terms of one another than in terms of what is made of them.
            if factor in (1, -1) and atom.symbols.isdisjoint(sizes.symbols(rest)):
                solution = {atom: -rest * factor}
                stale = (x for x in self.equalities.items() if atom.symbols <= sizes.symbols(x[1]))
                self.equalities |= {k: sizes.substitute(v, solution) for k, v in stale} | solution
                break
        return True

    def guess_nonnegative(self, size: Size) -> bool:
        """Whether a size is at least zero, given guards if they hold in the example."""
        if self.nonnegative(size):
            return True
        self._guessing = True
        premises = self.premises(size)
        self._guessing = False
        for premise in premises or ():
            offset, rest = _without_constant(premise)
            self._assumed[rest] = max(-offset, self._assumed.get(rest, -offset))
            self._guard(1 - sizes.less(premise, 0))
        return premises is not None

    def guess(self, condition: Size) -> bool:
        """Whether a condition holds, given a guard if it does in the example. No proof uses it."""
        holds = self.in_example(condition) == 1
        if holds:
            self._guard(condition)
        return holds

    def _guard(self, condition: Size) -> None:
        if condition != 1 and condition not in self.guards:
            self.guards.append(condition)

    def premise(self, size: Size) -> list[Size] | None:
        offset, rest = _without_constant(size)
        if self._assumed.get(rest, -offset - 1) >= -offset:
            return []
        found = self.in_example(size) if self._guessing and sizes.fits(size) else None
        return [size] if found is not None and found >= 0 else None

    def bounds(self, atom: Atom) -> tuple[Sequence[Size], Sequence[Size]]:
        lower, upper = ([], []) if atom in self.example else map(list, atom.bounds())
        for known, is_lower, bound in self._path:
            if known is atom:
                (lower if is_lower else upper).insert(0, bound)
        return lower, upper

    # Conditions on the way to a node

    @contextmanager
    def given(self, *conditions: Size) -> Iterator[None]:
        """Prove under the conditions of a branch."""
        depth = len(self._path)
        for size in (x for condition in conditions for x in _implied_nonnegative(condition)):
            atom = max(sizes.atoms(size), key=lambda a: (a.rank, a.number), default=None)
            if atom is not None:
                factor, rest = sizes.split(size, atom)
                if factor in (1, -1):
                    self._path.append((atom, factor == 1, -rest * factor))
        yield
        del self._path[depth:]

    @contextmanager
    def anywhere(self) -> Iterator[None]:
        path, self._path = self._path, []
        yield
        self._path = path

    def simplify(self, size: Size, guess: bool = False, eagerly: bool = False) -> Size:
        """Decide what can be decided of the maxima and tests in a size.

        Unless `eagerly`, it guesses only about what changes within a call. The rest is worked out
        once per call anyway, so a guard on it would buy nothing for the variants that it costs.
        """

        def decide(atom: Atom) -> Size:
            if not isinstance(atom, Derived):
                return atom.as_polynomial
            pays = guess and (eagerly or not self.example.keys() >= atom.symbols)
            args = [self.simplify(arg, guess, eagerly) for arg in atom.args]
            if guess and isinstance(atom, Max):
                args = list(map(self._with_signs_guessed, args))
            if pays and isinstance(atom, Broadcast) and self.guess_equal(args[0], args[-1]):
                args[-1] = args[0]  # as for `x[k:]` and `y[k:]`
            return atom.build(*args, holds=self.guess_nonnegative if pays else self.nonnegative)

        if not any(isinstance(atom, Derived) for atom in sizes.atoms(size)):
            return size
        return sizes.transform(size, decide)

    def _with_signs_guessed(self, size: Size) -> Size:
        """Whether a slice's bound counts from the end hardly ever changes from call to call."""
        tests = (x for x in sizes.atoms(size) if isinstance(x, Less) and x.args[1] == 0)
        known = {x: self.simplify(x.as_polynomial, guess=True, eagerly=True) for x in tests}
        return sizes.substitute(size, known)


def _without_constant(size: Size) -> tuple[int, Size]:
    offset = sizes.constant_term(size)
    return offset, size - offset


def _implied_nonnegative(condition: Size) -> Iterator[Size]:
    """Sizes that are at least zero where a conjunction of comparisons holds."""
    for atom in dict.fromkeys(sizes.atoms(condition)):
        if isinstance(atom, Less):
            a, b = atom.args
            if sizes.substitute(condition, {atom: 0}) == 0:
                yield b - a - 1
            elif sizes.substitute(condition, {atom: 1}) == 0:
                yield a - b
