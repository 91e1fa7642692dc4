"""The sizes and memory layouts that a program is called with."""

import random
from dataclasses import dataclass

import numpy as np

_TINY, _SHORT, _MEDIUM = (
    [0, 1, 1, 2, 3],
    [2, 3, 3, 4, 4, 5, 6, 7],
    [3, 7, 8, 9, 15, 16, 17, 21, 33, 40],
)
_LONG = [2, 5, 19, 70, 130, 260, 300, 700, 2100, 30_001]
_MOST_OPERATIONS, _MOST_ELEMENTS = 12_000, 2_000_000
_LAYOUTS = ["C"] * 6 + ["Fortran", "strided", "reversed", "inset"]


@dataclass
class Call:
    lengths: dict[str, int]
    layouts: list[str]
    p: int
    q: int
    overlaps: bool = False  # whether arrays of one dtype lie in one buffer
    is_rough: bool = False  # whether floats have fractions, so that the order of a sum shows

    def build(self, program):
        """Fresh arguments, and the buffers that they lie in."""
        generator = np.random.default_rng(program.seed)
        shapes = [[int(self.lengths.get(n.base, n.base)) for n in x.shape] for x in program.arrays]
        placed = list(map(_placement, shapes, self.layouts))
        room = max(int(np.prod(outer)) for outer, _ in placed) + 16
        buffers, arrays = {}, []
        for position, (x, (outer, carve)) in enumerate(zip(program.arrays, placed)):
            key = x.dtype if self.overlaps else position
            if key not in buffers:
                buffers[key] = self._numbers(generator, room, x.dtype)
            start = 8 + position // 2
            arrays.append(carve(buffers[key][start : start + int(np.prod(outer))].reshape(outer)))
        return [*arrays, self.p, self.q], list(buffers.values())

    def _numbers(self, generator, count, dtype):
        parts = generator.integers(0 if dtype.kind in "ub" else -3, 4, (2, count))
        if self.is_rough and dtype.kind in "fc":
            parts = parts + generator.random((2, count))
        return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def _placement(shape, layout):
    """The shape of a contiguous block, and the way from it to an array of the wanted shape."""
    match layout:
        case "Fortran":
            return shape[::-1], np.transpose
        case "strided":
            return [*shape[:-1], 2 * shape[-1]], lambda x: x[..., ::2]
        case "reversed":
            return shape, np.flip
        case "inset":
            return [n + 2 for n in shape], lambda x: x[(slice(1, -1),) * x.ndim]
    return shape, lambda x: x


def calls(program):
    """A short call, which is specialised, and then longer and degenerate ones."""
    draw = random.Random(program.seed)
    layouts = [draw.choice(_LAYOUTS) for _ in program.arrays]
    if draw.random() < 0.5:
        layouts = ["C"] * len(layouts)
    overlaps = draw.random() < 0.15

    def call(choices):
        for _ in range(20):
            lengths = {base: draw.choice(choices) for base in "nmk"}
            operations, elements = program.cost(lengths)
            largest = max(
                np.prod([lengths.get(n.base, 5) for n in x.shape]) for x in program.arrays
            )
            if operations <= _MOST_OPERATIONS and max(elements, 8 * largest) <= _MOST_ELEMENTS:
                break
        else:
            lengths = dict.fromkeys("nmk", 2)
        return Call(lengths, layouts, draw.choice([0, 1, 1, 2, 2, 5]), draw.randint(1, 3), overlaps)

    return [call(_SHORT), call(_LONG), call(_MEDIUM), call(draw.choice([_TINY, _MEDIUM]))]
