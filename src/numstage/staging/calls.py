"""What a call means during staging.

It runs now only if it is known to be pure and all its arguments are constant. Otherwise it is
recorded from the library, or inlined from its Python source, or left to Python at run time.
"""

from __future__ import annotations

import enum
import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import library
from ..conversion import SourceError, convert, is_converted
from ..errors import StagingError
from ..graph import sizes
from ..graph.interface import MISSING, Path
from ..library import Series, Traced, Unsupported
from ..library.joins import NonEmpty, WhenEmpty
from ..library.registry import Method
from ..library.traced import ARITHMETIC, COMPARISONS, UNARY
from . import draws, records
from .builtins import BUILTINS
from .constants import is_constant, real, staged
from .containers import Container
from .draws import RandomSource
from .exceptions import Raised
from .interpreted import interpret, is_interpretable
from .iterators import OneShot, is_choice_of_sequences
from .lists import List
from .markers import Intrinsic, Wrapper, compile_time, name_scope
from .objects import Bound, Instance, Partial, may_run_hooks, special, text
from .outside import Opaque, is_plain_class
from .prelude import PRELUDE
from .recursion import enter
from .state import Either, StandIn, refuse, stager, takes, type_of
from .tensors import Dialect, dialect, dialect_among, framework_of
from .watching import COMPARING, CONVERSIONS, HOOKS, is_users

_PURE = (
    *(abs, ascii, bin, chr, complex, divmod, float, frozenset, hex, int, issubclass, oct, ord, pow),
    *(round, sorted, np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast),
    *(np.result_type, compile_time, name_scope, np.errstate),
)
_PURE_MODULES = ("math", "cmath")
_PURE_OWNERS = (str, bytes, int, float, complex, tuple, frozenset, np.generic, np.dtype)
_OPERATORS = frozenset(
    getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *COMPARISONS, *UNARY)
)
_OF_DTYPES = (np.result_type, np.can_cast, np.finfo, np.iinfo, np.iscomplexobj, np.isrealobj)


_STRING_METHODS = frozenset(
    [str.format, str.join, str.ljust, str.rjust, str.center, str.zfill, str.upper, str.lower]
)


