"""PyTorch's tensors and modes, as staging meets them."""

from __future__ import annotations

import inspect
import math
import operator
import types
from collections import namedtuple
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import torch

from ... import ops
from ...graph import Argument, DType, Node, Value, current, free_in, walk
from ...graph.interface import Path, Recipe
from ...library import Traced
from ...staging.callbacks import Packing
from ...staging.markers import Block
from ...staging.state import refuse, stager, takes
from ...staging.tensors import Lengths, Tensor
from ..table import Effect, TabledDialect
from . import modules, neural, views  # noqa: F401
from .autograd import Call
from .dtypes import FROM_NUMPY, to_numpy
from .functions import table
from .memory import to_array, to_tensor

_CPU = torch.device("cpu")
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
_DECORATED = torch.no_grad()(lambda: None).__code__


class TorchTensor(Tensor):
    framework, plain_type = "torch", torch.Tensor
    realise = staticmethod(to_tensor)


class Size(Lengths):
    real_type = torch.Size


@cache
def _stand_in_for(results: Any) -> Any:
    """A named tuple like `torch.return_types.max`, which cannot hold our tensors itself."""
    fields: Any = namedtuple(results.__name__, results.__match_args__)  # type: ignore[misc]
    realise = staticmethod(lambda *items: results(items))
    return type(results.__name__, (fields,), {"_realise": realise})


def _modes() -> tuple[bool, torch.dtype, bool]:
    """Whether gradients are recorded, the default dtype, and whether an unknown mode is on."""
    is_unusual = (
        torch.is_autocast_enabled("cpu")
        or torch._C._len_torch_function_stack() + torch._C._len_torch_dispatch_stack() > 0
        or torch.autograd.forward_ad._current_level >= 0
        or torch._C._is_tracing()
    )
    return torch.is_grad_enabled(), torch.get_default_dtype(), is_unusual


class _NoGrad(Block):
    def __init__(self, dialect: Torch) -> None:
        self.blocks = dialect.no_grad_blocks

    def __enter__(self) -> None:
        self.blocks.append(current().derivative_depth)

    def __exit__(self, *error: object) -> None:
        self.blocks.pop()


