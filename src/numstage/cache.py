"""Find a variant on disk from its specialised graph, without running a pass or writing any LLVM.

Object code is kept under its LLVM text, by `codegen.machine`. An entry here is JSON that names such
code, and says how to find each thing that the code refers to: mostly by position in the graph.
If there is something that cannot be found again, no entry is made, and only LLVM's time is saved.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from . import disk
from .codegen import runtime
from .codegen.imports import Import
from .codegen.machine import Image, target
from .codegen.variant import Variant
from .errors import Failure
from .fingerprint import Fingerprint, Unportable
from .graph import Constant, Graph

# Where the exceptions and ufuncs that a pass may bring in have names that the key vouches for.
_HOMES = ("builtins", "numstage.errors", "numpy", "numpy.linalg", "numpy.linalg._umath_linalg")


def variant_for(
    graph: Graph, rules: object, build: Callable[[Graph], Variant], declined: Sequence[Variant]
) -> Variant:
    """`build(graph)`, or what it gave before. `rules` names the rewrites, and None is no name."""
    if rules is None or disk.folder() is None:
        return build(graph)
    try:
        fingerprint = Fingerprint(graph)
    except Unportable:
        return build(graph)
    setting = (sys.version, np.__version__, target(), runtime.thread_count(), runtime.stack_bytes())
    # A pass may make a guess of its own, and then its code declines some calls of this graph.
    key = disk.key(setting, rules, fingerprint.digest)
    while variant := _load(key, list(fingerprint.outside)):
        if all(variant.image.key != other.image.key for other in declined):
            return variant
        key = disk.key(key, "next")
    variant = build(graph)
    with suppress(Unportable):
        _save(key, variant, fingerprint.outside)
    return variant


def _save(key: str, variant: Variant, outside: dict[Any, int]) -> None:
    entry = {
        "code": variant.image.key,
        "imports": {
            name: [finder, [_describe(x, outside) for x in arguments]]
            for name, (finder, arguments) in variant.imports.items()
        },
        "failures": [
            [_describe(x, outside) for x in (failure.kind, failure.message, failure.hint, at)]
            for failure, at in variant.failures
        ],
    }
    disk.save(key, json.dumps(entry).encode())


def _load(key: str, outside: list[Any]) -> Variant | None:
    entry = json.loads(disk.load(key) or "null")
    if not (entry and (image := Image.load(entry["code"]))):
        return None
    imports = {
        name: Import(finder, [_find(x, outside) for x in arguments])
        for name, (finder, arguments) in entry["imports"].items()
    }
    parts = ([_find(x, outside) for x in failure] for failure in entry["failures"])
    failures = [(Failure(*fields), at) for *fields, at in parts]
    return Variant(image, imports, failures)


def _describe(thing: Any, outside: dict[Any, int]) -> list[Any]:
    if thing is None or isinstance(thing, str):
        return ["itself", thing]
    if isinstance(thing, np.dtype):
        return ["dtype", thing.char]
    if isinstance(thing, np.ndarray):
        if (position := outside.get(Constant(thing))) is not None:
            return ["constant", position]
        if not thing.dtype.hasobject:
            return ["array", thing.dtype.char, thing.shape, thing.tobytes().hex()]
    elif thing in outside:
        return ["outside", outside[thing]]
    name = getattr(thing, "__name__", "")
    for home in _HOMES:
        if vars(sys.modules[home]).get(name) is thing:
            return ["named", home, name]
    raise Unportable(repr(thing))


def _find(description: list[Any], outside: list[Any]) -> Any:
    match description:
        case ["itself", thing]:
            return thing
        case ["dtype", char]:
            return np.dtype(char)
        case ["constant", position]:
            return outside[position].data
        case ["array", char, shape, contents]:
            return np.frombuffer(bytes.fromhex(contents), char).reshape(shape).copy()
        case ["outside", position]:
            return outside[position]
        case ["named", home, name]:
            return getattr(sys.modules[home], name)
    raise AssertionError(description)
