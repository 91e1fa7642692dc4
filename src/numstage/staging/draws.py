"""Random draws, by the C routines that NumPy itself calls, on the user's own generator.

What is not here (other distributions, arrays as parameters, `dtype` and `out`) is left to Python.
"""

from __future__ import annotations

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import library, ops
from ..graph import (
    BOOL,
    INT,
    OBJECT,
    Param,
    Region,
    Size,
    Type,
    Value,
    constant,
    current,
    emit,
    from_size,
    sizes,
)
from ..graph.interface import Path
from ..library import Kind, Traced, Unsupported
from ..library.creation import new_shape
from ..library.operands import FLOAT, as_dtype, require, test
from . import callbacks
from .forms import is_number
from .leases import Lease
from .state import Mutable, forced, now, stager, takes

Draw = Callable[[], Value]

_FLAG = np.dtype(np.intc)


def _is_loaded() -> bool:
    """NumPy imports `np.random` on first use. Until then, the user has nothing of it."""
    return "numpy.random" in sys.modules


def global_source() -> Any:
    """The generator behind `np.random.rand` and its like."""
    return np.random.mtrand._rand


def is_source(cls: type) -> bool:
    return _is_loaded() and cls in (np.random.Generator, np.random.RandomState)


def is_function(obj: Any) -> bool:
    """Whether this has the type that Cython gives to the functions of `np.random`."""
    return _is_loaded() and isinstance(obj, type(np.random.default_rng))


def own_version(function: Any) -> Callable[..., Any] | None:
    if not _is_loaded():
        return None
    ours: dict[Any, Callable[..., Any]] = {np.random.default_rng: default_rng, np.random.seed: seed}
    return ours.get(function)


class RandomSource(Mutable):
    """A `Generator` or a `RandomState`. One that the call has made has no `path`."""

    def __init__(
        self, python_type: type, handle: Any, obj: Any = None, path: Path | None = None
    ) -> None:
        super().__init__(handle)
        self.python_type, self.obj, self.path = python_type, obj, path
        self.address: Value | None = None

    @property
    def is_legacy(self) -> bool:
        return self.python_type is np.random.RandomState

    def routine(self, name: str, *args: Value, result: Any = FLOAT) -> Value:
        if self.address is None:
            assert self.path
            outside = stager().outside
            bits = self.path.attribute("_bit_generator")
            pointer = bits.attribute("ctypes").attribute("bit_generator").attribute("value")
            self.address = outside.passed(_address_of(self.obj), pointer).value
            stager().locks.append(forced(outside.handle(bits.attribute("lock"))).value)
        inputs = (self.address, *args)
        return emit(ops.Routine(_symbol(f"random_{name}"), inputs, result, has_state=True))


def lease_on_entry(body: Region, locks: Sequence[Value]) -> None:
    def lease(*locks: Any) -> list[Lease]:
        return [Lease(locks)]

    if locks:
        with current().inside(Region()) as entry:
            emit(ops.Callback(lease, tuple(locks), given=[Param(Type(OBJECT))]))
        body.nodes[:0] = entry.nodes


def _address_of(source: Any) -> int:
    return int(source._bit_generator.ctypes.bit_generator.value)


@functools.cache
def _symbol(name: str) -> int:
    """A function in NumPy's library of distributions, or in the C library that it uses."""
    found = getattr(ctypes.CDLL(np.random._generator.__file__), name, None)
    if found is None:
        raise Unsupported(f"this NumPy does not export {name}")
    return ctypes.cast(found, ctypes.c_void_p).value or 0


def default_rng(seed: Any = None) -> RandomSource:
    if isinstance(seed, RandomSource) and not seed.is_legacy:
        return seed
    if isinstance(seed, Mutable) and not isinstance(seed, library.Series):
        raise Unsupported("this kind of seed is not supported", "pass a Generator or an integer")
    made = RandomSource(
        np.random.Generator, callbacks.handle_of(np.random.default_rng, (seed,), False)
    )
    made.born = made.real.born = now()
    made.address = Param(Type(INT))
    callbacks.callback(lambda rng: [_address_of(rng)], (made,), {}, [made.address])
    return made


