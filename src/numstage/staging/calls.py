"""What a call means during staging.

It runs now only if it is known to be pure and all its arguments are constant. Otherwise it is
recorded from the library, or inlined from its Python source, or left to Python at run time.
"""

from __future__ import annotations

import dataclasses
import enum
import inspect
import operator
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import library
from ..conversion import SourceError, convert, is_converted
from ..errors import StagingError
from ..graph import sizes
from ..graph.interface import Path
from ..library import Series, Traced, Unsupported
from ..library.joins import NonEmpty, WhenEmpty
from ..library.registry import Method
from ..library.traced import ARITHMETIC, COMPARISONS, UNARY
from .builtins import BUILTINS
from .containers import Container, Dict, List, Set
from .control import Raised
from .forms import Either
from .interpreted import interpret, is_interpretable
from .markers import Intrinsic, Wrapper, compile_time, name_scope
from .objects import Instance
from .outside import Bound, Opaque, Partial, is_plain_class
from .recursion import enter
from .state import StandIn, refuse, stager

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


def is_constant(x: Any) -> bool:
    if isinstance(x, (tuple, list)):
        return all(map(is_constant, x))
    if isinstance(x, slice):
        return is_constant((x.start, x.stop, x.step))
    if isinstance(x, List):
        return x.known is not None and is_constant(x.known)
    is_staged_code = isinstance(x, (types.FunctionType, Method, Wrapper))
    return not (isinstance(x, (Traced, StandIn)) or is_staged_code)


def real(x: Any) -> Any:
    """A constant as Python has it."""
    if type(x) is tuple or isinstance(x, List):
        return (tuple if type(x) is tuple else list)(map(real, x))
    return set(x) if isinstance(x, Set) else x


def staged(x: Any) -> Any:
    """What a function has just made, as staged code holds it."""
    if isinstance(x, np.ndarray):
        return library.trace(x)
    if type(x) in (tuple, list):
        return tuple(map(staged, x)) if type(x) is tuple else List.of(map(staged, x))
    if type(x) is dict:
        return Dict({key: staged(item) for key, item in x.items()})
    return Set(x) if type(x) is set else x


