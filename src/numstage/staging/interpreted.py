"""NumPy and SciPy functions that have no native form, called through Python at run time.

A trial call on example values shows the result's dtypes and ranks. Its sizes are left to the run,
and a result of any other type is refused there.
"""

from __future__ import annotations

import itertools
import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import library
from ..errors import Source, StagingError
from ..graph import current
from ..library import PYTHON_NUMBERS, Kind, Layout, Traced
from ..library.operands import checked_dtype
from . import callbacks
from .draws import RandomSource, global_source
from .forms import Array, Form, Fresh, Parts, Same, Scalar
from .lists import List
from .state import Either, StandIn, refuse
from .storage import Items
from .watching import CONVERSIONS, has_hooks

# Functions whose point is an effect that a trial call must not have, or an array's place in memory.
_EFFECTS = r"""(?x)
    (save|load|open_|set_|seterr|show_|use_|register_).* | .*(file|_memory|printoptions|backend)
    | genfromtxt | fromregex | memmap | dump | info | test | seed | spawn | resize | byte_bounds
    | isfortran | setbufsize | setflags | setfield"""
_PACKAGES = ("numpy", "scipy")
_EFFECTFUL_MODULES = (
    "scipy.io",
    "scipy.datasets",
    "scipy.stats",
    "numpy.testing",
    "numpy.ctypeslib",
    "numpy.f2py",
    "numpy.distutils",
)


def is_interpretable(function: Any) -> bool:
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    owner = owner if isinstance(owner, type) else type(owner)
    modules = [getattr(function, "__module__", None) or "", owner.__module__]
    is_theirs = isinstance(function, np.ufunc) or any(
        m.partition(".")[0] in _PACKAGES for m in modules
    )
    name = getattr(function, "__name__", "")
    is_effect = re.fullmatch(_EFFECTS, name) or modules[0].startswith(_EFFECTFUL_MODULES)
    return is_theirs and not is_effect and not isinstance(function, type)


def interpret(
    function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    name, at = getattr(function, "__name__", "this function"), current().locate()
    is_permuted = any(isinstance(x, Traced) and x.layout is not Layout.C_ORDER for x in args)
    if is_permuted and any(type(x) is str and x in ("K", "A") for x in (*args, *keywords.values())):
        refuse(f"`{name}` in the order of this array's memory", 'use order="C"')
    result, changed = _trial(function, name, tuple(args), dict(keywords))
    form = _form_of(result, name)
    made, given = form.params("")

    def run(*real_args: Any, **real_keywords: Any) -> list[Any]:
        operands = (*real_args, *real_keywords.values())
        lists = [(x, x.copy()) for x in operands if type(x) is list]
        result = function(*real_args, **real_keywords)
        if any(list(map(id, x)) != list(map(id, before)) for x, before in lists):
            raise StagingError(
                f"`{name}` changes a list, which is not supported", "pass an array", at
            )
        _refuse_views(name, result, operands, at)
        if _form_of(result, name) != form:
            reason = f"`{name}` gave a result of another type or length than when this was compiled"
            raise StagingError(reason, "call it outside the compiled function", at)
        return list(_contents(result))

    run.__name__ = name
    callbacks.callback(run, args, keywords, given, changes=changed)
    return made


def _trial(
    function: Any, name: str, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Any, list[Traced]]:
    """The result on examples, and the arguments that the function writes to."""
    arrays: list[tuple[Traced, np.ndarray]] = []

    def example(x: Any, attempt: int) -> Any:
        if isinstance(x, RandomSource):
            return np.random.RandomState(0) if x.is_legacy else np.random.default_rng(0)
        if isinstance(x, Traced) and x.kind is Kind.ARRAY:
            arrays.append((x, np.asarray(_example_array(library.example(x), attempt))))
            arrays[-1][1].flags.writeable = may_write
            return arrays[-1][1]
        if isinstance(x, (tuple, List)) and library.operands.known_items(x) is not None:
            return (tuple if isinstance(x, tuple) else list)(example(item, attempt) for item in x)
        if isinstance(x, List) and isinstance(x.item(0), Either):
            refuse(
                f"`{name}` of a growing list whose items are of unlike types",
                "give them one dtype and number of axes",
            )
        is_code = callable(x) and not is_interpretable(x) and not isinstance(x, type)
        is_stand_in = isinstance(x, StandIn) and not isinstance(x, library.Series)
        if is_code or is_stand_in or has_hooks(x, CONVERSIONS):
            raise StagingError(
                f"`{name}` cannot be given this argument in compiled code", "call it outside"
            )
        is_float = isinstance(x, Traced) and x.dtype.kind == "f"
        return x.python_type(0.5) if is_float and attempt else library.example(x)

    failure = None
    # An example that makes NaNs is passed over at first, since LAPACK would print about them.
    trials = itertools.product(["raise", "ignore"], [False], range(3))
    for on_nan, may_write, attempt in (*trials, ("ignore", True, 0)):
        arrays.clear()
        trial_args = example(args, attempt)
        trial_keywords = {key: example(x, attempt) for key, x in keywords.items()}
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                np.errstate(all="ignore", invalid=on_nan),  # type: ignore[arg-type]
                _stream_kept(),
            ):
                result = function(*trial_args, **trial_keywords)
        except Exception as error:
            failure = failure or (error if on_nan == "ignore" else None)
            continue
        _refuse_views(name, result, [x for _, x in arrays])
        return result, [x for x, _ in arrays if may_write]
    raise StagingError(
        f"`{name}` is not compiled, and a trial call to learn its result failed: {failure}",
        hint="call it outside the compiled function",
    )


