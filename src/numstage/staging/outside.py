"""Everything that the function reads from outside: arguments, globals, cells and attributes.

Each object read is either passed to the graph at every call or guarded to stay as it was.
"""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import types
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from .. import ops
from ..errors import StagingError
from ..graph import INT, OBJECT, Argument, Builder, Param, Type, Value, as_size, emit, sizes
from ..graph.interface import MISSING, SMALL, Guard, Input, Path
from ..library import PYTHON_NUMBERS, Kind, Layout, Traced, is_implemented
from ..library.operands import DTYPES, LONGEST, checked_dtype
from ..structs import Struct
from . import draws
from .containers import MOST_UNROLLED, Dict, Set
from .draws import RandomSource
from .forms import Scalar
from .lists import List, Unopened
from .markers import Abstract, Intrinsic, Wrapper
from .objects import Bound, Instance, Partial
from .state import Lazy, Mutable
from .storage import Items, Storage
from .tensors import FRAMEWORKS, dialect, framework_of

_LONGEST_UNROLLED_NUMBERS = 8  # A longer list of numbers is passed whole, whatever its length.
_IMMUTABLE = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type(np.sum)),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.NoneType, types.EllipsisType),
    *(np.ufunc, enum.Enum, Wrapper, property, np.finfo, np.iinfo, types.NotImplementedType),
    *(Intrinsic, types.UnionType, type(np.s_)),
)
_COMPARABLE = (str, bytes, range, frozenset, np.dtype)


class History(Struct):
    """The captured numbers of earlier stagings. One that has changed is passed from then on."""

    numbers: dict[Path, Any] = field(default_factory=dict)

    def has_changed(self, path: Path, number: Any) -> bool:
        first = self.numbers.setdefault(path, number)
        if first is not number and not (type(first) is type(number) is int and first == number):
            self.numbers[path] = MISSING
        return self.numbers[path] is MISSING


class Unread(Lazy):
    def __init__(self, read: Callable[[], Any]) -> None:
        self.force = functools.cache(read)  # type: ignore[method-assign]


class Opaque(Mutable):
    """An object known only by its type, or a function known only by its code and closure."""

    def __init__(self, obj: Any, path: Path, handle: Any) -> None:
        super().__init__(handle)
        self.python_type, self.obj, self.path = type(obj), obj, path

    def _unsupported(self, *args: Any) -> Any:
        raise StagingError(
            f"a {self.python_type.__name__} cannot be used like this in compiled code",
            hint="pass arrays, numbers, tuples, lists, dicts or instances of plain classes",
        )


