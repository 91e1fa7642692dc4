"""Python's control flow as torch's `cond` and `while_loop`, when torch is capturing a graph."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch._C import DisableTorchFunction
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode, is_fake
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, get_proxy_mode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from ..errors import StagingError
from .framework import Flat, Framework, Type
from .hooks import Overloads
from .objects import is_instance
from .run import is_isolated, run

_NUMBERS = (bool, int, float, complex)
_MASKS = (torch.bool, torch.uint8)
_innermost: ContextVar[Tape] = ContextVar("tape")


@contextmanager
def _off_the_graph() -> Iterator[None]:
    fake = detect_fake_mode() or FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())
    with disable_proxy_modes_tracing(), fake:
        yield


class Tape(TorchFunctionMode):
    """The torch calls of a block. Torch's operators take no closures, so it notes what it uses."""

    def __init__(self, block: Flat, args: Sequence[Any]) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any]] = []
        self.args, self.captured = args, dict[int, Any]()
        self.known = set(map(id, args))
        token = _innermost.set(self)
        try:
            with _off_the_graph(), self:
                self.results = block(*args)
        finally:
            _innermost.reset(token)
        self._use(self.results)

    def _use(self, operands: Any) -> list[Any]:
        tensors = [x for x in tree_leaves(operands) if isinstance(x, torch.Tensor)]
        self.captured |= {id(x): x for x in tensors if id(x) not in self.known}
        return tensors

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self is not _innermost.get():  # The call belongs to a block within this one.
            return func(*args, **(kwargs or {}))
        operands = tree_map(lambda x: x, (args, kwargs or {}))  # as they are now
        versions = [(x, x._version) for x in self._use(operands)]
        result = func(*args, **(kwargs or {}))
        changed = {id(_memory(x)) for x, version in versions if x._version != version}
        if changed & {id(_memory(x)) for x in (*self.args, *self.captured.values())}:
            run().refuse(
                "a tensor made outside a traced branch or loop cannot change in place inside it",
                "change a `clone()`, or use `torch.where`",
            )
        made = [x for x in tree_leaves(result) if isinstance(x, torch.Tensor)]
        if made or changed or func is torch._assert_async:
            self.known |= set(map(id, made)) - self.captured.keys()
            self.calls.append((func, operands, result))
        return result

    def repeat(self, args: Sequence[Any], captured: Sequence[Any] = ()) -> list[Any]:
        new = dict(zip([*map(id, self.args), *self.captured], [*args, *captured]))

        def renewed(x: Any) -> Any:
            return new.get(id(x), x)

        for func, operands, result in self.calls:
            args, kwargs = tree_map(renewed, operands)
            pairs = zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)))
            new.update((id(old), x) for old, x in pairs if isinstance(old, torch.Tensor))
        return list(map(renewed, self.results))


def _memory(x: Any) -> Any:
    with DisableTorchFunction():  # or a tape would take the base for a result
        return x if x._base is None else x._base


def _closed(blocks: Sequence[Flat], args: Sequence[Any]) -> tuple[list[Flat], tuple[Any, ...]]:
    """Functions of `args` and of all that the blocks capture, whose results alias nothing."""
    tapes = [Tape(block, args) for block in blocks]
    captured = {key: x for tape in tapes for key, x in tape.captured.items()}

    def closed(tape: Tape) -> Any:
        def function(*operands: Any) -> Any:
            given = dict(zip(captured, operands[len(args) :]))
            results = tape.repeat(operands[: len(args)], [given[key] for key in tape.captured])
            return tuple(x.clone(memory_format=torch.contiguous_format) for x in results)

        return function

    return list(map(closed, tapes)), tuple(captured.values())


