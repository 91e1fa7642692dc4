"""What a `for` loop can run over: `range`, `zip`, `enumerate`, generator expressions and so on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import library
from ..conversion import For, If
from ..graph import Size, sizes
from ..library import Series, Traced, number
from ..library.indexing import clamp, position
from ..library.joins import rows
from ..library.operands import require, same_length
from .containers import Dict, DictView, Set
from .lists import List, pick
from .objects import Instance, special
from .state import Compound, Either, Slot, StandIn, refuse, stager
from .tensors import Tensor, as_index

SHORT = 16  # A comprehension over a constant range this short gives a list of known length.


class Range(Compound, Series):
    python_type = range
    realise = staticmethod(lambda start, stop, step: range(start, stop, step or 1))

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step

    @staticmethod
    def of(*args: Any) -> Range:
        bounds = slice(*(number(library.size(as_index(arg))) for arg in args))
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
        return iter(stager().call(list, (self,), {}))


class Computed(Series):
    """Items worked out from their position."""

    def __init__(self, length: Size, item: Callable[[Size], Any], is_fixed: bool) -> None:
        self._length, self._item = length, item
        self.is_fixed = is_fixed  # whether a fixed sequence is behind it, whose items may be unlike
        self.watched: list[tuple[List, Size]] = []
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

    def map(self, function: Callable[[Any], Any]) -> Generator:
        self.consume()
        return Generator(self.first, self.clauses, lambda: function(self.element()))


def is_fixed(series: Series) -> bool:
    return series.is_fixed if isinstance(series, Computed) else series.known is not None


def watched(series: Series) -> list[tuple[List, Size]]:
    """The lists whose length a loop over this series takes to stay the same, with that length."""
    return [(series, series.length)] if isinstance(series, List) else getattr(series, "watched", [])


def iterable_of(x: Any) -> Any:
    """What the user's `__iter__` gives, if there is one."""
    found = special(x, "__iter__")
    return x if found is NotImplemented else found


def is_choice_of_sequences(x: Any) -> bool:
    """As the list or None that a loop starts from, and the list that a trip makes in its place."""
    return isinstance(x, Either) and all(
        choice is None or isinstance(choice, List) or (isinstance(choice, Traced) and choice.ndim)
        for choice in x.choices
    )


def _item(sequence: List | Traced, at: Size) -> Any:
    series = as_series(sequence)
    # The array of an empty list has another type, which must not reach the loop's body.
    require(int(series.length != 0), IndexError, "index out of range")
    return series.item(at)


def as_series(x: Any) -> Series:
    x = iterable_of(x)
    if isinstance(x, Series):
        return x
    if isinstance(x, Traced):
        return rows(x)
    if isinstance(x, Tensor):
        length = library.size(x.dialect.call(len, (x,), {}))
        return Computed(length, lambda i: x.dialect.row(x, number(i)), is_fixed=False)
    if is_choice_of_sequences(x):
        length = library.size(x.split(lambda items: number(as_series(items).length)))
        series = Computed(
            length, lambda i: x.split(lambda items: _item(items, i)), isinstance(length, int)
        )
        series.watched = [pair for items in x.choices for pair in watched(items)]
        return series
    if isinstance(x, range):
        return Range(x.start, x.stop, x.step)
    if isinstance(x, Indexed):
        x.consume()
        return x.series
    if isinstance(x, Generator):
        refuse("a generator expression here", "make it a list comprehension")
    if isinstance(x, DictView):
        keys = tuple(x.source)

        def entry(i: Size) -> Any:
            return x.entry(keys[i]) if isinstance(i, int) else pick([*map(x.entry, keys)], i)

        return Computed(len(keys), entry, is_fixed=True)
    if isinstance(x, StandIn) and not isinstance(x, Dict):
        refuse(f"looping over a {x.python_type.__name__}", "loop over a list or array")
    return Known(tuple(x))


def zipped(*iterables: Any, strict: bool = False) -> Indexed:
    sources = list(map(as_series, iterables))
    lengths = [source.length for source in sources]
    shortest = sizes.minimum(*lengths) if lengths else 0
    can_unroll = any(map(is_fixed, sources)) and stager().can_unroll(shortest)
    if can_unroll:
        shortest = library.operands.concrete(shortest, "the length of this zip")
    result = Indexed(sources, shortest, lambda i: tuple(source.item(i) for source in sources))
    result.series.is_fixed = can_unroll

    def compare_lengths() -> None:
        for length in lengths:
            same_length(lengths[0], length, ValueError, "zip() arguments have lengths {} and {}")

    result.series.after = compare_lengths if strict else None
    return result


def enumerated(iterable: Any, start: Any = 0) -> OneShot:
    first = number(library.size(start))
    if isinstance(iterable, Generator):
        count = Slot("the count", first)

        def numbered(item: Any) -> tuple[Any, Any]:
            position = count.value
            count.set(position + 1)
            return position, item

        return iterable.map(numbered)
    source = as_series(iterable)
    result = Indexed([source], source.length, lambda i: (first + number(i), source.item(i)))
    result.series.after = getattr(source, "after", None)
    return result


def backwards(sequence: Any) -> Indexed:
    if isinstance(sequence, Instance):
        refuse("`reversed` of an instance", "reverse a list")
    if isinstance(sequence, (OneShot, Set)):
        raise TypeError("argument to reversed() must be a sequence")
    source = as_series(sequence)
    length = source.length
    return Indexed([source], length, lambda i: source.item(length - 1 - i))


def mapped(function: Any, *iterables: Any) -> OneShot:
    if len(iterables) == 1 and isinstance(iterables[0], Generator):
        return iterables[0].map(lambda item: stager().call(function, (item,), {}))
    source = as_series(zipped(*iterables))
    return Indexed([source], source.length, lambda i: stager().call(function, source.item(i), {}))


def iterate(iterable: Any) -> OneShot:
    if isinstance(iterable, OneShot):
        return iterable
    source = as_series(iterable)
    return Indexed([source], source.length, source.item)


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