@contextmanager
def _stream_kept() -> Iterator[None]:
    """Some functions draw from `np.random`, and a trial must leave it where it was."""
    source = global_source()
    before = source.get_state(legacy=False)
    try:
        yield
    finally:
        if pickle.dumps(source.get_state(legacy=False)) != pickle.dumps(before):
            source.set_state(before)


def _refuse_views(
    name: str, result: Any, operands: Sequence[Any], at: Source | None = None
) -> None:
    """Compiled code takes a copy of a result, which would not see later writes to its base."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    for part in _contents(result):
        if any(part is x for x in arrays):
            reason = f"`{name}` gives back one of its arrays, which is not supported"
            raise StagingError(reason, "if that is its `out`, assign the result instead", at)
        if isinstance(part, np.ndarray) and any(np.may_share_memory(part, x) for x in arrays):
            raise StagingError(f"`{name}` gives a view, which is not supported", "use slices", at)


def _example_array(ones: np.ndarray, attempt: int) -> np.ndarray:
    """Contents that most functions accept: zeros, then a sum of one, then a regular matrix."""
    if attempt == 0 or ones.dtype.kind in "biu":
        return ones if attempt else ones * ones.dtype.type(0)
    if attempt == 2 and ones.ndim >= 2:
        return ones * np.eye(*ones.shape[-2:], dtype=ones.dtype)
    return (ones / max(ones.size, 1) if attempt == 1 else ones.cumsum().reshape(ones.shape)).view()


def _form_of(result: Any, name: str) -> Form:
    if result is None:
        return Same(None)
    if type(result) is np.ndarray:
        layout = Layout.UNKNOWN if result.ndim > 1 else Layout.C_ORDER
        return Array(checked_dtype(result.dtype), (None,) * result.ndim, layout)
    if type(result) in PYTHON_NUMBERS or isinstance(result, np.generic):
        kind = Kind.SCALAR if isinstance(result, np.generic) else Kind.PYTHON
        return Scalar(kind, checked_dtype(np.asarray(result).dtype))
    if type(result) is tuple or hasattr(result, "_make"):
        return Parts(type(result), tuple(_form_of(part, name) for part in result))
    if type(result) is list:
        return Fresh(List, list, Parts(Items, tuple(_form_of(part, name) for part in result)))
    raise StagingError(
        f"`{name}` gives a {type(result).__name__}, which compiled code cannot hold",
        hint="call it outside the compiled function",
    )


def _contents(result: Any) -> Iterator[Any]:
    if isinstance(result, (tuple, list)):
        for part in result:
            yield from _contents(part)
    elif isinstance(result, np.ndarray):
        yield from (*result.shape, result)
    elif result is not None:
        yield result
