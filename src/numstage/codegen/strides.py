"""Every second, third or fourth element, such as one colour of each pixel, by whole vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..graph import DType
from . import access
from .llvm import BOOL, U8, Reg


class Strided(NamedTuple):
    first: Reg
    lanes: int
    step: int

    def load(self, dtype: DType, mask: Reg | None) -> Reg:
        code = self.first.code
        found = code.variable(code.constant(0, dtype, self.lanes))
        for is_whole in access.whole_or_masked(code, mask):
            if is_whole:
                found.set(self._load_whole(dtype))
            else:
                found.set(access.load(self._places(dtype, mask), dtype, None))
        return found.get()

    def _load_whole(self, dtype: DType) -> Reg:
        first, lanes, step = self
        picks = [k * step for k in range(lanes)]
        # The last vectors step back, so as to end on the last lane's element.
        starts = [min(k * lanes, picks[-1] + 1 - lanes) for k in range(step)]
        stored = U8 if dtype == BOOL else dtype
        vectors = [first.offset(start, dtype).load(stored, lanes=lanes) for start in starts]
        backs = [k * lanes - start for k, start in enumerate(starts)]
        return _picked(vectors, [k + backs[k // lanes] for k in picks]).to(dtype)

    def store_all(self, fields: Sequence[Reg], mask: Reg | None) -> None:
        """Store to these places and to all those between them."""
        first, lanes, step = self
        dtype, order = fields[0].dtype, range(lanes * step)
        for is_whole in access.whole_or_masked(first.code, mask):
            if is_whole:
                first.store(_picked(fields, [k % step * lanes + k // step for k in order]))
            else:
                for lane, place in enumerate(self._places(dtype, mask)):
                    for k, field in enumerate(fields):
                        place.offset(k, dtype).store(field.lane(lane))

    def _places(self, dtype: DType, mask: Reg | None) -> list[Reg]:
        offsets = self.first.code.lane_numbers(self.lanes) * self.step
        return access.guarded(self.first.offset(offsets, dtype), mask)


def _picked(vectors: Sequence[Reg], picks: list[int]) -> Reg:
    """Lanes by their position in up to four vectors, laid end to end."""
    if len(vectors) > 2:
        both = list(range(2 * vectors[0].lanes))
        vectors = [vectors[0].shuffle(both, vectors[1]), vectors[2].shuffle(both, vectors[-1])]
    return vectors[0].shuffle(picks, vectors[1])
