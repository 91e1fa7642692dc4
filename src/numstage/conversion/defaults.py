"""Every hook, with the meaning that Python gives it.

An overloads object replaces any of these by having an attribute of the same name. Code that may
not run, or may run many times, arrives as a closure; everything else is already evaluated.
"""

# No `__future__` imports: a user's call of `exec` or `compile` runs here, and would inherit them.
import builtins
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import CellType
from typing import Any

from ..structs import Frozen

Closure = Callable[[], Any]
Names = tuple[str, ...]


# variables


class CellVariable:
    """A variable of this function (`is_local`), or of one that encloses it."""

    __slots__ = ("cell", "is_local", "name")

    def __init__(self, name: str, cell: CellType, is_local: bool) -> None:
        self.name, self.cell, self.is_local = name, cell, is_local

    def read(self) -> Any:
        try:
            return self.cell.cell_contents
        except ValueError:
            pass  # raising outside the handler keeps the ValueError out of the user's traceback
        raise unbound_local(self.name) if self.is_local else unbound_free(self.name)

    def assign(self, value: Any) -> None:
        self.cell.cell_contents = value

    def delete(self) -> None:
        self.read()  # an empty cell can be deleted, but an unbound variable cannot
        del self.cell.cell_contents


class GlobalVariable:
    """A name in a module, or else a builtin."""

    __slots__ = ("name", "namespace")

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        self.name, self.namespace = name, namespace

    def read(self) -> Any:
        if self.name in self.namespace:
            return self.namespace[self.name]
        fallback = self.namespace.get("__builtins__", builtins)
        names = fallback if isinstance(fallback, dict) else vars(fallback)
        if self.name not in names:
            raise undefined(self.name)
        return names[self.name]

    def assign(self, value: Any) -> None:
        self.namespace[self.name] = value

    def delete(self) -> None:
        if self.name not in self.namespace:
            raise undefined(self.name)
        del self.namespace[self.name]


Variable = CellVariable | GlobalVariable


def unbound_local(name: str) -> UnboundLocalError:
    return UnboundLocalError(
        f"cannot access local variable '{name}' where it is not associated with a value"
    )


def unbound_free(name: str) -> NameError:
    return NameError(
        f"cannot access free variable '{name}' where it is not associated with a value "
        "in enclosing scope",
        name=name,
    )


def undefined(name: str) -> NameError:
    return NameError(f"name '{name}' is not defined", name=name)


def init(name: str) -> Variable:
    """A new, unbound local variable. Called on entry to its function or comprehension."""
    return CellVariable(name, CellType(), is_local=True)


def capture(name: str, cell: CellType) -> Variable:
    """A free variable of the converted function. Called on entry, even if it is never used."""
    return CellVariable(name, cell, is_local=False)


def global_variable(name: str, namespace: dict[str, Any]) -> Variable:
    """A global or builtin name. Called on entry, even if it is never used."""
    return GlobalVariable(name, namespace)


def read(variable: Variable) -> Any:
    return variable.read()


def assign(variable: Variable, value: Any) -> None:
    variable.assign(value)


def delete(variable: Variable) -> None:
    variable.delete()


# functions


def entry(converted: Callable[..., Any]) -> Callable[..., Any]:
    """What `convert` returns. A wrapper can act at the start and the end of each call."""
    return converted


def call(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*args, **keywords)


# operators

# The operator of each augmented assignment: `add` for `iadd`
PLAIN_OPERATORS = {
    getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__")
    for name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()  # noqa: SIM905
}


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    """An operator, as its function in the `operator` module: `add`, `iadd`, `neg`, `lt`..."""
    return function(*operands)


# control_flow: `writes` names the variables that the statement assigns or deletes in its own text


def if_stmt(test: Any, body: Closure, orelse: Closure, writes: Names) -> None:
    if test:
        body()
    else:
        orelse()


def while_stmt(test: Closure, body: Closure, proceed: Closure | None, writes: Names) -> None:
    """`proceed` is false after a trip that ran `break` or `return`, and None if no trip can."""
    while test():
        body()
        if proceed is not None and not proceed():
            break


def for_stmt(
    iterable: Iterable[Any], body: Callable[[Any], Any], proceed: Closure | None, writes: Names
) -> None:
    for item in iterable:
        body(item)
        if proceed is not None and not proceed():
            break


def if_exp(test: Any, body: Closure, orelse: Closure) -> Any:
    return body() if test else orelse()


def assert_stmt(test: Any, message: Closure | None) -> None:
    if not test:
        raise AssertionError() if message is None else AssertionError(message())