class Torch(Framework):
    wants_value = re.compile(
        r"DataDependent|value out of a tracing tensor|non-int \(type SymInt"
        r"|TypeError.*FakeTensor|numpy\(\) is not supported"
    )

    def is_tensor(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor)

    def is_traced(self, x: Any) -> bool:
        if not self.is_tensor(x):
            return False
        return is_isolated() or get_proxy_mode() is not None or is_fake(x)

    def truth(self, x: Any) -> Any:
        return x if (x.dtype, x.ndim) == (torch.bool, 0) else x.reshape(()) != 0

    def type_of(self, x: Any) -> Type:
        if self.is_tensor(x):
            return Type(x.dtype, tuple(x.shape))
        if isinstance(x, np.generic | np.ndarray):
            return Type(getattr(torch, x.dtype.name), x.shape)
        zero = next(kind() for kind in _NUMBERS if isinstance(x, kind))
        return Type(torch.result_type(zero, zero), is_weak=zero is not False)

    def promote(self, a: Type, b: Type) -> Type:
        strong, weak = sorted((a, b), key=lambda x: x.is_weak)
        if weak.is_weak and not strong.is_weak and torch.can_cast(weak.dtype, strong.dtype):
            return strong
        return strong._replace(dtype=torch.promote_types(a.dtype, b.dtype))

    def cast(self, x: Any, type: Type) -> Any:
        if isinstance(x, _NUMBERS):
            return torch.full((), x, dtype=type.dtype)
        return (
            x if self.is_tensor(x) and x.dtype == type.dtype else torch.as_tensor(x).to(type.dtype)
        )

    def zeros(self, type: Type) -> Any:
        return torch.zeros(type.shape, dtype=type.dtype)

    def copy(self, x: Any) -> Any:
        return x.clone()

    def check(self, x: Any, holds: Any, error: StagingError) -> Any:
        torch._assert_async(holds, str(error))
        return x.clone()

    def record(self, block: Flat, types: Sequence[Type]) -> Flat:
        with _off_the_graph(), DisableTorchFunction():
            examples = list(map(self.zeros, types))
        tape = Tape(block, examples)
        return lambda *args: tape.repeat(args)

    def cond(self, test: Any, then: Flat, otherwise: Flat) -> list[Any]:
        sides, captured = _closed([then, otherwise], ())
        return list(torch.ops.higher_order.cond(test, *sides, captured))

    def while_loop(self, step: Flat, state: list[Any], most_trips: int | None) -> list[Any]:
        carried = tuple(x.clone(memory_format=torch.contiguous_format) for x in state)
        (body,), captured = _closed([step], carried)
        loop = torch.ops.higher_order.while_loop
        return list(loop(lambda going, *_: going.clone(), body, carried, captured))

    def length(self, x: Any) -> Any:
        n = x.shape[0]
        return torch.full((), n, dtype=torch.int64) if isinstance(n, torch.SymInt) else n

    def item(self, x: Any, index: Any) -> Any:
        return x.index_select(0, index.reshape(1))[0] if self.is_tensor(index) else x[index]

    def settings(self) -> dict[str, Any]:
        return {
            "torch.is_grad_enabled()": torch.is_grad_enabled(),
            "torch.get_default_dtype()": torch.get_default_dtype(),
        }

    def memory_of(self, x: Any) -> Any:
        return _memory(x) if self.is_tensor(x) else None

    def version_of(self, x: Any) -> int:
        return x._version


class _Rows:
    """A tensor in a traced block, where torch cannot make a view at a traced position."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, torch.Tensor) or index.ndim or index.dtype in _MASKS:
            return self.tensor[index]
        row = self.tensor[index.reshape(1)][0]
        run().freeze([self.tensor, row], "this row")  # It is a copy, which a write would show.
        return row

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor[index] = value


class _Overloads(Overloads):
    def items(self, obj: Any) -> Any:
        return _Rows(obj) if is_isolated() and isinstance(obj, torch.Tensor) else super().items(obj)

    def entry(self, converted: Callable[..., Any]) -> Callable[..., Any]:
        """Dynamo would trace the hooks themselves, and break its graph at each of them."""
        hidden = torch.compiler.disable(super().entry(converted))

        @functools.wraps(converted)  # `torch.compile` strips `disable` from what it is given.
        def calling(*args: Any, **keywords: Any) -> Any:
            return hidden(*args, **keywords)

        return calling

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return super().call(
            function.forward if _only_forwards(function) else function, args, keywords
        )


def _only_forwards(x: Any) -> bool:
    """Whether calling `x` just calls the user's `forward`, which we can then convert."""
    if not (isinstance(x, torch.nn.Module) and is_instance(x)):
        return False
    if any("__call__" in vars(cls) for cls in type(x).__mro__ if cls is not torch.nn.Module):
        return False
    hooks = (x._forward_hooks, x._forward_pre_hooks, x._backward_hooks, x._backward_pre_hooks)
    return not (any(hooks) or torch.nn.modules.module._has_any_global_hook())


__getattr__ = functools.partial(getattr, _Overloads(Torch()))