def call(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if framework := framework_of(function):
        result = _call_framework(dialect(framework), function, args, keywords)
        if result is not NotImplemented:
            return result
    match function:
        case Either():
            return function.split(lambda choice: call(choice, args, keywords))
        case Bound(instance=RandomSource()):
            return _draw(function.function, function.instance, args, keywords)
        case Bound():
            return call(function.function, (function.instance, *args), keywords)
        case Method():
            return call(function.func, (*function.args, *args), keywords)
        case Partial():
            merged = dict(function.keywords.items()) | keywords
            return call(function.function, (*function.args, *args), merged)
        case Instance():
            method = stager().outside.class_attribute(function.python_type, "__call__")
            if method is MISSING:
                raise _not_callable(function)
            return call(method, (function, *args), keywords)
        case Intrinsic():
            return function.stage(*args, **keywords)
        case Wrapper():
            return call(stager().outside.constant(function._function), args, keywords)
        case Opaque(obj=types.FunctionType()):
            return _inline(function.obj, function.path, args, keywords)
        case Opaque() if hasattr(function.obj, "cache_info"):
            refuse("calling a cached function", "call its `__wrapped__`, or call it beforehand")
        case Opaque():
            refuse(f"calling a {function.python_type.__name__}")
        case Traced() | StandIn():
            raise _not_callable(function)
        case types.FunctionType() if is_converted(function):
            return enter(function, args, keywords)
        case types.MethodType(__self__=Container()):
            return _taking(function, args, keywords)(*args, **keywords)
        case types.MethodDescriptorType() if (
            args and isinstance(args[0], Container) and function not in PRELUDE
        ):
            return call(BUILTINS[getattr](args[0], function.__name__), args[1:], keywords)
        case types.BuiltinFunctionType(__self__=str() as owner) if hasattr(
            str, function.__name__
        ) and not _is_known_now(getattr(str, function.__name__), (*args, *keywords.values())):
            return call(getattr(str, function.__name__), (owner, *args), keywords)
        case types.FunctionType() if _is_users(function):
            return _inline(function, Path.to(function), args, keywords)
        case type() if issubclass(function, BaseException):
            return Raised(function, args, keywords)
        case type() if is_plain_class(function) and function not in (compile_time, name_scope):
            return _construct(function, args, keywords)
        case type() if issubclass(function, tuple) and hasattr(function, "_fields"):
            return _construct_named_tuple(function, args, keywords)
    if not callable(function):
        raise _not_callable(function)
    return call_foreign(function, args, keywords)


def _call_framework(
    owner: Dialect, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    if (unlike := _find_either((*args, *keywords.values()))) is not None:
        return _split(functools.partial(call, function), args, keywords, unlike)
    return owner.call(function, args, keywords)


def _not_callable(x: Any) -> TypeError:
    return TypeError(f"'{type_of(x).__name__}' object is not callable")


def _taking(function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Our version of one of Python's functions, unless it lacks a parameter that is being given."""
    if not isinstance(function, type) and not takes(function, args, keywords):
        refuse("a call with these arguments")
    return function


def _draw(
    method: Any, source: RandomSource, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    if (unlike := _find_either((*args, *keywords.values()))) is not None:
        return _split(functools.partial(_draw, method, source), args, keywords, unlike)
    try:
        return draws.draw(source, method.__name__, args, keywords)
    except Unsupported:
        return call_foreign(method, (source, *args), keywords)


def _is_users(function: types.FunctionType) -> bool:
    # `functools.wraps` changes `__module__`, but not where a function finds its globals.
    package = function.__globals__.get("__name__", "").partition(".")[0]
    is_ours = function in PRELUDE or function in BUILTINS or library.is_implemented(function)
    return package not in ("numpy", "scipy") and not is_ours


def _inline(
    function: types.FunctionType, path: Path, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    active, outside, code = stager(), stager().outside, function.__code__
    if generated := records.generated(function):
        return generated(function, *args, **keywords)
    try:
        converted = convert(function, active)
    except SourceError as error:
        raise StagingError(f"cannot read the source of `{function.__name__}`", str(error)) from None
    outside.guard(path.attribute("__code__"), "is", code)
    if path.step != "fixed":
        outside.guard(path.attribute("__globals__"), "is", function.__globals__)
        for k, cell in enumerate(function.__closure__ or ()):
            outside.locate_cell(cell, path.attribute("__closure__").at(k))
    if len(args) < code.co_argcount:
        converted.__defaults__ = outside.attribute(function, path, "__defaults__")
    if code.co_kwonlyargcount:
        given = outside.attribute(function, path, "__kwdefaults__")
        converted.__kwdefaults__ = None if given is None else dict(given.items())
    active.note_source(function)
    return enter(converted, args, keywords, function)


def _construct_named_tuple(cls: type, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if not isinstance(cls.__new__, types.FunctionType) or cls.__init__ is not tuple.__init__:  # type: ignore[misc]
        refuse(f"making a {cls.__name__}")
    return call(cls.__new__, (cls, *args), keywords)


def _construct(cls: type, args: tuple[Any, ...], keywords: dict[str, Any]) -> Instance:
    if (
        type(cls).__call__ is not type.__call__
        or inspect.isabstract(cls)
        or hasattr(cls, "__del__")
    ):
        refuse(f"making a {cls.__name__}")
    instance = Instance(cls)
    stager().identify(instance, stager().site())
    if cls is types.SimpleNamespace and not args:
        for name, value in keywords.items():
            instance.store(name, value)
    elif cls.__init__ is not object.__init__:  # type: ignore[misc]
        call(stager().outside.class_attribute(cls, "__init__"), (instance, *args), keywords)
    elif args or keywords:
        raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def call_foreign(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call a function that is not the user's Python."""
    ufunc = getattr(function, "__self__", function)
    if isinstance(ufunc, np.ufunc) and ufunc.__name__.endswith("(vectorized)"):
        refuse("a function made by `np.frompyfunc`", "call the Python function in a loop")
    operands = (*args, *keywords.values())
    # A built-in passes on what is in its containers, and may care which container it is.
    ours = BUILTINS.get(function) or draws.own_version(function)
    is_built_in = ours or function in PRELUDE or function in _OPERATORS
    shallow = [x for x in operands if isinstance(x, Either)] if is_built_in else operands
    if function in (zip, enumerate, reversed, map, iter):  # An iterator could not leave a branch.
        shallow = [x for x in shallow if not is_choice_of_sequences(x)]
    if (unlike := _find_either(shallow)) is not None:
        return _split(functools.partial(call_foreign, function), args, keywords, unlike)
    if not is_built_in and (owner := dialect_among(operands)):
        return owner.call(function, args, keywords)
    if function in _OF_DTYPES:
        args = tuple(_dtype_example(x) for x in args)
    if _acts_on_errors(function):
        return interpret(function, args, keywords)
    if _is_pure(function, args) and _is_known_now(function, (*args, *keywords.values())):
        return staged(function(*real(args), **{key: real(x) for key, x in keywords.items()}))
    if function in PRELUDE:
        return call(_taking(PRELUDE[function], args, keywords), args, keywords)
    if ours:
        return _taking(ours, args, keywords)(*args, **keywords)
    if function in _STRING_METHODS:
        parts = tuple(BUILTINS[list](x) if isinstance(x, OneShot) else x for x in args)
        return text(_apply, function, parts, tuple(keywords.items()))
    if function in _OPERATORS:
        return stager().operate(function, *args)
    if args and function in (abs, float, int, complex, round):
        own = special(args[0], f"__{function.__name__}__", *args[1:])
        if own is not NotImplemented:
            return own
    try:
        return staged(library.call(function, args, keywords))
    except WhenEmpty as case:
        return _call_by_emptiness(case.sequence, function, args, keywords)
    except Unsupported:
        if not (is_interpretable(function) or _is_pure(function, ())):
            raise
    return interpret(function, args, keywords)


def _acts_on_errors(function: Any) -> bool:
    """Whether this is a ufunc of `scipy.special`, whose `errstate` asks it to warn or raise."""
    package, ufunc = sys.modules.get("scipy.special"), getattr(function, "__self__", function)
    if not (package and isinstance(ufunc, np.ufunc) and vars(package).get(ufunc.__name__) is ufunc):
        return False
    actions = package.geterr()
    stager().outside.guard(Path.to(package.geterr).apply(operator.call), "equals", actions)
    return any(action != "ignore" for error, action in actions.items() if error != "memory")


def _apply(function: Callable[..., str], args: Sequence[Any], keywords: Any) -> str:
    return function(*args, **dict(keywords))


def _dtype_example(x: Any) -> Any:
    return (x.dtype.type if x.kind else x.python_type)(0) if isinstance(x, Traced) else x


def _is_known_now(function: Any, operands: tuple[Any, ...]) -> bool:
    """Whether the operands are constant, and will run none of the user's code in this function."""
    hooks = HOOKS if function in (str.format, ascii) else (*CONVERSIONS, *COMPARING)
    return is_constant(operands) and not may_run_hooks(operands, hooks)


def _is_pure(function: Any, args: Sequence[Any]) -> bool:
    owner = getattr(function, "__self__", None)
    if function in _PURE or function in _OF_DTYPES or isinstance(owner, _PURE_OWNERS):
        return True
    if getattr(function, "__objclass__", None) in (set, *_PURE_OWNERS):
        return True
    if isinstance(function, type):
        if issubclass(function, enum.Enum) and is_users(
            getattr(function._missing_, "__func__", None)
        ):
            values = [member.value for member in function]
            return len(args) == 1 and is_constant(args) and args[0] in values
        return issubclass(function, (np.generic, enum.Enum))
    if isinstance(function, np.ufunc):
        return not any(isinstance(x, (tuple, List)) for x in args)
    return getattr(function, "__module__", None) in _PURE_MODULES


def _find_either(args: Sequence[Any]) -> Either | None:
    for x in args:
        inner = x if isinstance(x, tuple) else x.known if isinstance(x, List) else None
        inner = (x.start, x.stop, x.step) if isinstance(x, slice) else inner
        found = x if isinstance(x, Either) else _find_either(inner) if inner else None
        if found is not None:
            return found
    return None


Call = Callable[[tuple[Any, ...], dict[str, Any]], Any]


def _split(use: Call, args: tuple[Any, ...], keywords: dict[str, Any], unlike: Either) -> Any:
    return unlike.split(lambda choice: use(*_swapped(args, keywords, unlike, choice)))


def _swapped(
    args: tuple[Any, ...], keywords: dict[str, Any], old: Any, new: Any
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    def swap(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple.__new__(type(x), map(swap, x))
        if isinstance(x, slice):
            return slice(*swap((x.start, x.stop, x.step)))
        if isinstance(x, List) and x.known is not None and _find_either([x]) is old:
            return List.of(map(swap, x.known))
        return new if x is old else x

    return swap(args), {key: swap(x) for key, x in keywords.items()}


def _call_by_emptiness(
    series: Series, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    if not any(x is series for x in args):
        refuse(
            "making an array of nested lists that grow at run time", "use np.stack or fill an array"
        )
    either = Either(sizes.less(0, series.length), {1: NonEmpty(series), 0: List.of(())})
    return either.split(lambda x: call_foreign(function, *_swapped(args, keywords, series, x)))