class Outside:
    def __init__(self, builder: Builder, history: History) -> None:
        self.builder, self.top, self.history = builder, builder.region, history
        self.steps: list[Guard | Input] = []
        self.values: set[Value] = set()  # those defined at the top, whenever they were made
        self._read: dict[Path, Any] = {}
        self._guarded: set[tuple[Path, str]] = set()
        self._mutables: dict[int, tuple[Any, Path, Mutable]] = {}
        self._cells: dict[int, Path] = {}
        self._apart: set[int] = set()
        self.describe: Callable[[Any], Abstract | None] = lambda obj: None  # an export's arrays
        self.source: str | None = None  # the framework that an exported function is written for

    def guard(self, path: Path, test: Any, expected: Any) -> None:
        if path.step != "fixed" and (path, test) not in self._guarded:
            self._guarded.add((path, test))
            self.steps.append(Guard(path, test, expected))

    def read(self, obj: Any, path: Path) -> Any:
        """The staged form of the object that is now at this path."""
        if path not in self._read:
            self._read[path] = self._adopt(obj, path)
        return self._read[path]

    def passed(self, number: int, path: Path) -> Any:
        """As `read`, for a number that is never to be taken for a constant."""
        if path not in self._read:
            self._read[path] = self._number(number, path)
        return self._read[path]

    def constant(self, obj: Any) -> Any:
        """As `read`, for an object that is the same one at every call."""
        return self.read(obj, Path.to(obj))

    def later(self, obj: Any, path: Path) -> Lazy:
        return Unread(lambda: self.read(obj, path))

    def fixed(self, obj: Any, path: Path) -> Any:
        """As `read`, except that a number is constant, and a change to it stages again."""
        if type(obj) not in PYTHON_NUMBERS and not isinstance(obj, np.generic):
            if type(obj) is not tuple:
                return self.read(obj, path)
            self._sized(obj, path)
            return tuple(self.fixed(item, path.at(k)) for k, item in enumerate(obj))
        if type(obj) is bool:
            self.guard(path, "is", obj)
        elif isinstance(obj, (int, np.integer)):
            self.guard(path, "equals", obj)
        elif path.is_from_argument:
            # `==` would take -0.0 for 0.0, and no NaN for itself.
            self.guard(path.apply(repr), "equals", repr(obj))
        else:
            self.guard(path, "is", obj)
        return obj

    def _adopt(self, obj: Any, path: Path) -> Any:
        if described := self.describe(obj):
            return self._for_source(self._abstract(described, path))
        cls = type(obj)
        if cls in PYTHON_NUMBERS or (isinstance(obj, np.generic) and obj.dtype in DTYPES):
            is_constant = not path.is_from_argument and not self.history.has_changed(path, obj)
            if is_constant or cls is bool or (cls is int and not sizes.fits(obj)):
                return self.fixed(obj, path)
            return self._number(obj, path)
        if isinstance(obj, np.ndarray):
            array = self._array(obj, path)
            is_argument = path.is_from_argument and path.step != "apply"
            return self._for_source(array) if is_argument else array
        if isinstance(obj, Abstract) and self.builder.is_abstract:
            return self._abstract(obj, path)
        framework = framework_of(cls)
        if framework and (adopted := dialect(framework).adopt(obj, path)) is not NotImplemented:
            return adopted
        if cls is types.FunctionType and path.is_from_argument and "<" in obj.__qualname__:
            return self._mutable(obj, path)  # It may be made anew for each call.
        if (
            cls is types.MethodType
            and _is_global_source(obj.__self__)
            and not path.is_from_argument
        ):
            self.guard(path, "is", obj)
            return Bound(obj.__func__, self.constant(obj.__self__))
        if cls is types.BuiltinFunctionType and type(obj.__self__) in (np.ndarray, list, dict):
            self.guard(path, "type", cls)
            method = getattr(type(obj.__self__), self.attribute(obj, path, "__name__"))
            return Bound(method, self.attribute(obj, path, "__self__"))
        if cls is types.MethodType:
            self.guard(path, "type", cls)
            return Bound(*(self.attribute(obj, path, name) for name in ("__func__", "__self__")))
        if (
            obj is MISSING
            or is_implemented(obj)
            or is_subscriptable(obj)
            or draws.is_function(obj)
            or isinstance(obj, _IMMUTABLE)
        ):
            owner = getattr(obj, "__self__", None) if cls is types.BuiltinFunctionType else None
            self.guard(path, "is" if owner is None or inspect.ismodule(owner) else "equals", obj)
            return obj
        if isinstance(obj, _COMPARABLE):
            # Equal ranges may have other ends, and equal sets 1.0 in the place of 1.
            is_loose = cls is range or (isinstance(obj, frozenset) and not _are_strings(obj))
            if is_loose and path.is_from_argument:
                self.guard(path.apply(repr), "equals", repr(obj))
            self.guard(path, "is" if is_loose and not path.is_from_argument else "equals", obj)
            return obj
        if isinstance(obj, tuple) and (cls is tuple or hasattr(cls, "_fields")):
            self._sized(obj, path)
            return tuple.__new__(cls, [self.read(item, path.at(k)) for k, item in enumerate(obj)])
        if cls is slice:
            self.guard(path, "type", cls)
            return slice(*(self.attribute(obj, path, name) for name in ("start", "stop", "step")))
        if cls is functools.partial:
            self.guard(path, "type", cls)
            return Partial(
                *(self.attribute(obj, path, name) for name in ("func", "args", "keywords"))
            )
        if cls is set and all(map(_is_plain_key, obj)):
            self._keys(obj, path)
            return Set(obj)
        return self._mutable(obj, path)

    def _for_source(self, array: Traced) -> Any:
        """An exported function takes the arrays of any target for tensors of its own kind."""
        if self.source is None or self.source not in FRAMEWORKS:
            return array
        with self.builder.inside(self.top):
            tensor = dialect(self.source).tensor(array)
        self.values.add(tensor.array.value)
        return tensor

    def attribute(self, obj: Any, path: Path, name: str) -> Any:
        return self.read(getattr(obj, name, MISSING), path.attribute(name))

    def own_attribute(self, obj: Any, path: Path, name: str) -> Lazy:
        """An attribute that lives in the instance, and not in its class."""
        if isinstance(inspect.getattr_static(type(obj), name, None), types.MemberDescriptorType):
            return Unread(lambda: self.attribute(obj, path, name))
        if not hasattr(obj, "__dict__"):
            return Unread(lambda: MISSING)
        return self.later(vars(obj).get(name, MISSING), path.attribute("__dict__").entry(name))

    def class_attribute(self, cls: type, name: str) -> Any:
        """What a class has under a name, before any binding."""
        found, path = inspect.getattr_static(cls, name, MISSING), Path.to(cls).attribute(name)
        if not any(name in vars(base) for base in cls.__mro__):
            if found is MISSING:
                self.guard(path, "is", MISSING)
            return MISSING
        if isinstance(found, (staticmethod, classmethod)):
            inner = path.attribute("__func__") if isinstance(found, classmethod) else path
            self.guard(inner, "is", found.__func__)
            return found
        if hasattr(type(found), "__get__"):
            self.guard(path, "is", found)
            return found
        return self.read(found, path)

    def _sized(self, obj: Any, path: Path) -> None:
        if len(obj) > MOST_UNROLLED:
            raise StagingError(
                f"a {type(obj).__name__} of more than {MOST_UNROLLED} items is too long to stage",
                hint="pass an array instead",
            )
        self.guard(path, "type", type(obj))
        self.guard(path, "length", len(obj))

    def _keys(self, keys: Any, path: Path) -> None:
        """Guard the keys of a dict or set, and their order."""
        self._sized(keys, path)
        # 1, 1.0 and True are equal, and to compare a NumPy integer with a tuple may raise.
        if not _are_strings(keys):
            self.guard(path.apply(tuple).apply(repr), "equals", repr(tuple(keys)))
        self.guard(path.apply(tuple), "equals", tuple(keys))

    def _input(self, step: Input) -> None:
        self.steps.append(step)
        self.top.params += [*step.sizes, step.param]
        self.values.update(step.sizes, [step.param])

    def _integer(self, example: int, name: str, low: int | None, high: int | None) -> Param:
        if abs(example) < SMALL:
            low, high = -SMALL if low is None else low, SMALL
        param = Param(Type(INT), name, low, high)
        self.builder.facts.example[param] = example
        return param

    def _number(self, number: Any, path: Path) -> Traced:
        self.guard(path, "type", type(number))
        dtype, name = checked_dtype(np.asarray(number).dtype), _label(path)
        param = (
            self._integer(int(number), name, None, None)
            if dtype == INT
            else Param(Type(dtype), name)
        )
        self._input(Input(path, param, is_python=type(number) in PYTHON_NUMBERS))
        return Traced(param, Kind.PYTHON if type(number) in PYTHON_NUMBERS else Kind.SCALAR)

    def _array(self, array: np.ndarray, path: Path) -> Traced:
        if type(array) not in (np.ndarray, np.memmap):
            raise StagingError(
                f"a {type(array).__name__} has rules of its own, which are not supported",
                hint="pass np.asarray(x)",
            )
        dtype = checked_dtype(array.dtype)
        name = _label(path)
        self.guard(path, "type", type(array))
        if (aligned := realigned(array)) is not array:
            array, path = aligned, path.apply(realigned)
            self.guard(path, "type", type(array))
        lengths = [self._integer(n, "n", 0, LONGEST) for n in array.shape]
        shape, flags = tuple(map(as_size, lengths)), array.flags
        param = Argument(Type(dtype, shape), name, flags.c_contiguous, flags.writeable)
        param.is_by_columns = flags.fnc
        self._input(Input(path, param, lengths))
        return Traced(param, Kind.ARRAY, Layout.C_ORDER if flags.c_contiguous else Layout.PERMUTED)

    def handle(self, path: Path) -> Lazy:
        def read() -> Traced:
            param = Param(Type(OBJECT), _label(path))
            self._input(Input(path, param))
            return Traced(param, Kind.SCALAR)

        return Unread(read)

    def _abstract(self, array: Abstract, path: Path) -> Traced:
        if array.shape is None:
            raise StagingError("this array's rank is unknown", hint="pass it as an argument")
        axes = list(enumerate(array.shape))
        unknown = {k: Param(Type(INT), "n", 0, LONGEST) for k, n in axes if n is None}
        shape = tuple(as_size(unknown[k]) if n is None else n for k, n in axes)
        of, name = Type(checked_dtype(array.dtype), shape), _label(path)
        param = Argument(of, name, True, True) if array.kind is Kind.ARRAY else Param(of, name)
        self._input(Input(path, param, list(unknown.values())))
        return Traced(param, array.kind)

    def _mutable(self, obj: Any, path: Path) -> Mutable:
        if id(obj) in self._mutables:
            _, first_path, found = self._mutables[id(obj)]
            self.guard(path, "same", first_path)
            return found
        cls, handle = type(obj), self.handle(path)
        self.guard(path, "type", cls)
        if cls is list:
            found = List(Unopened(path, lambda: self._list_contents(obj, path)), handle)
        elif cls is dict and all(map(_is_plain_key, obj)):
            self._keys(obj, path)
            found = Dict({key: self.later(obj[key], path.entry(key)) for key in obj}, handle)
        elif draws.is_source(cls):
            found = RandomSource(cls, handle, obj, path)
        elif is_plain_class(cls):
            found = Instance(cls, (obj, path), handle)
        else:
            found = Opaque(obj, path, handle)
        self._mutables[id(obj)] = (obj, path, found)
        return found

    def _list_contents(self, items: list[Any], path: Path) -> Items | Storage:
        numbers = _numbers_of(items) if len(items) > _LONGEST_UNROLLED_NUMBERS else None
        if numbers is None:
            self._sized(items, path)
            return Items(self.later(item, path.at(k)) for k, item in enumerate(items))
        self.guard(path.at(0), "type", type(items[0]))
        array = self._array(numbers, path.apply(_numbers_of)).value
        with self.builder.inside(self.top):
            kind = Kind.PYTHON if type(items[0]) in PYTHON_NUMBERS else Kind.SCALAR
            stored = Storage.of(Scalar(kind, array.dtype), Items())
            (column,) = stored.columns
            ops.nest(array.shape, lambda i: emit(ops.Put(column, i[0], emit(ops.Load(array, i)))))
        self.values.add(column)
        return Storage(stored.form, array.shape[0], stored.columns)

    def locate_cell(self, cell: types.CellType, path: Path | None = None) -> Path:
        """Where a cell is found at each call: at the first path given, or else it is fixed."""
        first = self._cells.setdefault(id(cell), path or Path.to(cell))
        if path and first != path:
            self.guard(path, "same", first)
        return first

    def keep_apart(self, x: Mutable) -> None:
        """Note that the graph relies on this object being none of the others."""
        self._apart.add(id(x))

    def finish(self) -> None:
        entries = self._mutables.values() if self._apart else ()
        for (_, path, x), (_, other_path, other) in itertools.combinations(entries, 2):
            if x.python_type is other.python_type and not self._apart.isdisjoint(
                map(id, (x, other))
            ):
                self.steps.append(Guard(path, "other", other_path))


