"""The overloads object: Python on concrete values, and `control` on traced ones."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from ..conversion import ALL, For, If, Journalled, SourceError, convert, defaults
from ..conversion.defaults import PLAIN_OPERATORS
from ..conversion.journal import ALWAYS, UNBOUND, Scope, Slot
from ..conversion.jumps import RESULT
from . import calls, control
from .control import ONE_FORM, Closure, branch, known_truth
from .effects import refuse_if_impure, unobserved
from .forms import Partial, Unreadable, settled
from .framework import Framework
from .iteration import Items
from .objects import contents, is_instance, reachable
from .origins import adopt_package
from .proxies import Instance, ReadOnly
from .run import Run, Variable, current_run, is_isolated, run, title
from .specials import first_answer, users_attempts, users_method

_HIGHER_ORDER = (map, filter, functools.reduce)
_SPECIAL_BUILTINS = {id(len): "__len__", id(abs): "__abs__"}


class Overloads(Journalled):
    requires = ALL  # A branch could not undo what it did not see.

    def __init__(self, framework: Framework) -> None:
        self.framework = framework

    def entry(self, converted: Callable[..., Any]) -> Callable[..., Any]:
        adopt_package(converted.__module__ or "")

        @functools.wraps(converted)
        def running(*args: Any, **keywords: Any) -> Any:
            if (active := current_run()) and active.framework is self.framework:
                return converted(*args, **keywords)
            with Run(self.framework, (args, keywords)).active():
                return converted(*args, **keywords)

        return running

    # Variables

    def init(self, name: str) -> Slot:
        variable = Variable(name, UNBOUND)
        if active := current_run():
            active.variables.add(variable)
        return variable

    capture = staticmethod(defaults.capture)
    global_variable = staticmethod(defaults.global_variable)

    def read(self, variable: Any) -> Any:
        is_local, active = isinstance(variable, Slot), current_run()
        value = super().read(variable) if is_local else variable.read()
        if active is None:
            return value
        active.check_frozen()
        if not is_local:
            active.outside[id(value)] = value
        value = self._usable(variable, settled(value, active.path))
        active.watch(value, variable.name, variable if is_local else None)
        active.refuse_older_iterator(value)
        return value

    def _usable(self, variable: Slot, value: Any) -> Any:
        if isinstance(value, Unreadable):
            run().refuse(f"{title(variable)} {value.reason}", ONE_FORM)
        if not isinstance(value, Partial):
            return value
        if variable.name == RESULT and value.absent is not None:  # Every path here has returned.
            return value.value
        absent = "None" if value.absent is None else "unbound"
        run().refuse(
            f"{title(variable)} is {absent} on some paths, and which is taken is traced",
            "give it a value of the same type on every path, before the branch or loop",
        )

    def assign(self, variable: Any, value: Any) -> None:
        if isinstance(variable, Slot):
            variable.set(value)
        else:
            self._unless_isolated(f"assigning the outer variable `{variable.name}`")
            variable.assign(value)

    def delete(self, variable: Any) -> None:
        if isinstance(variable, Slot):
            if variable.value is UNBOUND:
                raise defaults.unbound_local(variable.name)
            variable.set(UNBOUND)
        else:
            self._unless_isolated(f"deleting the outer variable `{variable.name}`")
            variable.delete()

    def _unless_isolated(self, action: str) -> None:
        if is_isolated():
            run().refuse(
                f"{action} cannot depend on a traced condition", "return the value instead"
            )

    # Objects, operators and calls

    def attributes(self, obj: Any) -> Any:
        if is_instance(obj):
            return Instance(obj, self.call)
        if is_isolated() and not self.framework.is_tensor(obj) and contents(obj) is None:
            return ReadOnly(obj)
        return obj

    def items(self, obj: Any) -> Any:
        return self.attributes(obj)

    def imported(self, value: Any, module: str, name: str) -> Any:
        if active := current_run():
            active.watch(value, name)
        return value

    def format_string(self, parts: tuple[Any, ...]) -> Any:
        calls.refuse_text(part[0] for part in parts if not isinstance(part, str))
        return defaults.format_string(parts)

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        framework, target = self.framework, operands[0]
        inverts_eq = function is operator.ne and type(target).__ne__ is object.__ne__
        if inverts_eq and users_method(target, "__eq__"):
            return calls.not_(self.operate(operator.eq, *operands))
        if attempts := users_attempts(function, operands):
            return first_answer(function, attempts, self.call)
        if function in (operator.mod, operator.imod) and isinstance(target, str):
            calls.refuse_text(operands)
        if function in (operator.eq, operator.ne) and self._are_traced_sequences(*operands):
            equal = len(target) == len(operands[1]) and calls.all_(
                self.operate(operator.eq, a, b) for a, b in zip(*operands)
            )
            return equal if function is operator.eq else calls.not_(equal)
        if (
            function in PLAIN_OPERATORS
            and is_isolated()
            and framework.memory_of(target) is not None
        ):
            return self._updated(PLAIN_OPERATORS[function], *operands)
        if any(map(framework.is_traced, operands)):
            return framework.operate(function, *operands)
        return function(*operands)

    def _are_traced_sequences(self, a: Any, b: Any) -> bool:
        if not any(isinstance(a, cls) and isinstance(b, cls) for cls in (tuple, list)):
            return False
        return any(map(self.framework.is_traced, reachable([a, b], self.framework.is_tensor)))

    def _updated(self, function: Callable[..., Any], target: Any, other: Any) -> Any:
        """`x += y` on a tensor that nothing else refers to may as well make a new one."""
        active, framework = run(), self.framework
        memory = active.identity(target)
        holders = [x for x in active.references() if framework.is_tensor(x)]
        holders = [x for x in holders if active.identity(x) == memory]
        if len(holders) != 1 or holders[0] is not target or memory in active.frozen:
            active.refuse(
                "a tensor that has another name cannot change in place under a traced condition",
                "write `x = x + y` for `x += y`",
            )
        return framework.cast(function(target, other), framework.type_of(target))

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if current_run() is None:
            return function(*args, **keywords)
        if type(function) is functools.partial:
            return self.call(function.func, (*function.args, *args), function.keywords | keywords)
        if id(function) in _SPECIAL_BUILTINS and len(args) == 1:
            function = users_method(args[0], _SPECIAL_BUILTINS[id(function)]) or function
        if calls.makes_text(function):
            calls.refuse_text([args, keywords])
        if converted := calls.callee(function, self._convert):
            return converted(*args, **keywords)
        if is_isolated():
            refuse_if_impure(function)
            for x in args:
                run().refuse_older_iterator(x)
        if args and args[0] is not None and any(function is x for x in _HIGHER_ORDER):
            inner, *rest = args
            args = (lambda *given: self.call(inner, given, {}), *rest)
        try:
            return self.framework.call(function, args, keywords)
        except Exception as error:  # before the user's `except` can take it for Python's
            run().refuse_if_for_a_value(error)
            raise

    def _convert(self, function: FunctionType) -> Any:
        run().watch((function.__defaults__, function.__kwdefaults__), function.__name__)
        try:
            with unobserved():
                return convert(function, self)
        except SourceError as error:
            self._unless_isolated(f"calling `{function.__name__}`, as {error},")
            return None

    # Logic

    truth = staticmethod(calls.truth)
    not_ = staticmethod(calls.not_)
    if_exp = staticmethod(branch)

    def and_(self, first: Any, rest: Closure) -> Any:
        return branch(first, rest, lambda: first)

    def or_(self, first: Any, rest: Closure) -> Any:
        return branch(first, lambda: first, rest)

    def is_(self, a: Any, b: Any) -> Any:
        for x, other in ((a, b), (b, a)):
            if self.framework.is_traced(x) and isinstance(other, bool):
                run().refuse(f"`is {other}` cannot test a traced value", "test the value itself")
        return a is b

    def contains(self, container: Any, item: Any) -> Any:
        if method := users_method(container, "__contains__"):
            return calls.truth(self.call(method, (container, item), {}))
        is_traced = self.framework.is_traced
        is_collection = isinstance(container, tuple | list | set | frozenset | dict | range)
        compared = [item, container] if isinstance(container, tuple | list) else [item]
        if not is_collection or not any(map(is_traced, reachable(compared, is_traced))):
            return item in container
        return calls.any_(x is item or self.operate(operator.eq, x, item) for x in container)

    # Control flow

    def if_stmt(self, test: Any, body: Closure, orelse: Closure, writes: Sequence[str]) -> None:
        branch(test, body, orelse)

    def assert_stmt(self, test: Any, message: Closure | None) -> None:
        branch(test, defaults.skip, lambda: defaults.assert_stmt(False, message))

    def while_stmt(
        self, test: Closure, body: Closure, proceed: Closure | None, writes: Sequence[str]
    ) -> None:
        self._repeat(test, body, proceed)

    def _repeat(
        self, test: Closure, body: Closure, proceed: Closure | None, most_trips: int | None = None
    ) -> None:
        """Trips are Python's until one depends on a traced value."""

        def trip() -> Any:
            body()
            return (
                test() if proceed is None else branch(proceed(), lambda: calls.truth(test()), bool)
            )

        going = test()
        while holds := known_truth(going):
            going = trip()
        if holds is None:
            self.loop(going, trip, most_trips)

    loop = staticmethod(control.loop)

    def for_stmt(
        self,
        iterable: Any,
        body: Callable[[Any], Any],
        proceed: Closure | None,
        writes: Sequence[str],
    ) -> None:
        framework = self.framework
        if isinstance(iterable, calls.Range):
            self._count(iterable, body, proceed)
        elif framework.is_traced(iterable):
            trips = calls.Range(0, framework.length(iterable), 1)
            self._count(trips, lambda i: body(framework.item(iterable, i)), proceed)
        else:
            self._unroll(iterable, body, proceed)

    def _count(
        self, trips: calls.Range, body: Callable[[Any], Any], proceed: Closure | None
    ) -> None:
        index, framework = Slot("the loop's index", trips.start), self.framework
        precedes = operator.lt if trips.step > 0 else operator.gt
        is_known = isinstance(trips.start, int) and isinstance(trips.stop, int)
        length = trips.stop if is_known else None

        def trip() -> None:
            body(index.value)
            index.set(index.value + trips.step)
            if isinstance(index.value, int):  # or else a known length would unroll the loop
                index.set(framework.cast(index.value, framework.type_of(index.value)))

        self._repeat(lambda: self.operate(precedes, index.value, trips.stop), trip, proceed, length)

    def _unroll(self, iterable: Any, body: Callable[[Any], Any], proceed: Closure | None) -> None:
        def trip(item: Any) -> None:
            run().watch_here(item, "the loop's item")
            body(item)

        if current_run() is None:
            return defaults.for_stmt(iterable, body, proceed, ())
        going: Any = True
        for item in (items := Items(iterable)):
            if going is True:
                body(item)
            else:
                branch(going, functools.partial(trip, item), defaults.skip)
            going = True if proceed is None else calls.truth(proceed())
            if going is False:
                break
            if going is not True:
                items.wanted = going, True

    def comprehension(
        self, kind: type | None, first: Any, clauses: Sequence[For | If], element: Closure
    ) -> Any:
        def concrete(test: Closure) -> bool:
            if (holds := known_truth(test())) is None:
                run().refuse("a comprehension cannot filter by a traced value", "write a loop")
            return holds

        def checked(clause: For | If) -> For | If:
            if isinstance(clause, If):
                return If(functools.partial(concrete, clause.test))
            return clause.replace(bind=functools.partial(_unjournalled, clause.bind))

        clauses = list(map(checked, clauses))
        return self.display(defaults.comprehension(kind, first, clauses, element))

    def display(self, value: Any) -> Any:
        return value


def _unjournalled(bind: Callable[[Any], Any], item: Any) -> None:
    """Nothing sees a comprehension's variable after its trip, so there is nothing to undo."""
    scope = Scope()
    scope.start = ALWAYS
    with scope:
        bind(item)
