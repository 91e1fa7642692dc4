"""The conditions that a staging puts on a call, in the user's words."""

from __future__ import annotations

import builtins
import inspect
import reprlib
import textwrap
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CellType
from typing import Any

from ..graph import Argument, Size, Value, sizes
from ..graph.interface import MISSING, Guard, Input, Path
from ..graph.printer import show_size
from ..staging import Staged

_RELATIONS = {sizes.Equal: ("==", "!="), sizes.Less: ("<", ">=")}


class Conditions:
    def __init__(self, staged: Staged, function: Callable[..., Any]) -> None:
        self.interface, self.facts = staged.interface, staged.graph.facts
        original = inspect.unwrap(function)
        self.globals = getattr(original, "__globals__", None)
        code = getattr(original, "__code__", None)
        positional = code.co_varnames[: code.co_argcount] if code else ()
        count = self.interface.count - len(self.interface.keywords)
        self.arguments = [
            *positional[:count],
            *map("args[{}]".format, range(len(positional), count)),
        ]
        self.arguments += self.interface.keywords
        cells = map(id, getattr(original, "__closure__", None) or ())
        self.cells = dict(zip(cells, code.co_freevars if code else ()))
        self.names: dict[Value, str] = {}
        for step in self.interface.inputs:
            name = self.names[step.param] = self._path(step.path)
            self.names |= {size: f"{name}.shape[{k}]" for k, size in enumerate(step.sizes)}

    def in_words(self, more: Sequence[Size]) -> list[str]:
        """`more` has the guards of a variant."""
        inputs = {step.path for step in self.interface.inputs}
        lines, unchanged = [], []
        for step in self.interface.steps:
            if isinstance(step, Guard) and _is_about_code(step):
                unchanged.append(self._path(step.path).removesuffix(".__code__"))
            elif isinstance(step, Input) or step.path not in inputs:
                lines.append(self._step(step))
        lines += map(self._condition, (*self.facts.guards, *more))
        names = ", ".join(dict.fromkeys(unchanged))
        return lines + [textwrap.fill(f"unchanged: {names}")] * bool(names)

    def broken_by(self, later: Conditions) -> str:
        """Which of these conditions the call of a later staging did not meet."""
        if self.arguments != later.arguments or self.interface.keywords != later.interface.keywords:
            return "the arguments were passed in another way"
        theirs = {_subject(step): step for step in later.interface.steps}
        passed = {step.path for step in later.interface.inputs}
        for step in self.interface.steps:
            other = theirs.get(_subject(step))
            if other is not None and _demand(step) != _demand(other):
                before, now = self._step(step), later._step(other)
                if before == now:
                    return f"{self._path(step.path)} was replaced"
                return f"no longer: {before}\n      now: {now}"
            if other is None and isinstance(step, Guard) and step.path in passed:
                return f"no longer: {self._step(step)}"
        broken = next(self._broken_sizes(later), None)
        return f"no longer: {broken}" if broken else "an object that it reads changed its kind"

    def _broken_sizes(self, later: Conditions) -> Iterator[str]:
        by_name = {later.names[x]: size for x, size in later.facts.example.items()}
        example = {x: by_name[name] for x, name in self.names.items() if name in by_name}
        return (self._condition(x) for x in self.facts.guards if sizes.substitute(x, example) == 0)

    def _step(self, step: Guard | Input) -> str:
        subject = self._path(step.path)
        match step:
            case Input(param=Argument() as x):
                strided = "column-major" if x.is_by_columns else "strided"
                kind = ("contiguous" if x.is_contiguous else strided) + (
                    "" if x.is_writeable else ", read-only"
                )
                return f"{subject} is a {kind} {x.ndim}-d array of {x.dtype}"
            case Input(param=x):
                kind = type(x.dtype.type().item()).__name__ if step.is_python else x.dtype.name
                span = "" if x.high is None else f" from {x.low} to {x.high}"
                return f"{subject} is any {kind}{span}"
            case Guard(test="same" | "other"):
                return f"{subject} is {'not ' * (step.test == 'other')}{self._path(step.expected)}"
        forms = {"is": "{} is {}", "equals": "{} == {}", "type": "type({}) is {}"}
        return forms.get(step.test, "len({}) == {}").format(subject, _name(step.expected))

    def _path(self, path: Path) -> str:
        if path.parent is None:
            return self.arguments[path.key] if path.step == "argument" else _name(path.key.obj)
        owner = path.parent.key.obj if path.parent.step == "fixed" else None
        if path.step == "entry" and isinstance(owner, dict):  # of globals
            is_in_scope = owner is self.globals or owner is vars(builtins)
            return str(path.key) if is_in_scope else f"{owner.get('__name__')}.{path.key}"
        if isinstance(owner, CellType):
            return self.cells.get(id(owner), "a captured variable")
        parent = self._path(path.parent)
        if path.step == "attribute":
            return parent if path.key == "__dict__" else f"{parent}.{path.key}"
        if path.step == "apply":
            return f"{_name(path.key)}({parent})"
        return (
            f"{parent}.{path.key}" if path.parent.key == "__dict__" else f"{parent}[{path.key!r}]"
        )

    def _condition(self, condition: Size) -> str:
        for is_negated, test in enumerate(map(sizes.lone_atom, (condition, 1 - condition))):
            if isinstance(test, sizes.Equal | sizes.Less):
                sides = (show_size(side, self.names) for side in test.args)
                return f" {_RELATIONS[type(test)][is_negated]} ".join(sides)
        return show_size(condition, self.names)


def _subject(step: Guard | Input) -> Hashable:
    return step.path, step.test if isinstance(step, Guard) else None


def _demand(step: Guard | Input) -> object:
    match step:
        case Guard(test="is"):
            return id(step.expected)
        case Guard():
            return type(step.expected), step.expected
        case Input(param=Argument() as x):
            flags = x.is_contiguous, x.is_by_columns, x.is_writeable
            return x.dtype, x.ndim, flags, [n.high for n in step.sizes]
    return step.param.dtype, step.param.high


def _is_about_code(guard: Guard) -> bool:
    """Whether it keeps a function, class or module in place, or a global from hiding one."""
    x = guard.expected
    is_code = x is MISSING or callable(x) or inspect.ismodule(x) or inspect.iscode(x)
    return guard.test == "is" and is_code


def _name(obj: object) -> str:
    if inspect.iscode(obj):
        return obj.co_name
    is_named = inspect.isroutine(obj) or inspect.isclass(obj) or inspect.ismodule(obj)
    return getattr(obj, "__name__", "") if is_named else reprlib.repr(obj)
