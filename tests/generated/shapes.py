"""Symbolic axes, so that one program is well-shaped at every size."""

from typing import NamedTuple

import numpy as np

# The length of a part of an axis, and the slices that all have that length. `p` is an argument
# that is at least 0, `q` one that is at least 1, and `{i}` is the index of a loop over the axis.
CUTS = {
    "{n}": [":", ":", ":", "::-1", "-{n} - 1:", ":{n} + p"],
    "max({n} - 1, 0)": ["1:", ":-1", ":0:-1", "-2::-1"],
    "max({n} - 2, 0)": ["1:-1", "2:", ":-2", "-2:0:-1"],
    "{n} // 2": [":{n} // 2", "{n} - {n} // 2:", "1::2", "-2::-2"],
    "max({n} - p, 0)": ["p:", ":max({n} - p, 0)", "-1 - p::-1"],
    "min({n}, p)": [":p", ":-1 - p:-1"],
    "({n} + q - 1) // q": ["::q", "::-q"],
}
LOOP_CUTS = {
    "{i}": [":{i}", "{n} - {i}:", "1:{i} + 1"],
    "{n} - {i}": ["{i}:", ":{n} - {i}", "{n} - 1 - {i}::-1"],
}
WHOLE = "{n}"


class Axis(NamedTuple):
    base: str  # a variable that holds a length, or a number
    cut: str = WHOLE
    index: str = ""

    def spell(self, template):
        return template.format(n=self.base, i=self.index)

    def __str__(self):
        return self.base if self.cut == WHOLE else f"({self.spell(self.cut)})"

    def slices_from(self, source):
        if source == self:
            return [text.format(n=self) for text in CUTS[WHOLE]]
        if source == Axis(self.base):
            return list(map(self.spell, (CUTS | LOOP_CUTS)[self.cut]))
        return []


ONE = Axis("1")


class Variable(NamedTuple):
    name: str
    shape: tuple[Axis, ...]  # none for a NumPy scalar
    dtype: np.dtype


def spell(shape):
    return f"({', '.join(map(str, shape))},)"
