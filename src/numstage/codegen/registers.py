"""The registers that hold a graph's values and sizes, within one function.

A size belongs to no region, so each part of it is computed in the outermost scope that knows its
symbols. That is all the code motion that addresses need: `u[i, j]` costs one addition per `j`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import field
from typing import Any, NamedTuple, TypeVar

from ..graph import INT, Computed, Constant, DType, Param, Shape, Size, Type, Value, as_size, sizes
from ..graph.sizes import Atom, Derived, Polynomial
from ..structs import Struct
from .llvm import BOOL, I64, U64, Block, Code, Reg, intrinsic, unify, where
from .math.casts import SMALL
from .math.integers import floored_divmod

T = TypeVar("T")


class Memory(NamedTuple):
    """An array or a list in memory. Its owner is the block that a holder must keep alive."""

    owner: Reg
    data: Reg
    strides: Shape = ()  # in elements
    depth: int = 0  # of the scope that defines `data`


class _Scope(Struct):
    block: Block  # where its code has got to, while an inner scope is open
    floor: int = 0  # the depth of the last scope that seldom runs, out of which nothing is moved
    cache: dict[Any, Any] = field(default_factory=dict)


class Registers:
    def __init__(self, code: Code, prover: sizes.Prover) -> None:
        self.code, self.prover = code, prover
        self.capture: Callable[[Value], Reg] | None = None  # fetches a value from another function
        self.scopes = [_Scope(code.block)]
        self.known: dict[Value, tuple[Reg, int]] = {}

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    @contextmanager
    def scope(self, before: Block, is_rare: bool = False) -> Iterator[None]:
        """Code that is reached only through the block `before`."""
        self.scopes[-1].block = before
        self.scopes.append(_Scope(before, len(self.scopes) if is_rare else self.scopes[-1].floor))
        yield
        self.scopes.pop()

    def define(self, value: Value, reg: Reg) -> None:
        self.known[value] = reg, self.depth

    def name(self, reg: Reg, depth: int | None = None) -> Size:
        """A size that stands for an integer register."""
        symbol = Param(Type(INT))
        self.known[symbol] = reg, self.depth if depth is None else depth
        return as_size(symbol)

    def value(self, x: Value) -> Reg:
        if isinstance(x, Constant):
            return self.code.constant(x.data.item(), x.dtype)
        if isinstance(x, Computed):
            return self.condition(x.size) if x.dtype == BOOL else self.size(x.size)
        return self._lookup(x)[0]

    def spread(self, x: Value, lanes: int) -> Reg:
        """A value in every lane, put there outside the loops in which it does not change."""
        reg = self.value(x)
        # Between blocks, LLVM takes a vector apart unless its length is a power of two.
        if reg.lanes == lanes or not x.symbols or lanes.bit_count() > 1:
            return reg.spread(lanes)
        return self._once((reg.text, lanes), self._depth_of(x.symbols), lambda: reg.spread(lanes))

    def _lookup(self, x: Value) -> tuple[Reg, int]:
        if x not in self.known and self.capture:
            self.known[x] = self.capture(x), 0
        return self.known[x]

    def _depth_of(self, symbols: frozenset[Value]) -> int:
        return max((self._lookup(x)[1] for x in symbols), default=0)

    def here(self, key: Any, compute: Callable[[], T]) -> T:
        """What `compute` gives, or has given before in the innermost scope."""
        return self._once(key, self.depth, compute)

    def _once(self, key: Any, depth: int, compute: Callable[[], T]) -> T:
        if key not in self.scopes[depth].cache:
            depth = max(depth, self.scopes[-1].floor)
        scope = self.scopes[depth]
        if key not in scope.cache:
            inner, self.scopes = self.scopes, self.scopes[: depth + 1]
            with self.code.at(self.code.block if scope is inner[-1] else scope.block):
                scope.cache[key] = compute()
            self.scopes = inner
        return scope.cache[key]

    def _layers(self, size: Size) -> tuple[list[tuple[int, Polynomial]], int]:
        """The terms of a size, gathered by depth from the outside in, and its constant."""
        if isinstance(size, int):
            return [], size
        layers: dict[int, dict[sizes.Monomial, int]] = {}
        for monomial, factor in size.terms.items():
            if monomial:
                depth = max(self._depth_of(atom.symbols) for atom in monomial)
                layers.setdefault(depth, {})[monomial] = factor
        ordered = [(depth, Polynomial(layers[depth])) for depth in sorted(layers)]
        return ordered, sizes.constant_term(size)

    def size(self, size: Size) -> Reg:
        if isinstance(size, int):
            return self.code.constant(_wrapped(size))
        return self._once(size, self._depth_of(size.symbols), lambda: self._sum(size))

    def _sum(self, size: Polynomial) -> Reg:
        layers, _ = self._layers(size)
        innermost = layers[-1][1]
        atom = max(sizes.atoms(innermost), key=lambda a: (self._depth_of(a.symbols), a.number))
        factor, rest = sizes.split(size, atom)
        term = self._atom(atom)
        if term.dtype == BOOL and factor not in (1, -1):
            term, factor = where(term, self.size(factor), 0), 1
        term = term.to(I64) if factor in (1, -1) else term.to(I64) * self.size(factor)
        if factor == -1:
            return self.size(rest) - term
        return term if rest == 0 else term + self.size(rest)

    def _atom(self, atom: Atom) -> Reg:
        if not isinstance(atom, Derived):
            assert isinstance(atom, Value)
            return self.value(atom)
        return self._once(atom, self._depth_of(atom.symbols), lambda: self._derived(atom))

    def _derived(self, atom: Derived) -> Reg:
        a, b, *_ = args = [self.size(arg) for arg in atom.args]
        match atom:
            case sizes.Max():
                return functools.reduce(functools.partial(intrinsic, "smax"), args)
            case sizes.Broadcast():
                low, high = (
                    functools.reduce(functools.partial(intrinsic, name), args)
                    for name in ("smin", "smax")
                )
                return where(low == 0, 0, high)
            case sizes.Less():
                return a < b
            case sizes.Equal():
                return a == b
            case sizes.Within():
                return a.to(U64) < b.to(U64)
        assert isinstance(atom, sizes.Division)
        a, b = unify(a, b)
        return _divided(atom, a, b, atom.operands(self.prover))

    def remainder(self, atom: sizes.Remainder, dividend: Size) -> Reg:
        """The atom in the first lane, which may be idle and so below the dividend's bounds."""
        known = atom.operands(self.prover)._replace(are_unsigned=False)
        return _divided(atom, self.size(dividend), self.size(atom.args[1]), known)

    def condition(self, size: Size) -> Reg:
        if isinstance(size, int):
            return self.code.constant(size, BOOL)
        return self._once((BOOL, size), self._depth_of(size.symbols), lambda: self._test(size))

    def _test(self, size: Polynomial) -> Reg:
        atom = sizes.atoms(size)[0]
        if len(size.terms) > 8 or (bit := self._bit(atom)) is None:
            return self.size(size) != 0
        factor, no = sizes.split(size, atom)
        yes = factor + no
        if no == 0 or yes == 0:
            bit, other = (bit, yes) if no == 0 else (~bit, no)
            return bit if other == 1 else bit & self.condition(other)
        return where(bit, self.condition(yes), self.condition(no))

    def _bit(self, atom: Atom) -> Reg | None:
        match atom:
            case sizes.Remainder(args=(number, 2)) if (x := self.size(number)).lanes > 1:
                return (x ^ (x - 1)) == 1  # LLVM would truncate `x & 1`, which takes four steps.
        return bit if (bit := self._atom(atom)).dtype == BOOL else None

    def address(self, memory: Memory, offset: Size, dtype: DType) -> Reg:
        """The place `offset` elements into an array, for an offset that all lanes share."""
        layers, constant = self._layers(offset)
        pointer, depth = memory.data, memory.depth
        for layer_depth, layer in layers:
            depth = max(depth, layer_depth)
            advance = functools.partial(self._advance, pointer, layer, dtype)
            pointer = self._once((pointer.text, layer, dtype), depth, advance)
        return pointer.offset(_wrapped(constant), dtype) if constant else pointer

    def _advance(self, pointer: Reg, count: Size, dtype: DType) -> Reg:
        return pointer.offset(self.size(count), dtype)


def _divided(atom: sizes.Division, a: Reg, b: Reg, known: sizes.Operands) -> Reg:
    """A quotient or a remainder, as cheaply as the bounds of its operands allow."""
    is_remainder = isinstance(atom, sizes.Remainder)
    if is_remainder and known.is_near:
        below = a if known.is_below else where(a >= b, a - b, a)
        return below if known.are_unsigned else where(a < 0, a + b, below)
    if known.are_unsigned:
        a, b = map(_unsigned, (a, b), atom.args)
    are_small = all(sizes.fits(x, SMALL - 1) for x in atom.args)
    return floored_divmod(a, b, are_small)[is_remainder].to(I64)


def _unsigned(reg: Reg, size: Size) -> Reg:
    return reg.code.constant(size, U64, reg.lanes) if isinstance(size, int) else reg.to(U64)


def _wrapped(n: int) -> int:
    return (n - sizes.INT_MIN) % 2**64 + sizes.INT_MIN