def seed(seed: Any = None) -> None:
    callbacks.perform(np.random.seed, (seed,), is_kept=False)


def draw(source: RandomSource, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call a method of a generator, or raise `Unsupported`."""
    method = (_LEGACY_METHODS if source.is_legacy else _METHODS).get(name)
    if method is None or not takes(method, (source, *args), keywords):
        raise Unsupported(f"`{name}` is not compiled with these arguments")
    return method(source, *args, **keywords)


def _repeat(one: Draw, size: Any, dtype: Any = FLOAT) -> Traced:
    if size is None:
        return Traced(one(), Kind.PYTHON)
    array = emit(ops.New(dtype, new_shape(size)))
    ops.nest(array.shape, lambda index: emit(ops.Store(array, index, one())))
    return Traced(array)


def _scalars(kinds: str, dtype: Any, *parameters: Any) -> list[Value]:
    if not all(is_number(x) and library.trace(x).dtype.char in kinds for x in parameters):
        raise Unsupported("only scalar parameters are compiled")
    return [as_dtype(x, dtype) for x in parameters]


def _reals(*parameters: Any) -> list[Value]:
    return _scalars("?bhilBHILfd", FLOAT, *parameters)


def _not_negative(x: Value, name: str) -> None:
    require(1 - test("signbit", x) * (1 - test("isnan", x)), ValueError, f"{name} < 0")


def _random(source: RandomSource, size: Any = None) -> Traced:
    return _repeat(lambda: source.routine("standard_uniform"), size)


def _uniform(source: RandomSource, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Traced:
    start, stop = _reals(low, high)
    width = ops.apply("subtract", stop, start)
    require(test("isfinite", width), OverflowError, "high - low range exceeds valid bounds")
    if not source.is_legacy:
        _not_negative(width, "high - low")
    return _repeat(lambda: source.routine("uniform", start, width), size)


def _standard_normal(source: RandomSource, size: Any = None) -> Traced:
    return _repeat(_gaussian(source), size)


def _normal(source: RandomSource, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Traced:
    (mean, deviation), standard = _reals(loc, scale), _gaussian(source)
    _not_negative(deviation, "scale")
    return _repeat(
        lambda: ops.apply("add", mean, ops.apply("multiply", deviation, standard())), size
    )


def _exponential(source: RandomSource, scale: Any = 1.0, size: Any = None) -> Traced:
    (mean,) = _reals(scale)
    _not_negative(mean, "scale")
    if not source.is_legacy:
        return _repeat(lambda: source.routine("exponential", mean), size)

    def one() -> Value:
        return (Traced(mean, Kind.SCALAR) * -_log(1.0 - _unit(source))).value

    return _repeat(one, size)


def _poisson(source: RandomSource, lam: Any = 1.0, size: Any = None) -> Traced:
    (mean,) = _reals(lam)
    require(test("greater_equal", mean, 0), ValueError, "lam < 0 or lam is NaN")
    greatest = sizes.INT_MAX - 10 * math.sqrt(sizes.INT_MAX)
    require(test("less_equal", mean, greatest), ValueError, "lam value too large")
    return _repeat(lambda: source.routine("poisson", mean, result=INT), size, INT)


def _integers(source: RandomSource, low: Any, high: Any = None, size: Any = None) -> Traced:
    start, stop = _scalars("bhilBHI", INT, *((0, low) if high is None else (low, high)))
    is_empty = 0 if size is None else sizes.equal(sizes.product(new_shape(size)), 0)
    require(sizes.either(test("less", start, stop), is_empty), ValueError, "low >= high")
    # This wraps around where the span needs all 64 bits, and the routine reads it as unsigned.
    span = ops.apply("subtract", ops.apply("subtract", stop, start), constant(1))
    mask = span
    for shift in (1, 2, 4, 8, 16, 32):
        mask = ops.apply("bitwise_or", mask, ops.apply("right_shift", mask, constant(shift)))
    args = (start, span, mask, constant(int(source.is_legacy)))
    drawn = _repeat(lambda: source.routine("bounded_uint64", *args, result=INT), size, INT)
    return Traced(drawn.value, Kind.SCALAR) if size is None and not source.is_legacy else drawn


def _unit(source: RandomSource) -> Traced:
    return Traced(source.routine("standard_uniform"), Kind.SCALAR)


def _log(x: Traced) -> Traced:
    """The C library's logarithm, so that every bit is the legacy generator's."""
    return Traced(emit(ops.Routine(_symbol("log"), (x.value,), FLOAT)), Kind.SCALAR)


def _gaussian(source: RandomSource) -> Draw:
    if not source.is_legacy:
        return lambda: source.routine("standard_normal")
    # It makes normals in pairs, and keeps the spare one in its own object.
    offset = _spare_offset()
    if offset is None or source.path is None:
        raise Unsupported("this NumPy keeps its spare normal elsewhere")
    start = stager().outside.passed(id(source.obj), source.path.apply(id)).value
    flag, spare = (ops.apply("add", start, constant(offset + k)) for k in (-8, 0))

    def take_spare() -> list[Value]:
        value = _peek(spare, FLOAT)
        _poke(flag, constant(0, _FLAG))
        _poke(spare, constant(0.0))
        return [value]

    def make_pair() -> list[Value]:
        x, y, square = _point_in_disc(source)
        factor = np.sqrt(-2.0 * _log(square) / square)
        _poke(flag, constant(1, _FLAG))
        _poke(spare, (factor * x).value)
        return [(factor * y).value]

    return lambda: ops.cond(test("not_equal", _peek(flag, _FLAG), 0), take_spare, make_pair)[0]


@functools.cache
def _spare_offset() -> int | None:
    """Where a `RandomState` has its spare normal, just after its flag. Found by planting one.

    The public way to it, `get_state` and `set_state`, would cost a call thousands of draws.
    """
    probe, planted = np.random.RandomState(0), 0.123456789
    probe.set_state(probe.get_state(legacy=False) | {"has_gauss": 1, "gauss": planted})
    memory = ctypes.string_at(id(probe), type(probe).__basicsize__)
    offset = memory.find(np.float64(planted).tobytes())
    return offset if offset > 8 and memory.startswith(np.intc(1).tobytes(), offset - 8) else None


def _peek(address: Value, dtype: Any) -> Value:
    box = emit(ops.New(dtype, (1,)))
    inputs = (box, address, constant(dtype.itemsize))
    emit(ops.Routine(_symbol("memcpy"), inputs, INT, frozenset([0]), has_state=True))
    return emit(ops.Load(box, (0,)))


def _poke(address: Value, value: Value) -> None:
    box = emit(ops.New(value.dtype, (1,)))
    emit(ops.Store(box, (0,), value))
    inputs = (address, box, constant(value.dtype.itemsize))
    emit(ops.Routine(_symbol("memcpy"), inputs, INT, has_state=True))


def _point_in_disc(source: RandomSource) -> list[Traced]:
    """Marsaglia's polar method, which NumPy keeps for `np.random.randn` but does not export."""
    zeros = (constant(0.0),) * 3
    state, given = ([Param(x.type) for x in zeros] for _ in range(2))
    with current().inside(Region([ops.loop_index(0, None), *state])) as trip:
        x, y = (2.0 * _unit(source) - 1.0 for _ in range(2))
        square = x * x + y * y
        again: Size = library.condition((square >= 1.0) | (square == 0.0))
        trip.results = [from_size(again, BOOL), x.value, y.value, square.value]
    emit(ops.Loop(0, None, zeros, trip, (None,) * 3, given=given))
    return [Traced(x, Kind.SCALAR) for x in given]


_COMMON: dict[str, Callable[..., Any]] = {
    "random": _random,
    "uniform": _uniform,
    "normal": _normal,
    "standard_normal": _standard_normal,
    "exponential": _exponential,
    "standard_exponential": lambda source, size=None: _exponential(source, 1.0, size),
    "poisson": _poisson,
}
_METHODS: dict[str, Callable[..., Any]] = _COMMON | {"integers": _integers}
_LEGACY_METHODS: dict[str, Callable[..., Any]] = _COMMON | {
    "randint": _integers,
    "random_sample": _random,
    "rand": lambda source, *shape: _random(source, shape or None),
    "randn": lambda source, *shape: _standard_normal(source, shape or None),
}
