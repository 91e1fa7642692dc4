"""Expressions as text, built from the top down to have a wanted shape and dtype.

A variable never changes its dtype, since one that depends on the path may be promoted. Nothing
here can show the sign of a zero or cast a float out of range, where NumPy itself varies.
"""

from dataclasses import dataclass, field

import numpy as np

from .shapes import CUTS, LOOP_CUTS, ONE, WHOLE, Axis, Variable, spell

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
DTYPES = list(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16".split()))  # noqa: SIM905

_UNARY = {
    "b": ["(~{})"],
    "i": ["(-{})", "abs({})", "(~{})", "({} // 2)", "({} % 5)", "({} >> 1)", "({} * 3)"],
    "u": ["({} // 3)", "({} % 4)", "({} << 1)", "({} + 1)"],
    "f": ["(-{})", "abs({})", "({} / 2)", "np.floor({})", "({} + 1)", "({} * 2.0)", "({} % 3)"],
    "c": ["(-{})", "np.conj({})", "({} + 1j)"],
    "smooth": ["(-{})", "np.tanh({})", "np.sin({})", "({} * 0.5)", "np.exp(-np.tanh({}) ** 2)"],
}
_SUMS = ["({} + {})", "({} - {})"]
_REAL = [*_SUMS, *_SUMS, "({} * {})", "np.maximum({}, {})", "np.minimum({}, {})"]
_BITS = ["({} & {})", "({} | {})", "({} ^ {})"]
_BINARY = {
    "b": _BITS,
    "i": [*_REAL, *_BITS, "({} // {})"],
    "u": [*_REAL, *_BITS],
    "f": _REAL,
    "c": [*_SUMS, "np.multiply({}, {})"],
    "smooth": [*_SUMS, "({} * np.tanh({}))", "({} / (2 + np.cos({})))"],
}
_COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


def name_of(dtype):
    return f"np.{dtype.name}"


@dataclass
class Scope:
    variables: list[Variable] = field(default_factory=list)
    integers: list[str] = field(default_factory=list)  # Python's
    indices: dict[str, Axis] = field(default_factory=dict)  # in range of that axis
    axes: list[Axis] = field(default_factory=list)
    lists: list[Variable] = field(default_factory=list)  # with the type of their items
    loops: list[Axis] = field(default_factory=list)

    def copy(self):
        return Scope(**{name: x.copy() for name, x in vars(self).items()})


class Expressions:
    def __init__(self, random, smooth):
        self.random, self.smooth = random, smooth
        self.pick = random.choice
        self.scope = Scope()
        self.work = []  # for each operation, the axes of the loops around it and its own
        # Plain expressions compile quickly, and leave the statements to make the trouble.
        self.deepest = self.pick([1, 1, 1, 2, 3])
        self.cutting = self.pick([0, 0.1, 0.3, 0.5])
        usual = [FLOAT, FLOAT, np.dtype(np.float32), INT]
        self.dtypes = [self.pick(usual), self.pick(usual), self.pick(DTYPES)]
        self.dtypes = [FLOAT] if smooth else self.dtypes[random.randrange(3) :]

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, weights, *args):
        """The outcome of a maker drawn by weight. One that gives None does not apply."""
        while True:
            (maker,) = self.random.choices(list(weights), list(weights.values()))
            if (made := maker(*args)) is not None:
                return made

    def family(self, dtype):
        return "smooth" if self.smooth and dtype == FLOAT else dtype.kind

    # Types

    def dtype(self):
        return self.pick(self.dtypes)

    def real_dtype(self):
        return self.pick([x for x in self.dtypes if x.kind != "c"] or [FLOAT])

    def axis(self):
        return self.part_of(self.pick(self.scope.axes))

    def part_of(self, axis):
        if axis.cut != WHOLE or not self.chance(self.cutting):
            return axis
        loops = [i for i, over in self.scope.indices.items() if over == axis]
        if loops and self.chance(0.5):
            return Axis(axis.base, self.pick(list(LOOP_CUTS)), self.pick(loops))
        return Axis(axis.base, self.pick(list(CUTS)))

    def shape(self):
        """Most often one that some variable can be cut to."""
        shape = self.pick(self.arrays()).shape
        if self.chance(0.2):
            return tuple(self.axis() for _ in range(self.pick([1, 1, 2, 2, 3])))
        kept = [axis for axis in shape if self.chance(0.8)] or shape
        return tuple(map(self.part_of, kept))[:: self.pick([1, 1, 1, -1])]

    def arrays(self):
        return [x for x in self.scope.variables if x.shape]

    # Python's integers and conditions

    def integer(self, depth=2):
        if depth and self.chance(0.6):
            a, b = self.integer(depth - 1), self.integer(depth - 1)
            forms = ["({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})"]
            forms += ["({} // 2)", "({} % 3)", "abs({})", "(-{})", "({} // -3)", "({} & {})"]
            forms += ["({} % (abs({}) + 1))", "({} // q)", "({} % -q)", "int({} < {})"]
            return self.pick(forms).format(a, b)
        if not self.smooth and self.chance(0.1):
            return f"int({self.expression((), np.dtype(np.int8), 0)})"
        indices = list(self.scope.indices)
        number = str(self.random.randint(-2, 4))
        return self.pick([*self.scope.integers, *indices, *indices, str(self.axis()), number])

    def index(self, axis):
        """Usually in range, unless the axis is empty."""
        loops = [i for i, over in self.scope.indices.items() if axis in (over, Axis(over.base))]
        if loops and self.chance(0.85):
            forms = ["{i}"] * 8 + ["{i} - 1", "-1 - {i}", "{n} - 1 - {i}", "{i} // 2", "-{i}"]
            forms += ["({i} + 1) % {n}", "min({i} + 1, {n} - 1)", "max({i} - 1, 0)"]
            risky = ["{i} + 1", "{i} - 2", "{i} + p", "2 * {i}"]
            form = self.pick(risky if self.chance(0.02) else forms)
            return form.format(i=self.pick(loops), n=axis)
        if self.chance(0.01):
            return self.integer(1)
        if self.chance(0.8):
            return self.pick(["0", "-1", f"{axis} // 2"])
        is_indirect = not self.smooth and self.chance(0.4)
        anywhere = self.expression((), INT, 0) if is_indirect else self.integer(1)
        return f"{anywhere} % {axis}" + self.pick(["", "", f" - {axis}"])

    def indices(self, shape, axis):
        """An array of positions along an axis."""
        if self.smooth:
            return f"({self.ramp(shape, INT)} * 3 % {axis})"
        wrapped = f"({self.expression(shape, INT, 1)} % {axis})"
        return self.pick([wrapped, wrapped, f"({wrapped} - {self.pick([1, axis])})"])

    def condition(self, depth=1):
        if depth and self.chance(0.2):
            form = self.pick(["({} and {})", "({} or {})", "(not {})"])
            return form.format(self.condition(depth - 1), self.condition(depth - 1))
        if self.smooth or self.chance(0.5):
            return f"{self.integer(1)} {self.pick(_COMPARISONS)} {self.integer(1)}"
        return self.comparison((), BOOL, 1)

    # Views

    def view(self, x, shape):
        """A view of `x` with this shape, or one of its elements, or None."""
        if not x.shape:
            return None if shape else x.name
        parts, places = {}, []
        for axis in shape:
            fits = [k for k, y in enumerate(x.shape) if k not in parts and axis.slices_from(y)]
            if fits:
                k = self.pick(fits[:1] if self.chance(0.7) else fits)
                parts[k] = self.pick(axis.slices_from(x.shape[k]))
                places.append(k)
            elif axis != ONE:
                return None
        items = [parts.get(k) or self.index(axis) for k, axis in enumerate(x.shape)]
        if shape and not places:
            return None
        text = x.name if set(items) == {":"} else f"{x.name}[{', '.join(items)}]"
        order = [sorted(places).index(k) for k in places]
        if order != sorted(order):
            text += ".T" if len(order) == 2 else f".transpose{tuple(order)}"
        if len(places) < len(shape):
            if ONE in x.shape:
                return None
            text += f"[{', '.join('None' if axis == ONE else ':' for axis in shape)}]"
        return text

    def alias(self, shape, dtype):
        alike = [x for x in self.scope.variables if x.dtype == dtype]
        return self._view_of_any(alike, shape)[1]

    def _view_of_any(self, variables, shape):
        for x in self.random.sample(variables, len(variables)):
            if text := self.view(x, shape):
                return x, text
        return None, None

    # Arrays and NumPy's scalars

    def expression(self, shape, dtype, depth=2):
        self.work.append((tuple(self.scope.loops), shape))
        if not depth:
            return self.leaf(shape, dtype, 0)
        weights = {
            self.leaf: 3, self.unary: 2, self.binary: 8, self.choice: 1, self.reduction: 2,
            self.product: 1, self.gather: 0.7, self.reshaped: 0.5, self.sliced: 0.5,
            self.comparison: 12, self.position: 0.5, self.along: 0.8,
        }  # fmt: skip
        return self.one_of(weights, shape, dtype, min(depth, self.deepest) - 1)

    def leaf(self, shape, dtype, depth):
        if self.chance(0.9) and (text := self.alias(shape, dtype)):
            return text
        x, text = self._view_of_any(self.scope.variables, shape)
        if x and self.chance(0.9):
            return self.cast(text, x.dtype, dtype)
        return self.ramp(shape, dtype)

    def ramp(self, shape, dtype):
        if not shape:
            return self.cast(f"np.int64({self.integer(1)})", INT, dtype)
        if self.chance(0.3):
            return f"np.full({spell(shape)}, {self.random.randrange(4)}, {name_of(dtype)})"
        ramp = f"np.arange({' * '.join(map(str, shape))})"
        ramp += f".reshape({spell(shape)})" * (len(shape) > 1)
        return self.cast(f"({ramp} % 5)", INT, dtype)

    def cast(self, text, old, new):
        if old.kind == "c" and new.kind != "c":
            text = f"({text}.real + {text}.imag)"
        if old.kind in "fc" and new.kind in "iu":
            text = f"np.fmin(np.fmax({text}, 0), 100)"
        return text if old == new else f"{text}.astype({name_of(new)})"

    def operand(self, shape, dtype, depth):
        """Something that broadcasts to this shape, and promotes to this dtype."""
        if shape and self.chance(0.35):
            shape = shape[self.random.randint(0, len(shape)) :]
            shape = tuple(ONE if self.chance(0.3) else axis for axis in shape)
        other = self.dtype()
        is_weaker = np.result_type(other, dtype) == dtype and other != BOOL
        return self.expression(shape, other if is_weaker else dtype, depth)

    def unary(self, shape, dtype, depth):
        return self.pick(_UNARY[self.family(dtype)]).format(self.expression(shape, dtype, depth))

    def binary(self, shape, dtype, depth):
        operands = [self.expression(shape, dtype, depth), self.operand(shape, dtype, depth)]
        return self.combine(dtype, *operands[:: self.pick([1, -1])])

    def combine(self, dtype, a, b):
        return self.pick(_BINARY[self.family(dtype)]).format(a, b)

    def comparison(self, shape, dtype, depth):
        if dtype != BOOL:
            return None
        if self.smooth:
            return f"({self.ramp(shape, INT)} {self.pick(_COMPARISONS)} 2)"
        of = self.real_dtype()
        other = self.operand(shape, of, 0) if self.chance(0.5) else self.random.randrange(3)
        return f"({self.expression(shape, of, depth)} {self.pick(_COMPARISONS)} {other})"

    def mask(self, shape):
        return self.comparison(shape, BOOL, self.pick([0, 0, 1]))

    def choice(self, shape, dtype, depth):
        a = self.expression(shape, dtype, depth)
        if shape and self.chance(0.7):
            return f"np.where({self.mask(shape)}, {a}, {self.operand(shape, dtype, depth)})"
        return f"({a} if {self.condition(0)} else {self.expression(shape, dtype, depth)})"

    def _widened(self, shape, count):
        """The shape with new axes in it, and where they are."""
        places = sorted(self.random.sample(range(len(shape) + count), count))
        old = iter(shape)
        wide = (self.axis() if k in places else next(old) for k in range(len(shape) + count))
        return tuple(wide), tuple(places)

    def reduction(self, shape, dtype, depth):
        if len(shape) > 2:
            return None
        wide, axes = self._widened(shape, self.pick([1, 1, 2]) if len(shape) < 2 else 1)
        return self.fold(self.expression(wide, dtype, depth), axes, dtype)

    def fold(self, x, axes, dtype):
        names = {"b": ["any", "all"], "c": ["sum"], "smooth": ["sum"]}
        name = self.pick(names.get(self.family(dtype), ["sum", "sum", "sum", "max", "min"]))
        text = f"np.{name}({x}, axis={axes}"
        text += f", dtype={name_of(dtype)}" * (name == "sum" and dtype.kind in "iu")
        return text + ", initial=1" * (name in ("max", "min") and self.chance(0.6)) + ")"

    def along(self, shape, dtype, depth):
        """The library's own loops, which fuse with their neighbours."""
        if not shape or dtype == BOOL:
            return None
        x, axis = self.expression(shape, dtype, depth), self.random.randrange(len(shape))
        rest = ":, " * axis
        forms = [
            f"np.cumsum({x}, axis={axis}, dtype={name_of(dtype)})",
            f"np.roll({x}, {self.integer(1)}, axis={axis})",
            f"np.concatenate([{x}[{rest}p:], {self.leaf(shape, dtype, 0)}[{rest}:p]], axis={axis})",
        ]
        return self.pick(forms)

    def position(self, shape, dtype, depth):
        if dtype != INT or len(shape) > 2 or self.smooth:
            return None
        wide, (axis,) = self._widened(shape, 1)
        x = self.expression(wide, self.real_dtype(), depth)
        return f"np.{self.pick(['argmax', 'argmin'])}({x}, axis={axis})"

    def product(self, shape, dtype, depth):
        inner = self.axis()
        if len(shape) > 1:
            left, right = (*shape[:-1], inner), (*shape[self.pick([0, 1]) : -2], inner, shape[-1])
        else:
            left, right = self.pick([((*shape, inner), (inner,)), ((inner,), (inner, *shape))])
        self.work.append((tuple(self.scope.loops), (*shape, inner)))
        a, b = (self.expression(side, dtype, depth) for side in (left, right))
        return f"np.matmul({a}, {b})"

    def gather(self, shape, dtype, depth):
        if not shape:
            return None
        axis, count = self.axis(), self.random.randint(1, len(shape))
        if count == 1 and self.chance(0.5):
            x = self.expression((*shape[:-1], axis), dtype, depth)
            return f"{x}[..., {self.indices(shape[-1:], axis)}]"
        x = self.expression((axis, *shape[count:]), dtype, depth)
        return f"{x}[{self.indices(shape[:count], axis)}]"

    def reshaped(self, shape, dtype, depth):
        if len(shape) < 2:
            return None
        x = self.expression(tuple(self.random.sample(shape, len(shape))), dtype, depth)
        return f"{x}.copy().reshape({spell(shape)})"

    def sliced(self, shape, dtype, depth):
        """A view or an element of an array that has no name."""
        whole = [Axis(axis.base) for axis in shape] + [self.axis()] * (len(shape) < 2)
        whole = tuple(self.random.sample(whole, len(whole)))
        return self.view(Variable(self.expression(whole, dtype, depth), whole, dtype), shape)
