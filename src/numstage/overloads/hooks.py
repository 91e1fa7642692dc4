"""The overloads object: Python on concrete values, and `control` on traced ones."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from ..conversion import ALL, For, If, Journalled, SourceError, convert, defaults
from ..conversion.journal import ALWAYS, UNBOUND, Scope, Slot
from ..conversion.jumps import RESULT
from . import builtins, calls, control, logic, operators
from .control import ONE_FORM, Closure, branch, known_truth
from .effects import refuse_if_impure, unobserved
from .forms import Partial, Unreadable, settled
from .framework import Framework
from .iteration import Items
from .numbers import traced_number
from .objects import contents, is_instance, reachable
from .origins import Origin, adopt_package, origin
from .plain import as_numbers
from .proxies import Context, Instance, Lookup, ReadOnly
from .ranges import Range
from .run import Run, Variable, current_run, is_isolated, refuse_if_handling, run, title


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
            with Run(self.framework, (args, keywords), as_numbers).active():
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
        target = self.attributes(obj)
        return Lookup(target) if isinstance(obj, dict) else target

    def display(self, value: Any) -> Any:
        if isinstance(value, set | dict):
            calls.refuse_as_keys(value)
        return value

    def context(self, manager: Any) -> Any:
        is_manager = all(hasattr(type(manager), name) for name in ("__enter__", "__exit__"))
        return Context(manager) if is_manager and current_run() else manager

    def caught(self) -> None:
        refuse_if_handling(sys.exception())

    def matched(self, subject: Any) -> Any:
        if any(map(traced_number, reachable([subject], self.framework.is_tensor))):
            run().refuse("`match` cannot test a traced number", "use `if`")
        return subject

    def imported(self, value: Any, module: str, name: str) -> Any:
        if active := current_run():
            active.watch(value, name)
        return value

    def format_string(self, parts: tuple[Any, ...]) -> Any:
        calls.refuse_text(part[0] for part in parts if not isinstance(part, str))
        return defaults.format_string(parts)

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        return operators.operate(self.call, function, *operands)

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if current_run() is None:
            return function(*args, **keywords)
        if type(function) is functools.partial:
            return self.call(function.func, (*function.args, *args), function.keywords | keywords)
        if own := builtins.replacement(function, args, self.call):
            return own(*args, **keywords)
        calls.refuse_as_keys(calls.keys_in(function, args))
        if calls.makes_text(function):
            calls.refuse_text([args, keywords])
        if converted := calls.callee(function, self._convert):
            return converted(*args, **keywords)
        if is_isolated():
            refuse_if_impure(function)
            for x in args:
                run().refuse_older_iterator(x)
        result = self.framework.call(function, args, keywords)
        is_given = traced_number(result) and any(result is x for x in args)
        if is_given and origin(function) is Origin.FRAMEWORK:  # `asarray` makes a tensor of it.
            return self.framework.copy(result)
        return result

    def _convert(self, function: FunctionType) -> Any:
        run().watch((function.__defaults__, function.__kwdefaults__), function.__name__)
        try:
            with unobserved():
                return convert(function, self)
        except SourceError as error:
            self._unless_isolated(f"calling `{function.__name__}`, as {error},")
            return None

    # Logic

    truth = staticmethod(logic.truth)
    not_ = staticmethod(logic.not_)
    is_ = staticmethod(operators.is_)
    if_exp = staticmethod(branch)

    def and_(self, first: Any, rest: Closure) -> Any:
        return branch(first, rest, lambda: first)

    def or_(self, first: Any, rest: Closure) -> Any:
        return branch(first, lambda: first, rest)

    def contains(self, container: Any, item: Any) -> Any:
        return operators.contains(self.call, container, item)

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
            if proceed is None:
                return test()
            return branch(proceed(), lambda: logic.truth(test()), bool)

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
        if isinstance(iterable, Range):
            self._count(iterable, body, proceed)
        elif framework.is_traced(iterable):
            trips = Range(0, builtins.index_of(framework.length(iterable)), 1)
            self._count(trips, lambda i: body(framework.item(iterable, i)), proceed)
        else:
            self._unroll(iterable, body, proceed)

    def _count(self, trips: Range, body: Callable[[Any], Any], proceed: Closure | None) -> None:
        index = Slot("the loop's index", trips.start)

        def trip() -> None:
            body(trips.item(index.value))
            index.set(trips.after(index.value))

        self._repeat(lambda: trips.has(index.value), trip, proceed, trips.most_trips)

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
            going = True if proceed is None else logic.truth(proceed())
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


def _unjournalled(bind: Callable[[Any], Any], item: Any) -> None:
    """Nothing sees a comprehension's variable after its trip, so there is nothing to undo."""
    scope = Scope()
    scope.start = ALWAYS
    with scope:
        bind(item)
