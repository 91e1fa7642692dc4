"""`nn.Module`. A layer's `forward` is staged from its source like the user's; these are the
methods around it, whose source does more than compiled code can follow."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from torch import nn

from ...graph.interface import Path
from ...staging.attributes import get_attribute, set_own_attribute
from ...staging.data import Subscripts
from ...staging.lists import List
from ...staging.objects import Instance
from ...staging.state import refuse, stager, type_of
from ...staging.tensors import Tensor

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_REGISTERS = ("_parameters", "_buffers", "_modules")


def _refuse_hooks(owner: Any, path: Any, prefix: str = "") -> None:
    for name in (prefix + hooks for hooks in _HOOKS):
        if getattr(owner, name):
            refuse("a module with hooks", "remove them, or call its `forward`")
        stager().outside.guard(path.attribute(name), "length", 0)


def _call(module: Instance, *args: Any, **keywords: Any) -> Any:
    assert module.outside, "no module is made in compiled code"
    _refuse_hooks(*module.outside)
    _refuse_hooks(nn.modules.module, Path.to(nn.modules).attribute("module"), "_global")
    return stager().call(get_attribute(module, "forward"), args, keywords)


def _register_with(module: Instance, name: str) -> Any:
    registers = (get_attribute(module, register) for register in _REGISTERS)
    return next((register for register in registers if name in register), None)


def _getattr(module: Instance, name: str) -> Any:
    if (register := _register_with(module, name)) is None:
        raise AttributeError(f"'{module.python_type.__name__}' object has no attribute '{name}'")
    return register[name]


def _setattr(module: Instance, name: str, value: Any) -> None:
    register = _register_with(module, name)
    if register is None and not issubclass(type_of(value), nn.Module | nn.Parameter):
        set_own_attribute(module, name, value)
    elif register is get_attribute(module, "_buffers") and isinstance(value, Tensor):
        register[name] = value
    elif register is None or not _is_same_tensor(
        register[name], value
    ):  # as after `self.w -= step`
        refuse("replacing a module's parameter or child", "write into it with `copy_`")


def _is_same_tensor(a: Any, b: Any) -> bool:
    return isinstance(a, Tensor) and isinstance(b, Tensor) and a.original is b.original is not None


def _child(module: Instance, index: Any) -> Any:
    if isinstance(index, slice):
        refuse("a slice of a module's layers", "use `list(layers)[start:stop]`")
    return Subscripts(List.of(get_attribute(module, "_modules").values()))[index]


def _all_parameters(module: nn.Module) -> tuple[nn.Parameter, ...]:
    return tuple(module.parameters())


def _parameters(module: Instance) -> Any:
    assert module.outside
    real, path = module.outside
    found = stager().outside.read(_all_parameters(real), path.apply(_all_parameters))
    return stager().call(iter, (found,), {})


METHODS: dict[Any, Callable[..., Any]] = {
    nn.Module.__call__: _call,
    nn.Module.__getattr__: _getattr,
    nn.Module.__setattr__: _setattr,
    nn.Module.parameters: _parameters,
    nn.Sequential.__getitem__: _child,
    nn.ModuleList.__getitem__: _child,
}


def is_layers_own(function: Any) -> bool:
    """Whether this is a method of one of `torch.nn`'s layers, and not of their base."""
    if not isinstance(function, types.FunctionType):
        return False
    module = function.__globals__["__name__"]
    return module.startswith("torch.nn.modules.") and module != nn.Module.__module__
