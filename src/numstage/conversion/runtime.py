"""The object that converted code knows as `_ns`: the hooks, and a little plumbing around them.

A variable `x` becomes `$x.value`, a property that calls the hooks. So unpacking, augmented
assignment, `del` and every other kind of target remain Python's work, in Python's order.
"""

# No `__future__` imports: a user's call of `exec` or `compile` runs here, and would inherit them.
import builtins
import importlib.util
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, partialmethod
from types import CellType
from typing import Any

from . import defaults


class Box:
    """One variable, with the hooks that understand it."""

    __slots__ = ("hooks", "name", "variable")

    def __init__(self, name: str, variable: Any, hooks: Any) -> None:
        self.name = name
        self.variable = variable
        self.hooks = hooks

    def read(self) -> Any:
        return self.hooks.read(self.variable)

    def assign(self, value: Any) -> Any:
        self.hooks.assign(self.variable, value)
        return value

    def delete(self) -> None:
        self.hooks.delete(self.variable)

    def _from_inner_scope(self, access: Callable[[], Any]) -> Any:
        try:
            return access()
        except UnboundLocalError:
            raise defaults.unbound_free(self.name) from None

    def read_free(self) -> Any:
        return self._from_inner_scope(self.read)

    def delete_free(self) -> None:
        self._from_inner_scope(self.delete)

    value = property(read, assign, delete)
    # Seen from a nested function, an unbound variable is a NameError and no UnboundLocalError.
    free_value = property(read_free, assign, delete_free)


class Target:
    """An assignment target, `Target(bind).value`, that hands what it receives to `bind`."""

    def __init__(self, bind: Callable[[Any], Any]) -> None:
        self.bind = bind

    value = property(fset=lambda self, value: self.bind(value))


class Updating:
    """What has the target of an augmented assignment, whose operator must go through a hook."""

    __slots__ = ("parts",)

    def __init__(self, owner: Any, operate: Callable[..., Any]) -> None:
        _parts.__set__(self, (owner, operate))

    def __getattribute__(self, name: str) -> Any:
        owner, operate = _parts.__get__(self)
        return _Operand(getattr(owner, name), operate)

    def __getitem__(self, index: Any) -> Any:
        owner, operate = _parts.__get__(self)
        return _Operand(owner[index], operate)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_parts.__get__(self)[0], name, value)

    def __setitem__(self, index: Any, value: Any) -> None:
        _parts.__get__(self)[0][index] = value


_parts = vars(Updating)["parts"]


class _Operand:
    def __init__(self, value: Any, operate: Callable[..., Any]) -> None:
        self.value, self.operate = value, operate

    def _update(self, function: Callable[..., Any], other: Any) -> Any:
        return self.operate(function, self.value, other)


for _function in defaults.PLAIN_OPERATORS:
    setattr(_Operand, f"__{_function.__name__}__", partialmethod(_Operand._update, _function))


class Hooks:
    """An overloads object's hooks, completed by the defaults. Each is looked up on first use."""

    def __init__(self, overloads: object) -> None:
        self.overloads = overloads

    def __getattr__(self, name: str) -> Any:
        default = getattr(defaults, name)
        if default is defaults.comprehension:
            default = partial(default, overloads=self.overloads)
        hook = getattr(self.overloads, name, default)
        setattr(self, name, hook)
        return hook


class Runtime(Hooks):
    """The hooks for one converted function, and its view of the names outside it."""

    builtins = builtins
    operator = operator
    For = defaults.For
    If = defaults.If
    Target = Target
    skip = staticmethod(defaults.skip)

    def __init__(
        self,
        overloads: object,
        overloads_variables: bool,
        namespace: dict[str, Any],
        cells: dict[str, CellType],
    ) -> None:
        super().__init__(overloads)
        self.variable_hooks = Hooks(overloads if overloads_variables else None)
        self.namespace = namespace
        self.cells = cells

    def local(self, name: str) -> Box:
        return Box(name, self.variable_hooks.init(name), self.variable_hooks)

    def parameter(self, name: str, value: Any) -> Box:
        box = self.local(name)
        box.assign(value)
        return box

    def free(self, name: str) -> Box:
        return self._outside("capture", name, self.cells[name])

    def global_(self, name: str) -> Box:
        return self._outside("global_variable", name, self.namespace)

    def _outside(self, maker: str, name: str, storage: object) -> Box:
        # Overloads that only make locals must not be asked to read a variable of ours.
        hooks = self.variable_hooks if hasattr(self.variable_hooks.overloads, maker) else defaults
        return Box(name, getattr(hooks, maker)(name, storage), hooks)

    @staticmethod
    def run_lambda(body: Callable[..., Any], *boxes: Box) -> Any:
        """Run the body of a user's lambda. This call tells it apart from our own closures."""
        return body(*boxes)

    @staticmethod
    def keywords(**keywords: Any) -> dict[str, Any]:
        """Merge keyword arguments. Unlike a dict display, a call rejects duplicates."""
        return keywords

    def decorator(self, function: Any) -> Callable[[Any], Any]:
        return lambda decorated: self.call(function, (decorated,), {})

    def updating(self, owner: Any) -> Updating:
        return Updating(owner, self.operate)

    def import_from(self, value: Any, module: str, name: str) -> Any:
        """`imported`, for a module whose name may be relative."""
        absolute = importlib.util.resolve_name(module, self.namespace.get("__package__"))
        return self.imported(value, absolute, name)

    def in_(self, item: Any, container: Any) -> Any:
        """`contains`, with its operands in the order that Python evaluates them."""
        return self.contains(container, item)

    def in_frame(self, function: Any, *boxes: Box) -> Any:
        """Show `boxes` to a builtin such as `locals`, which would look for them in its caller."""
        if not any(function is builtin for builtin in (locals, vars, dir, globals, eval, exec)):
            return function
        self.opaque("frame")
        if function is globals:
            return lambda: self.namespace

        def bound_variables() -> dict[str, Any]:
            values = {}
            for box in boxes:
                with suppress(NameError):
                    values[box.name] = box.read()
            return values

        def evaluate(source: Any, globals: Any = None, locals: Any = None, **options: Any) -> Any:
            if globals is None:
                globals, locals = self.namespace, bound_variables() if locals is None else locals
            return function(source, globals, locals, **options)

        if function is dir:
            return lambda: sorted(bound_variables())
        return evaluate if function in (eval, exec) else bound_variables
