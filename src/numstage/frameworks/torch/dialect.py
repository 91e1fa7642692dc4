"""PyTorch's tensors and modes, as staging meets them."""

from __future__ import annotations

import inspect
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
from ...graph import Argument, DType, Node, Value, current, emit, free_in, sizes, walk
from ...graph.interface import Path, Recipe
from ...library import Traced, number, size
from ...library.operands import known_items
from ...rewrite.layout_checks import LayoutCheck
from ...staging.callbacks import Packing
from ...staging.markers import Block
from ...staging.state import refuse, stager, takes
from ...staging.tensors import Lengths, Tensor
from ..formulas import holds
from ..table import Effect, Entry, TabledDialect
from ..trials import Trial
from . import layouts, modules, neural, views  # noqa: F401
from .addresses import measure_distances
from .autograd import Call
from .dtypes import FROM_NUMPY, to_numpy
from .functions import in_place, table
from .histories import Siblings
from .layouts import TorchTensor, description, is_like_example, laid_out, with_ranks
from .memory import to_array
from .notes import Recorded
from .strides import is_contiguous, require_view

_CPU = torch.device("cpu")
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
_RESHAPES: dict[Any, Any] = {
    torch.Tensor.view: torch.Tensor.reshape,
    torch.Tensor.view_as: torch.Tensor.reshape_as,
}
_DECORATED = torch.no_grad()(lambda: None).__code__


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
        self.siblings: Siblings = {}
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
        if not obj.is_contiguous():
            ranks, is_distinct = described = description(obj)
            outside.guard(path.apply(description), "equals", described)
            assert isinstance(adopted.array.value, Argument)
            adopted.array.value.is_distinct = is_distinct
            adopted = with_ranks(adopted, ranks)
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
        if function is torch.einsum and len(args) == 2:
            operands = known_items(args[1]) or args[1:]
            if len(operands) == 1:
                return super().call(views.einsum_of_one, (*operands, args[0]), keywords)
            args = (args[0], *operands)
        if function in _RESHAPES:
            view = super().call(_RESHAPES[function], args, keywords)
            require_view(args[0].array, view.array.sizes)
            return view
        return super().call(function, args, keywords)

    def _call_decorated(self, function: Any, args: Any, keywords: Any) -> Any:
        captured = inspect.getclosurevars(function).nonlocals
        if type(getattr(captured["ctx_factory"], "__self__", None)) is not torch.no_grad:
            refuse("this decorator", "use `torch.no_grad()`")
        with _NoGrad(self):
            return stager().call(stager().outside.constant(captured["func"]), args, keywords)

    def entry(self, function: Any, keywords: Mapping[str, Any]) -> Entry:
        entry = table[function]
        if entry.effect is Effect.COMPUTES and holds(keywords.get("inplace", False)):
            return Entry(in_place(entry.function), Effect.WRITES)
        return entry

    def example(self, x: Tensor, array: np.ndarray) -> torch.Tensor:
        return layouts.example(x, array)

    def after_call(self, trial: Trial, results: list[Any]) -> list[Any]:
        if not trial.call.tensors and trial.call.function in (torch.from_numpy, torch.as_tensor):
            return results  # They lie as NumPy has them.
        results = laid_out(trial, results)
        if trial.gives_operand:  # as `x.float()` may, which then keeps its identity and history
            operand = trial.call.tensors[0]
            if is_like_example(operand) or not _may_copy(results[0].array.value, operand):
                return [operand]
            if self.is_frozen and self.is_recording and operand.is_detached is not True:
                is_detached = operand.is_detached | _is_false(is_contiguous(operand.array))
                return [TorchTensor(results[0].array, is_detached)]
        effect = table[trial.call.function].effect
        if effect is Effect.VIEWS and isinstance(trial.result, tuple):
            self.siblings |= {x.array.value: 0 for x in results}
        if effect is not Effect.CREATES and self._is_recorded:
            emit(Recorded(trial.call, _attached(results), []))
        return results

    @property
    def _is_recorded(self) -> bool:
        """Whether autograd is to differentiate this call, and not we or an export's target."""
        is_ours = current().derivative_depth or stager().outside.source
        return self.is_recording and not (is_ours or self.is_frozen)

    def row(self, x: Tensor, position: Any) -> Any:
        row = super().row(x, position)
        self.siblings[row.array.value] = size(position)  # A loop uses `unbind`.
        return row

    def trying(self) -> AbstractContextManager[Any]:
        return torch.no_grad()

    def dtype_of(self, result: Any) -> DType | None:
        if not isinstance(result, torch.Tensor):
            return None
        if result.device != _CPU or result.requires_grad:
            refuse("making a tensor that is on another device or requires gradients")
        return to_numpy(result.dtype)

    def options(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        # The trial has shown what these do, or they have chosen the entry.
        needless = ("device", "requires_grad", "_stacklevel", "inplace")
        return {_SYNONYMS.get(k, k): x for k, x in keywords.items() if k not in needless}

    def sequence(self, real: Any, items: list[Any]) -> Any:
        is_named = type(real) not in (tuple, list)
        return _stand_in_for(real.__class__)(*items) if is_named else super().sequence(real, items)

    def after_write(self, trial: Trial, nodes: Sequence[Node]) -> None:
        target = trial.call.tensors[0]
        if self.is_frozen or target.is_detached is not False:
            if current().derivative_depth:
                refuse("a write that the derivative is not to see", "make a new tensor instead")
            read = free_in([x for x in nodes if not isinstance(x, ops.Stop | LayoutCheck)])
            self.unrecorded |= dict.fromkeys(walk(nodes), {*read} - {target.array.value})
        if nodes and self._is_recorded:
            emit(Recorded(trial.call, _attached([target]), list(nodes)))

    def finish(self, result: Recipe, packing: Packing) -> Recipe:
        if stager().outside.source:  # The target of an export may differentiate by any array.
            arrays = [x for x in current().region.params if isinstance(x, Argument)]
            (call := Call({}, arrays, self.unrecorded, packing)).refuse_hidden_writes()
        else:
            paths = {value: path for value, (_, path) in self.originals.items()}
            (call := Call(paths, self.watched, self.unrecorded, packing)).record(
                result, self.siblings
            )
        measure_distances(call.graph)
        call.graph.body.results = packing.values
        return result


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


def _may_copy(result: Value, operand: Tensor) -> bool:
    """`contiguous` gives an example itself, but not a tensor with gaps."""
    is_new = result is not operand.array.value
    return is_new and isinstance(result, ops.Reshape) and result.always_copies_gaps


def _is_false(condition: sizes.Size) -> Any:
    return not condition if isinstance(condition, int) else number(condition) == 0


def _attached(tensors: Sequence[Tensor]) -> tuple[Value, ...]:
    return tuple(x.array.value for x in tensors if x.is_detached is not True)


def _is_same(x: Any, default: Any) -> bool:
    return type(x) is type(default) and x == default


def _detached(x: TorchTensor) -> Tensor:
    return TorchTensor(x.array, True, x.ranks)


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