def realigned(array: np.ndarray) -> np.ndarray:
    """The array, or a copy if it is not aligned, as when Dask leaves it in a network message."""
    if array.flags.aligned and not any(n % array.itemsize for n in array.strides):
        return array
    aligned = array.copy("K")
    aligned.flags.writeable = array.flags.writeable
    return aligned


def is_subscriptable(obj: Any) -> bool:
    """Whether this is `np.mgrid` or one of its kind."""
    return any(obj is x for x in (np.mgrid, np.ogrid, np.r_, np.c_))


def _is_global_source(obj: Any) -> bool:
    return draws.is_source(type(obj)) and obj is draws.global_source()


def _are_strings(keys: Any) -> bool:
    return all(type(key) is str for key in keys)


def _is_plain_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return key is None or (isinstance(key, (str, int, float, enum.Enum, np.integer)) and key == key)


def _numbers_of(items: list[Any]) -> np.ndarray | None:
    kinds = set(map(type, items))
    if len(kinds) != 1 or not issubclass(
        kind := kinds.pop(), (*PYTHON_NUMBERS, np.number, np.bool_)
    ):
        return None
    array = np.array(items)
    is_exact = (kind in PYTHON_NUMBERS or kind is array.dtype.type) and array.dtype == kind
    return array if is_exact and array.dtype in DTYPES else None


def is_plain_class(cls: type) -> bool:
    """Whether instances are nothing but their attributes, reached in the usual way."""
    is_python = all(
        base is object or (base.__flags__ & _HEAP_TYPE and not base.__flags__ & _IMMUTABLE_TYPE)
        for base in cls.__mro__
    )
    usual = cls.__getattribute__ is object.__getattribute__ and cls.__new__ is object.__new__
    is_foreign = cls.__module__.partition(".")[0] in ("numpy", "scipy")
    return cls is types.SimpleNamespace or (is_python and usual and not is_foreign)


_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def _label(path: Path) -> str:
    return path.key if isinstance(path.key, str) else ""