class Torch(TabledDialect):
    tensor, table = TorchTensor, table
    errors = types.MappingProxyType({ValueError: RuntimeError})

    def __init__(self) -> None:
        super().__init__()
        self.is_recording, _, is_unusual = modes = _modes()
        if is_unusual:
            refuse("a call under autocast, forward-mode gradients, tracing or a device mode")
        stager().outside.guard(Path.to(_modes).apply(operator.call), "equals", modes)
        self.watched: list[Value] = []  # the arguments that require gradients
        # The writes that autograd is not to see, and what else each of them reads.
        self.unrecorded: dict[Node, set[Value]] = {}
        # The shape and strides that torch gives a tensor in this call, where they are known.
        self.layouts: dict[Value, tuple[tuple[int, ...], tuple[int, ...]]] = {}
        self.no_grad_blocks: list[int] = []  # how many derivatives were being taken around each

    @property
    def is_frozen(self) -> bool:
        if self.no_grad_blocks and current().derivative_depth > self.no_grad_blocks[-1]:
            refuse("taking a derivative under `torch.no_grad()`", "take it before the block")
        return bool(self.no_grad_blocks)

    def adopt(self, obj: Any, path: Path) -> Any:
        outside = stager().outside
        if isinstance(obj, torch.dtype | torch.device | torch.Size):
            outside.guard(path, "equals", obj)
            return Size(obj) if isinstance(obj, torch.Size) else obj
        if not isinstance(obj, torch.Tensor):
            return NotImplemented
        if type(obj) not in (torch.Tensor, torch.nn.Parameter):
            refuse(f"a {type(obj).__name__}", "pass a plain tensor")
        to_numpy(obj.dtype)
        adopted = self.pass_in(obj, path, to_array)
        self.layouts[adopted.array.value] = tuple(obj.shape), obj.stride()
        if self.is_recording and outside.attribute(obj, path, "requires_grad"):
            self.watched.append(adopted.array.value)
        return adopted

    def call(self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if function in modules.METHODS:
            return modules.METHODS[function](*args, **keywords)
        if function is torch.no_grad and not args:
            return _NoGrad(self)
        if getattr(function, "__code__", None) is _DECORATED:
            return self._call_decorated(function, args, keywords)
        if function in (torch.detach, torch.Tensor.detach):
            return _detached(*args)
        if function is torch.is_tensor:
            return isinstance(args[0], TorchTensor)
        if isinstance(function, type) and issubclass(function, torch.nn.Module):
            refuse("making a module", "make it beforehand, or use `torch.nn.functional`")
        if modules.is_layers_own(function):
            return NotImplemented
        args, keywords = _without_defaults(function, args, keywords)
        if function in table and keywords.get("inplace") is True:
            result = self.call(function, args, {**keywords, "inplace": False})
            return self.call(torch.Tensor.copy_, (args[0], result), {})
        return super().call(function, args, keywords)

    def _call_decorated(self, function: Any, args: Any, keywords: Any) -> Any:
        captured = inspect.getclosurevars(function).nonlocals
        if type(getattr(captured["ctx_factory"], "__self__", None)) is not torch.no_grad:
            refuse("this decorator", "use `torch.no_grad()`")
        with _NoGrad(self):
            return stager().call(stager().outside.constant(captured["func"]), args, keywords)

    def example(self, x: Tensor, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        shape, strides = self.layouts.get(x.array.value, (None, ()))
        if shape != array.shape or not array.size:
            return tensor
        return torch.empty_strided(array.shape, strides, dtype=tensor.dtype).fill_(array.item(0))

    def note_trial(self, function: Any, operands: Sequence[Any], ours: Any, real: Any) -> None:
        """NumPy's `reshape` copies where `view` fails, so the trials keep track of strides."""
        if isinstance(real, tuple | list):
            for pair in zip(ours, real):
                self.note_trial(function, operands, *pair)
        layouts = [self.layouts.get(x.array.value) for x in operands if isinstance(x, Tensor)]
        if not isinstance(ours, Tensor) or None in layouts:
            return
        shape: Any = tuple(map(current().facts.in_example, ours.array.sizes))
        if function in (torch.Tensor.view, torch.Tensor.view_as) and None not in shape:
            _require_view(self.layouts[operands[0].array.value], shape)
        if shape == tuple(real.shape):
            self.layouts[ours.array.value] = shape, real.stride()

    def trying(self) -> AbstractContextManager[Any]:
        return torch.no_grad()

    def dtype_of(self, result: Any) -> DType | None:
        if not isinstance(result, torch.Tensor):
            return None
        if result.device != _CPU or result.requires_grad:
            refuse("making a tensor that is on another device or requires gradients")
        return to_numpy(result.dtype)

    def options(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        # The trial has shown what these do.
        needless = ("device", "requires_grad", "_stacklevel")
        return {_SYNONYMS.get(k, k): x for k, x in keywords.items() if k not in needless}

    def sequence(self, real: Any, items: list[Any]) -> Any:
        is_named = type(real) not in (tuple, list)
        return _stand_in_for(real.__class__)(*items) if is_named else super().sequence(real, items)

    def note_write(self, target: Tensor, nodes: Sequence[Node]) -> None:
        if self.is_frozen or target.is_detached is not False:
            if current().derivative_depth:
                refuse("a write that the derivative is not to see", "make a new tensor instead")
            read = free_in([node for node in nodes if not isinstance(node, ops.Stop)])
            self.unrecorded |= dict.fromkeys(walk(nodes), {*read} - {target.array.value})

    def finish(self, result: Recipe, packing: Packing) -> Recipe:
        if stager().outside.source:  # The target of an export may differentiate by any array.
            arrays = [x for x in current().region.params if isinstance(x, Argument)]
            Call({}, arrays, self.unrecorded, packing).refuse_hidden_writes()
            return result
        paths = {value: path for value, (_, path) in self.originals.items()}
        return Call(paths, self.watched, self.unrecorded, packing).recorded(result)


def _without_defaults(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """Layers spell out every option, but the table need not know those that are left alone."""
    is_python = isinstance(function, types.FunctionType) and function in table
    if not (is_python and takes(function, args, keywords)):
        return args, keywords
    signature = inspect.signature(function)
    if any(p.kind is not p.POSITIONAL_OR_KEYWORD for p in signature.parameters.values()):
        return args, keywords
    given = signature.bind(*args, **keywords).arguments
    defaults = {name: signature.parameters[name].default for name in given}
    required = [x for name, x in given.items() if defaults[name] is inspect.Parameter.empty]
    optional = list(given.items())[len(required) :]
    return required, {name: x for name, x in optional if not _is_same(x, defaults[name])}


def _require_view(layout: tuple[tuple[int, ...], tuple[int, ...]], shape: tuple[int, ...]) -> None:
    tensor = torch.empty_strided(*layout, dtype=torch.bool)
    if (
        tensor.numel() == math.prod(shape) > 0
        and tensor.reshape(shape).data_ptr() != tensor.data_ptr()
    ):
        refuse("a `view` that this tensor's strides do not allow", "use `reshape`")


def _is_same(x: Any, default: Any) -> bool:
    return type(x) is type(default) and x == default


def _detached(x: Tensor) -> Tensor:
    return TorchTensor(x.array, is_detached=True)


def _of_original(name: str) -> Any:
    def read(x: Tensor) -> Any:
        if not x.original:
            refuse(
                f"`.{name}` of a tensor that is made here", "read it outside the compiled function"
            )
        return stager().outside.attribute(*x.original, name)

    return read


@table("size", Effect.DESCRIBES)
def _size(x: Traced, dim: Any = None) -> Any:
    return Size(x.shape) if dim is None else x.shape[dim]


table.attributes.update(
    shape=lambda x: Size(x.array.shape),
    ndim=lambda x: x.array.ndim,
    dtype=lambda x: FROM_NUMPY[x.array.dtype],
    device=lambda x: _CPU,
    is_cuda=lambda x: False,
    data=_detached,
    T=lambda x: x.dialect.call(torch.permute, (x, tuple(range(x.array.ndim))[::-1]), {}),
    mT=lambda x: x.dialect.call(torch.transpose, (x, -2, -1), {}),
    grad=_of_original("grad"),
    requires_grad=_of_original("requires_grad"),
)
