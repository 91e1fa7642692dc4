"""The node of autograd's graph that stands for a compiled call, and its backward pass."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ...compiled import Compiled
from ...errors import StagingError
from ...graph import Value
from ...staging.state import stager
from ..certainty import certain_sources
from ..flow import Flow
from ..marks import Sources, in_words
from .audit import Audit
from .errors import Rejected
from .memory import contents_of, to_array, to_tensor


class Needs:
    """For each output, the watched tensors that it depends on. Some only the run can tell."""

    def __init__(
        self,
        flow: Flow,
        watched: Sequence[Value],
        outputs: Sequence[Value],
        are_hollow: Sequence[bool],
    ) -> None:
        self.are_hollow = are_hollow  # whether each requires gradients even if it needs nothing
        self.certain = certain_sources(flow.graph, watched, outputs)
        doubtful = [flow.sources([x]) - certain for x, certain in zip(outputs, self.certain)]
        self.words = in_words([x for x in watched if any(x in each for each in doubtful)])
        self.marks: list[Value] = []  # of each output, for each word
        for bits in self.words:
            (sources := Sources(flow.graph, bits)).add_to_graph()
            self.marks += map(sources.now, outputs)
        self.given = functools.lru_cache(maxsize=256)(self._given)

    def _given(self, *marks: int) -> list[frozenset[Value]]:
        def needs(position: int) -> frozenset[Value]:
            words = zip(self.words, marks[position :: len(self.certain)])
            found = (x for bits, word in words for x, bit in bits.items() if word & bit)
            return self.certain[position].union(found)

        return list(map(needs, range(len(self.certain))))


class Backward:
    def __init__(
        self,
        pullback: Compiled,
        audit: Audit,
        needs: Needs,
        tensors: Sequence[Value],
        watched: Sequence[Value],
    ) -> None:
        self.pullback, self.audit, self.needs = pullback, audit, needs
        self.tensors, self.watched, self.at = tensors, frozenset(watched), stager().definition

    def _inputs(self, call: Any) -> Sequence[torch.Tensor]:
        """PyTorch might not have needed the one that has changed."""
        reason = "an input of this function has been modified by an inplace operation"
        changed = Rejected(reason, "pass a clone, or call backward() first", self.at)
        try:
            inputs = call.saved_tensors
        except RuntimeError as error:
            if "inplace" not in str(error):
                raise
            raise changed from error
        if list(map(contents_of, inputs)) != call.contents:
            raise changed
        return inputs

    def gradients(self, call: Any, cotangents: Sequence[Any]) -> Iterator[torch.Tensor | None]:
        """A tensor that none of the used outputs depends on gets None, which is not zero."""
        if torch.is_grad_enabled():
            reason = "`create_graph=True` is not supported through a compiled function"
            raise StagingError(reason, "take the inner derivative with ns.grad", self.at)
        seeds = [
            to_array(torch.zeros(shape, dtype=dtype) if x is None else x.contiguous())
            for x, (shape, dtype) in zip(cotangents, call.outputs)
        ]
        inputs = [*map(to_array, self._inputs(call)), *call.others]
        changed = [_state_of(x) != state for x, state in call.exposed]
        self.audit.check(inputs, changed, [x is not None for x in cotangents])
        found = iter(self.pullback(*inputs, *seeds))
        used = set().union(*(x for x, seed in zip(call.needs, cotangents) if seed is not None))
        for x in self.tensors:
            gradient: Any = next(found) if x in self.watched else None
            yield to_tensor(gradient) if x in used else None


def _state_of(x: torch.Tensor) -> tuple[int, bytes]:
    return x._version, contents_of(x)


class CompiledFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backward: Backward,
        marks: Any,
        outputs: Any,
        exposed: Any,
        others: Any,
        *tensors: Any,
    ) -> Any:
        # Autograd notices a later change to a tensor, but not to one of NumPy's arrays.
        ctx.others = [x.copy() if isinstance(x, np.ndarray) else x for x in others]
        ctx.gradients, ctx.outputs = backward.gradients, [(x.shape, x.dtype) for x in outputs]
        ctx.contents = list(map(contents_of, tensors))
        ctx.exposed = [(x.detach(), _state_of(x)) for x in exposed]
        ctx.needs = backward.needs.given(*marks)
        kinds = zip(outputs, ctx.needs, backward.needs.are_hollow)
        ctx.mark_non_differentiable(
            *(x for x, needs, is_hollow in kinds if not (needs or is_hollow))
        )
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> Any:
        return None, None, None, None, None, *ctx.gradients(ctx, cotangents)
