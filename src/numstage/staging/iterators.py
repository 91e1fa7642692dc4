"""What a `for` loop can run over: `range`, `zip`, `enumerate`, generator expressions and so on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from .. import library
from ..conversion import For, If
from ..graph import Size, sizes
from ..library import Series, Traced, number
from ..library.indexing import clamp, position
from ..library.joins import rows
from ..library.operands import require, same_length
from .containers import Dict, DictView, List, Set, pick
from .state import Compound, StandIn, refuse, stager

SHORT = 16  # A comprehension over a constant range this short gives a list of known length.


class Range(Compound, Series):
    python_type = range
    realise = staticmethod(range)

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step

    @staticmethod
    def of(*args: Any) -> Range:
        bounds = slice(*(number(library.size(arg)) for arg in args))
        start, step = (
            default if x is None else x for x, default in ((bounds.start, 0), (bounds.step, 1))
        )
        require(library.condition(step), ValueError, "range() arg 3 must not be zero")
        return Range(start, bounds.stop, step)

    def parts(self) -> tuple[Any, ...]:
        return self.start, self.stop, self.step

    @property
    def length(self) -> Size:
        return sizes.maximum(library.size(-((self.start - self.stop) // self.step)), 0)

    def item(self, position: Size) -> Any:
        return number(library.size(self.start) + position * library.size(self.step))

    def __iter__(self) -> Iterator[int]:
        return iter(range(*self.parts()))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.item(
                position(library.size(index), self.length, "range object index out of range")
            )
        start, count, step = clamp(index, self.length)
        return Range(self.item(start), self.item(start + count * step), self.step * number(step))

    def __eq__(self, other: object) -> bool:
        return range(*self.parts()) == (
            range(*other.parts()) if isinstance(other, Range) else other
        )


class Known(Series):
    def __init__(self, items: Sequence[Any]) -> None:
        self.known = tuple(items)

    @property
    def length(self) -> Size:
        return len(self.known or ())

    def item(self, position: Size) -> Any:
        return pick(self.known or (), position)


class OneShot(StandIn):
    """An iterator. Its position is not staged, so it can be used once, where it was made."""

    python_type: type = type(iter(()))

    def __init__(self) -> None:
        self.home, self.is_used = stager().scope, False

    def consume(self) -> None:
        if self.is_used or stager().scope is not self.home:
            refuse(
                "using an iterator twice, or inside another loop or branch than its own",
                "make a list of it",
            )
        self.is_used = True

    def __iter__(self) -> Iterator[Any]:
        items = List.of(())
        items.extend(self)
        return iter(items)


class Computed(Series):
    """Items worked out from their position."""

    def __init__(self, length: Size, item: Callable[[Size], Any], is_fixed: bool) -> None:
        self._length, self._item = length, item
        self.is_fixed = is_fixed  # whether a fixed sequence is behind it, whose items may be unlike
        self.watched: list[List] = []
        self.after: Callable[[], None] | None = None  # runs if the loop is not left early

    @property
    def length(self) -> Size:
        return self._length

    def item(self, position: Size) -> Any:
        return self._item(position)


class Indexed(OneShot):
    """`zip`, `enumerate`, `reversed`, `map` and their like, over sequences."""

    def __init__(
        self, sources: Sequence[Series], length: Size, item: Callable[[Size], Any]
    ) -> None:
        super().__init__()
        self.series = Computed(length, item, any(map(is_fixed, sources)))
        self.series.watched = [x for source in sources for x in watched(source)]


class Generator(OneShot):
    """A generator expression."""

    def __init__(self, first: Any, clauses: Sequence[For | If], element: Callable[[], Any]) -> None:
        super().__init__()
        self.first, self.clauses, self.element = first, clauses, element


def is_fixed(series: Series) -> bool:
    return series.is_fixed if isinstance(series, Computed) else series.known is not None


def watched(series: Series) -> list[List]:
    """The lists whose length a loop over this series takes to stay the same."""
    return [series] if isinstance(series, List) else getattr(series, "watched", [])


def as_series(x: Any) -> Series:
    if isinstance(x, Series):
        return x
    if isinstance(x, Traced):
        return rows(x)
    if isinstance(x, range):
        return Range(x.start, x.stop, x.step)
    if isinstance(x, Indexed):
        x.consume()
        return x.series
    if isinstance(x, Generator):
        refuse("a generator expression here", "make it a list comprehension")
    if isinstance(x, StandIn) and not isinstance(x, (Dict, DictView)):
        _not_iterable(x)
    return Known(tuple(x))


def _not_iterable(x: Any) -> NoReturn:
    refuse(
        f"looping over a {getattr(x, 'python_type', type(x)).__name__}", "loop over a list or array"
    )


def zipped(*iterables: Any, strict: bool = False) -> Indexed:
    sources = list(map(as_series, iterables))
    lengths = [source.length for source in sources]
    common = min((n for n in lengths if isinstance(n, int)), default=None)
    shortest = sizes.minimum(*lengths) if lengths else 0
    if common is not None and any(map(is_fixed, sources)):
        shortest = library.operands.concrete(shortest, "the length of this zip")
    result = Indexed(sources, shortest, lambda i: tuple(source.item(i) for source in sources))

    def compare_lengths() -> None:
        for length in lengths:
            same_length(lengths[0], length, ValueError, "zip() arguments have lengths {} and {}")

    result.series.after = compare_lengths if strict else None
    return result


def enumerated(iterable: Any, start: Any = 0) -> Indexed:
    source, first = as_series(iterable), number(library.size(start))
    result = Indexed([source], source.length, lambda i: (first + number(i), source.item(i)))
    result.series.after = getattr(source, "after", None)
    return result


def backwards(sequence: Any) -> Indexed:
    if isinstance(sequence, (OneShot, Set)):
        raise TypeError("argument to reversed() must be a sequence")
    source = as_series(sequence)
    length = source.length
    return Indexed([source], length, lambda i: source.item(length - 1 - i))


def mapped(function: Any, *iterables: Any) -> Indexed:
    source = as_series(zipped(*iterables))
    return Indexed([source], source.length, lambda i: stager().call(function, source.item(i), {}))


def ndindex(*shape: Any) -> Indexed:
    lengths = library.creation.new_shape(shape[0] if len(shape) == 1 else shape)

    def item(flat: Size) -> tuple[Any, ...]:
        strides = (sizes.product(lengths[k + 1 :]) for k in range(len(lengths)))
        return tuple(
            number(sizes.remainder(sizes.quotient(flat, s), n)) for s, n in zip(strides, lengths)
        )

    return Indexed([], sizes.product(lengths), item)


def short_range_as_tuple(x: Any) -> Any:
    is_constant = isinstance(x, Range) and all(type(part) is int for part in x.parts())
    return tuple(x) if is_constant and len(range(*x.parts())) <= SHORT else x