def exception(value: Any) -> Any:
    """What a `raise` statement raises, or gives as the cause."""
    return value


def imported(value: Any, module: str, name: str) -> Any:
    """What `from module import name` has just found."""
    return value


def context(manager: Any) -> Any:
    """The context manager that a `with` statement enters."""
    return manager


def caught() -> None:
    """Announces that an `except` clause has caught `sys.exception()`."""


def matched(subject: Any) -> Any:
    """The subject of a `match` statement whose patterns may tell one number from another."""
    return subject


def opaque(construct: str) -> None:
    """Announces a construct that runs as plain Python, and so needs concrete values.

    It is "try", "match", "yield", "async", "class", "import", or "frame" for a builtin that looks
    at its caller's variables, such as `locals` or `eval`.
    """


class For(Frozen):
    """A comprehension's `for` clause. The first has no `iterable`: it is already evaluated."""

    iterable: Closure | None
    bind: Callable[[Any], Any]
    writes: Names = ()


class If(Frozen):
    """A comprehension's `if` clause."""

    test: Closure
    writes: Names = ()


def comprehension(
    kind: type | None,
    first: Iterable[Any],
    clauses: Sequence[For | If],
    element: Closure,
    overloads: object = None,
) -> Any:
    """Build a `list`, `set` or `dict`, or a generator if `kind` is None.

    The last argument is not part of the hook. It lets an object that overloads only `for_stmt` and
    `if_stmt` see the loops and tests of comprehensions too.
    """
    if kind is None:
        return _generate(iter(first), clauses, element)
    result, add = kind(), _ADD[kind]
    run_clauses(overloads, first, clauses, lambda: add(result, element()))
    return result


def run_clauses(
    overloads: object, first: Iterable[Any], clauses: Sequence[For | If], emit: Closure
) -> None:
    """Run a comprehension's clauses as nested statements, with `emit()` innermost."""
    if not clauses:
        emit()
        return
    rest = partial(run_clauses, overloads, first, clauses[1:], emit)
    match clauses[0]:
        case If(test, writes):
            getattr(overloads, "if_stmt", if_stmt)(test(), rest, skip, writes)
        case For(iterable, bind, writes):

            def trip(item: Any) -> None:
                bind(item)
                rest()

            items = first if iterable is None else iterable()
            getattr(overloads, "for_stmt", for_stmt)(items, trip, None, writes)


def _generate(first: Iterator[Any], clauses: Sequence[For | If], element: Closure) -> Iterator[Any]:
    if not clauses:
        yield element()
        return
    match clauses[0]:
        case If(test):
            if test():
                yield from _generate(first, clauses[1:], element)
        case For(iterable, bind):
            for item in first if iterable is None else iterable():
                bind(item)
                yield from _generate(first, clauses[1:], element)


def _add_pair(mapping: dict[Any, Any], pair: tuple[Any, Any]) -> None:
    key, value = pair
    mapping[key] = value


_ADD: dict[type, Callable[[Any, Any], None]] = {list: list.append, set: set.add, dict: _add_pair}


def skip() -> None:
    """The empty block."""


# logical_ops


def and_(first: Any, rest: Closure) -> Any:
    return first and rest()


def or_(first: Any, rest: Closure) -> Any:
    return first or rest()


def not_(value: Any) -> Any:
    return not value


def truth(value: Any) -> Any:
    """An operand of `and`, `or` or `not`, where only the truth of the result matters."""
    return bool(value)


def is_(a: Any, b: Any) -> Any:
    return a is b


def contains(container: Any, item: Any) -> Any:
    return item in container


# data


def attributes(obj: Any) -> Any:
    """The object on which `obj.name` is read, assigned or deleted."""
    return obj


def items(obj: Any) -> Any:
    """The object on which `obj[index]` is read, assigned or deleted."""
    return obj


def display(value: Any) -> Any:
    """A list, dict or set just built by a display, or the list that a starred target receives."""
    return value


_CONVERSIONS: dict[str, Callable[[Any], str]] = {"r": repr, "s": str, "a": ascii}


def format_string(parts: tuple[str | tuple[Any, str | None, Any], ...]) -> Any:
    """An f-string, from its text and its `(value, conversion, spec)` fields."""
    return "".join([part if isinstance(part, str) else _format_field(*part) for part in parts])


def _format_field(value: Any, conversion: str | None, spec: str) -> str:
    return format(value if conversion is None else _CONVERSIONS[conversion](value), spec)
