"""`eval_on_shapes`: stage a function for the types of its results, and compile nothing."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import ops
from .compiled import static_keys
from .errors import StagingError
from .graph import Evaluator, Graph, current
from .graph.interface import Path
from .library import Traced
from .pipeline import compiling
from .signatures import TensorSpec, children
from .staging import History, Intrinsic, definition, stage
from .staging.state import stager
from .transforms.trees import tree_map

_TRIED_RANKS = (2, 1, 3, 4, 0)
_MOST_MIXTURES = 120


def eval_on_shapes(
    fn: Callable[..., Any],
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """A function that takes arrays or specs, and gives a spec for each array that `fn` would give.

    A size is None if it depends on data or on an unknown size. If any argument's rank is unknown,
    then so is every result's, and the dtypes are those that two ranks agree on.
    """
    static = static_keys(fn, static_argnums, static_argnames)

    @functools.wraps(fn, updated=())
    def evaluate(*args: Any, **keywords: Any) -> Any:
        if not _unranked((args, keywords)):
            return _Query(fn, args, keywords, static, has_ranks=True).answer()
        answers, failures = [], []
        for ranked, named in _with_ranks((args, keywords)):
            try:
                answers.append(_Query(fn, ranked, named, static, has_ranks=False).answer())
            except (StagingError, ValueError, TypeError, LookupError) as failure:
                failures.append(failure)
            if len(answers) == 2:
                break
        if not answers:
            raise failures[0]
        if answers[0] != answers[-1]:
            reason = "the number or the dtypes of the results depend on a rank that is unknown"
            raise StagingError(reason, "give a shape such as [None, None]", definition(fn))
        return answers[0]

    return evaluate


def _unranked(tree: Any) -> int:
    if isinstance(tree, TensorSpec):
        return tree.shape is None
    return sum(map(_unranked, (children(tree) or {}).values()))


def _with_ranks(tree: Any) -> Iterator[Any]:
    """The tree with some rank for each spec that has none: the same one, and then mixtures."""
    count = _unranked(tree)
    mixtures = (x for x in itertools.product(_TRIED_RANKS, repeat=count) if len(set(x)) > 1)
    choices = [(rank,) * count for rank in _TRIED_RANKS]
    choices += itertools.islice(mixtures, _MOST_MIXTURES)
    return (_ranked(tree, iter(ranks)) for ranks in choices)


def _ranked(tree: Any, ranks: Iterator[int]) -> Any:
    if not _unranked(tree):
        return tree
    if isinstance(tree, TensorSpec):
        return TensorSpec([None] * next(ranks), tree.dtype)
    parts = {key: _ranked(part, ranks) for key, part in (children(tree) or {}).items()}
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), parts.values())
    if isinstance(tree, list | dict):
        return parts if isinstance(tree, dict) else list(parts.values())
    return dataclasses.replace(tree, **parts)


class _Query(Intrinsic):
    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        static: frozenset[int | str],
        has_ranks: bool,
    ) -> None:
        self.__wrapped__, self.args, self.keywords = function, args, keywords
        self.static, self.has_ranks = static, has_ranks
        self.has_returned = False

    def answer(self) -> Any:
        with compiling:
            staged = stage(self, (), {}, self.static.__contains__, History())
        _raise_what_is_certain(staged.graph)
        if not self.has_returned:
            reason = "this function raises whatever its arguments hold, and so has no result"
            raise StagingError(reason, at=definition(self))
        if staged.graph.body.results:
            reason = "this result is not made of arrays, numbers and containers of them"
            raise StagingError(
                reason, "return tuples, lists, dicts or dataclasses", definition(self)
            )
        return staged.interface.result.build((), {})

    def stage(self) -> Any:
        current().is_abstract, outside = True, stager().outside

        def read(key: int | str, x: Any) -> Any:
            return (outside.fixed if key in self.static else outside.read)(x, Path("argument", key))

        args = tuple(itertools.starmap(read, enumerate(self.args)))
        keywords = {name: read(name, x) for name, x in self.keywords.items()}
        result = stager().call(outside.constant(self.__wrapped__), args, keywords)
        self.has_returned = True
        return tree_map(self._describe, result)

    def _describe(self, x: Traced) -> TensorSpec:
        shape = map(current().facts.in_example, x.sizes)
        return TensorSpec(shape if self.has_ranks else None, x.dtype)


def _raise_what_is_certain(graph: Graph) -> None:
    """Run the checks and `raise` statements that every call meets and that need only sizes."""
    run = Evaluator()
    run.contents.update(graph.facts.example)
    for node in graph.body.nodes:
        raises = isinstance(node, ops.Callback) and node.raises
        if (raises or isinstance(node, ops.Check | ops.Wrap)) and run.contents.keys() >= node.uses:
            run.contents[node] = node.evaluate(run)
