"""Everything about a graph that can decide its machine code, in a form that outlives the process.

What the code merely points at, such as a callback or a source line, is known by its position among
the graph's *outside* objects. Equal fingerprints mean that those positions correspond.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from . import ops
from .disk import digest
from .errors import Failure, Source
from .graph import Constant, Facts, Graph, Region, sizes

# Caches and scratch space. Any other attribute counts, so that a new one cannot be forgotten.
_INCIDENTAL = frozenset(["number", "interval", "rank", "symbols", "_uses", "_steps"])
_PLAIN = frozenset([int, bool, float, str, type(None)])


class Unportable(Exception):
    """Another process would have no sure way to recognise something, or to find it again."""


class Fingerprint:
    def __init__(self, graph: Graph) -> None:
        self.outside: dict[Any, int] = {}
        self._numbers: dict[Any, int] = {}
        self._words: list[object] = []
        self._add(graph)
        self.digest = digest(repr(self._words).encode())

    def _add(self, thing: Any) -> None:
        kind, words = type(thing), self._words
        if kind in _PLAIN:
            words.append(thing)
        elif kind is Source:
            self._point_at(thing)
            self._point_at((thing.filename, thing.line))  # Checks on one line may share code.
        elif isinstance(thing, tuple | list):
            words.append([len(thing)])
            for item in thing:
                self._add(item)
        elif isinstance(thing, np.dtype):
            words.append((thing.str, thing.char))
        elif isinstance(thing, sizes.Atom | sizes.Polynomial | Region):
            self._add_once(thing)
        elif kind is frozenset and all(type(item) is int for item in thing):
            self._add(sorted(thing))
        elif isinstance(thing, dict):
            self._add(list(thing.items()))
        elif kind is Facts:
            # Code serves every call that passes its guards, and not only the example.
            self._add_record(thing, example=list(thing.example))
        elif kind is Graph or kind is Failure:
            self._add_record(thing)
        elif kind is np.ufunc:
            self._point_at(thing, thing.__name__, thing.signature, thing.nin, thing.nout)
        elif callable(thing):
            self._point_at(thing, *(getattr(thing, x, None) for x in ("__module__", "__name__")))
        else:
            raise Unportable(kind.__name__)

    def _add_once(self, thing: Any) -> None:
        is_new = thing not in self._numbers
        self._words.append((self._numbers.setdefault(thing, len(self._numbers)),))
        if not is_new:
            return
        match thing:
            case sizes.Polynomial():
                self._add(thing.terms)
            case Constant(data=data):
                contents = digest(data.tobytes())
                self._point_at(thing, data.dtype.str, data.shape, contents)
            case ops.Routine(address):
                self._point_at(address)
                self._add_record(thing, address=None)
            case _:
                self._add_record(thing)

    def _add_record(self, thing: Any, **instead: Any) -> None:
        self._words.append({"class": type(thing)})
        for name, value in (vars(thing) | instead).items():
            if name not in _INCIDENTAL:
                self._words.append(name)
                self._add(value)
        self._words.append(())

    def _point_at(self, thing: Any, *description: object) -> None:
        self._words.append({self.outside.setdefault(thing, len(self.outside)): description})