def call(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    match function:
        case Either():
            return function.split(lambda choice: call(choice, args, keywords))
        case Bound():
            return call(function.function, (function.instance, *args), keywords)
        case Method():
            return call(function.func, (*function.args, *args), keywords)
        case Partial():
            merged = dict(function.keywords.items()) | keywords
            return call(function.function, (*function.args, *args), merged)
        case Instance():
            method = stager().outside.class_attribute(function.python_type, "__call__")
            return call(method, (function, *args), keywords)
        case Intrinsic():
            return function.stage(*args, **keywords)
        case Wrapper():
            return call(function.__wrapped__, args, keywords)
        case Opaque(obj=types.FunctionType()):
            return _inline(function.obj, function.path, args, keywords)
        case Opaque():
            refuse(f"calling a {function.python_type.__name__}")
        case Traced() | StandIn():
            raise TypeError(f"'{function.python_type.__name__}' object is not callable")
        case types.FunctionType() if is_converted(function):
            return enter(function, args, keywords)
        case types.MethodType(__self__=Container()):
            return function(*args, **keywords)
        case types.FunctionType() if _is_users(function):
            return _inline(function, Path.to(function), args, keywords)
        case type() if issubclass(function, BaseException):
            return Raised(function, args, keywords)
        case type() if is_plain_class(function) and function not in (compile_time, name_scope):
            return _construct(function, args, keywords)
        case type() if issubclass(function, tuple) and hasattr(function, "_fields"):
            return function(*args, **keywords)
    if not callable(function):
        raise TypeError(f"'{type(function).__name__}' object is not callable")
    return call_foreign(function, args, keywords)


def _is_users(function: types.FunctionType) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    return package not in ("numpy", "scipy") and not library.is_implemented(function)


def _inline(
    function: types.FunctionType, path: Path, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    active, outside, code = stager(), stager().outside, function.__code__
    if _is_generated(function, args):
        return _generated_method(function, args, keywords)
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
        converted.__kwdefaults__ = given and dict(given.items())
    active.sources.add(code.co_filename)
    return enter(converted, args, keywords, function)


def _is_generated(function: types.FunctionType, args: Sequence[Any]) -> bool:
    """Whether this is a method that `dataclass` or `namedtuple` wrote, which has no source."""
    if args and isinstance(args[0], tuple):
        return function.__module__ == "collections" and function.__name__ in ("_replace", "_asdict")
    is_record = (
        bool(args)
        and isinstance(args[0], Instance)
        and dataclasses.is_dataclass(args[0].python_type)
    )
    return (
        is_record
        and function.__name__ == "__init__"
        and function.__code__.co_filename == "<string>"
    )


def _generated_method(
    function: types.FunctionType, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    instance = args[0]
    if isinstance(instance, tuple):
        result = function(*args, **keywords)
        return Dict(result) if type(result) is dict else result
    cls, outside = instance.python_type, stager().outside
    given = inspect.signature(function).bind(*args, **keywords).arguments
    for field in dataclasses.fields(cls):
        if field.name in given:
            instance.store(field.name, given.pop(field.name))
        elif field.default_factory is not dataclasses.MISSING:
            instance.store(field.name, call(field.default_factory, (), {}))
        elif field.default is not dataclasses.MISSING:
            instance.store(field.name, outside.attribute(field, Path.to(field), "default"))
    if len(given) > 1:
        refuse("a dataclass with an `InitVar`")
    instance.special("__post_init__")
    return None


def _construct(cls: type, args: tuple[Any, ...], keywords: dict[str, Any]) -> Instance:
    if (
        type(cls).__call__ is not type.__call__
        or inspect.isabstract(cls)
        or hasattr(cls, "__del__")
    ):
        refuse(f"making a {cls.__name__}")
    instance = Instance(cls)
    if cls is types.SimpleNamespace:
        for name, value in keywords.items():
            instance.store(name, value)
    elif cls.__init__ is not object.__init__:  # type: ignore[misc]
        call(stager().outside.class_attribute(cls, "__init__"), (instance, *args), keywords)
    elif args or keywords:
        raise TypeError(f"{cls.__name__}() takes no arguments")
    return instance


def call_foreign(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Call a function that is not the user's Python."""
    operands = (*args, *keywords.values())
    # A built-in passes on what is in its containers, and may care which container it is.
    shallow = [x for x in operands if isinstance(x, Either)] if function in BUILTINS else operands
    if (unlike := _find_either(shallow)) is not None:
        return unlike.split(lambda x: _call_with(function, args, keywords, unlike, x))
    if function in _OF_DTYPES:
        args = tuple(_dtype_example(x) for x in args)
    are_constant = is_constant((*args, *keywords.values()))
    if are_constant and _is_pure(function, args):
        return staged(function(*real(args), **{key: real(x) for key, x in keywords.items()}))
    if function in BUILTINS:
        return BUILTINS[function](*args, **keywords)
    if function in _OPERATORS:
        return function(*args)
    if args and isinstance(args[0], Instance) and function in (abs, float, int):
        return args[0].required(f"__{function.__name__}__")
    try:
        return staged(library.call(function, args, keywords))
    except WhenEmpty as case:
        return _call_by_emptiness(case.sequence, function, args, keywords)
    except Unsupported:
        if not (is_interpretable(function) or _is_pure(function, ())):
            raise
    return interpret(function, args, keywords)


def _dtype_example(x: Any) -> Any:
    return (x.dtype.type if x.kind else x.python_type)(0) if isinstance(x, Traced) else x


def _is_pure(function: Any, args: Sequence[Any]) -> bool:
    owner = getattr(function, "__self__", None)
    if function in _PURE or function in _OF_DTYPES or isinstance(owner, _PURE_OWNERS):
        return not isinstance(owner, Set) or function.__name__.startswith("is")
    if isinstance(function, type):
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


def _call_with(
    function: Any, args: tuple[Any, ...], keywords: dict[str, Any], old: Any, new: Any
) -> Any:
    def swap(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple.__new__(type(x), map(swap, x))
        if isinstance(x, slice):
            return slice(*swap((x.start, x.stop, x.step)))
        if isinstance(x, List) and x.known is not None and _find_either([x]) is old:
            return List.of(map(swap, x.known))
        return new if x is old else x

    return call_foreign(function, swap(args), {key: swap(x) for key, x in keywords.items()})


def _call_by_emptiness(
    series: Series, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    if not any(x is series for x in args):
        refuse(
            "making an array of nested lists that grow at run time", "use np.stack or fill an array"
        )
    return stager().control.branch(
        sizes.less(0, series.length),
        lambda: _call_with(function, args, keywords, series, NonEmpty(series)),
        lambda: _call_with(function, args, keywords, series, List.of(())),
    )
