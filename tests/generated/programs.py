"""Whole programs: writes, aliases, branches, loops and lists around random expressions."""

import itertools
import linecache
import math
import random
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from .expressions import FLOAT, INT, Expressions, name_of
from .shapes import ONE, Axis, Variable, spell

_DEEPEST = 3
_serial = itertools.count()


@dataclass
class Program:
    """`run(*arrays, p, q)`, where `p >= 0` and `q >= 1` are Python's integers."""

    seed: int
    source: str
    arrays: list[Variable]
    work: list
    longest: dict[str, str]  # for a length that depends on data, an axis that it cannot exceed

    def function(self, numpy=np):
        filename = f"<generated {next(_serial)}>"
        linecache.cache[filename] = (0, None, self.source.splitlines(True), filename)
        namespace = {"np": numpy}
        exec(compile(self.source, filename, "exec"), namespace)
        return namespace["run"]

    def cost(self, lengths):
        """At most how many operations Python makes, and how many elements they have in all."""

        def count(axes):
            bases = (self.longest.get(axis.base, axis.base) for axis in axes)
            return math.prod(max(int(lengths.get(base, base)), 1) for base in bases)

        operations = sum(count(loops) for loops, _ in self.work)
        return operations, sum(count(loops + shape) for loops, shape in self.work)


def generate(seed, smooth=False):
    """A `smooth` program is a differentiable function from float64 arrays to one number."""
    writer = _Writer(random.Random(seed), smooth)
    arrays = writer.function()
    return Program(seed, "\n".join(writer.lines) + "\n", arrays, writer.work, writer.longest)


class _Writer(Expressions):
    def __init__(self, random, smooth):
        super().__init__(random, smooth)
        self.lines, self.longest = [], {}
        self.depth, self.names = 0, itertools.count()
        self.result = None  # the type that every `return` gives, if there may be several
        # Leaving out most kinds of statement makes the rest meet one another more often.
        weights = {
            self.define: 4, self.rebind: 2, self.swap: 1, self.write: 4, self.write_element: 3,
            self.scatter: 1, self.masked_write: 0.7, self.flat_write: 0.5, self.compress: 0.5,
            self.count: 1, self.branch: 2, self.for_loop: 3, self.while_loop: 1, self.jump: 1.5,
            self.accumulate: 1, self.element_loop: 2, self.collect: 0.7, self.append: 3,
            self.summarise: 3, self.derive: 3, self.stencil: 3,
        }  # fmt: skip
        share = self.pick([0.2, 0.3, 0.6])
        self.weights = {self.define: 0.5} | {k: w for k, w in weights.items() if self.chance(share)}

    def name(self, prefix):
        return f"{prefix}{next(self.names)}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)
        return True

    @contextmanager
    def block(self, header, loop=None, index=None):
        self.line(header)
        outer, self.scope = self.scope, self.scope.copy()
        self.scope.loops += [loop] if loop else []
        self.scope.indices |= {index: loop} if index else {}
        self.depth += 1
        yield
        self.depth -= 1
        self.scope = outer

    def statements(self, most):
        for _ in range(self.random.randint(1, most)):
            self.one_of(self.weights)

    def bind(self, text, shape, dtype):
        x = Variable(self.name("v"), shape, dtype)
        self.scope.variables.append(x)
        self.line(f"{x.name} = {text}")
        return x

    def function(self):
        axes = [Axis(base) for base in "nmk"[: self.pick([1, 1, 2, 2, 3])]]
        axes += [Axis(self.pick("235"))] * self.chance(0.2)
        arrays = []
        for name in "abcd"[: self.random.randint(2, 4)]:
            shape = tuple(self.pick(axes) for _ in range(self.pick([1, 1, 1, 2, 2, 2, 3])))
            like = self.pick(arrays)[1:] if arrays and self.chance(0.4) else (shape, self.dtype())
            arrays.append(Variable(name, *like))
        places = {axis: (x.name, k) for x in arrays for k, axis in enumerate(x.shape)}
        self.scope.variables, self.scope.axes = list(arrays), list(places)
        self.scope.integers = ["p", "q"]
        with self.block(f"def run({', '.join(x.name for x in arrays)}, p, q):"):
            for axis, (name, k) in places.items():
                if axis.base.isalpha():
                    self.line(f"{axis} = {name}.shape[{k}]")
            if self.chance(0.25):
                self.result = ((), FLOAT) if self.smooth else self.any_type()
            self.statements(self.pick([3, 6]))
            self.finish(self.scope.variables[len(arrays) :])
        return arrays

    def finish(self, made):
        if self.smooth:
            terms = (f"np.sum(np.sin({x.name}))" for x in self.scope.variables)
            self.line(f"return {' + '.join(terms)}")
        elif self.result:
            self.line(f"return {self.expression(*self.result)}")
        else:
            names = [x.name for x in made if x is made[-1] or self.chance(0.6)]
            self.line(f"return ({''.join(f'{x}, ' for x in names + self.scope.integers[2:])})")

    def any_type(self):
        is_scalar = self.chance(0.6 if self.scope.loops else 0.2)
        return () if is_scalar else self.shape(), self.dtype()

    def value(self, shape, dtype):
        return self.expression(shape, dtype, self.pick([0, 1, 1, 2, 2, 3]))

    # Assignments

    def define(self):
        shape, dtype = self.any_type()
        return self.bind(self.value(shape, dtype), shape, dtype)

    def derive(self):
        """Arrays of one shape make loops that fuse."""
        x = self.pick(self.arrays())
        return self.bind(self.expression(*x[1:], 2), *x[1:])

    def summarise(self):
        x = self.pick(self.arrays())
        axes = tuple(k for k in range(len(x.shape)) if self.chance(0.7)) or (0,)
        kept = tuple(axis for k, axis in enumerate(x.shape) if k not in axes)
        operand = x.name if self.chance(0.5) else self.value(*x[1:])
        return self.bind(self.fold(operand, axes, x.dtype), kept, x.dtype)

    def rebind(self):
        x = self.pick(self.scope.variables)
        if self.chance(0.4):
            return self.update(x.name, x.shape, x.dtype)
        return self.line(f"{x.name} = {self.value(x.shape, x.dtype)}")

    def swap(self):
        x = self.pick(self.scope.variables)
        others = [y for y in self.scope.variables if y is not x and y[1:] == x[1:]]
        y = self.pick(others) if others else self.bind(f"{x.name}.copy()", *x[1:])
        return self.line(f"{x.name}, {y.name} = {y.name}, {x.name}")

    def count(self):
        counters = self.scope.integers[2:]
        if counters and self.chance(0.8):
            steps = ["+= 1", "+= 1", "-= 1", "+= 2", f"= {self.integer()}", f"+= {self.integer(1)}"]
            return self.line(f"{self.pick(counters)} {self.pick(steps)}")
        name = self.name("t")
        self.line(f"{name} = {self.integer(self.pick([0, 2]))}")
        self.scope.integers.append(name)
        return True

    # Writes

    def update(self, target, shape, dtype):
        operators = {"b": "|^&", "c": "+-", "smooth": "+-"}.get(self.family(dtype), "++-*")
        operand = self.operand(shape, dtype, self.pick([0, 1, 2]))
        return self.line(f"{target} {self.pick(operators)}= {operand}")

    def assign(self, target, shape, dtype):
        if self.chance(0.4):
            return self.update(target, shape, dtype)
        operand = self.operand(shape, dtype, self.pick([0, 1, 2, 3]))
        # Along one axis NumPy overwrites an overlapping source before it reads it, if steps differ.
        return self.line(f"{target} = {operand}" + ".copy()" * (len(shape) == 1))

    def write(self):
        x = self.pick(self.arrays())
        shape = tuple(self.part_of(axis) for axis in x.shape if self.chance(0.8))
        target = self.view(x, shape)
        if target is None:
            return None
        if shape and self.chance(0.1):
            a, b = (self.operand(shape, x.dtype, 0) for _ in range(2))
            return self.line(f"np.add({a}, {b}, out={target})")
        return self.assign(target if target.endswith("]") else f"{target}[...]", shape, x.dtype)

    def write_element(self):
        x = self.pick(self.arrays())
        return self.assign(self.view(x, ()), (), x.dtype)

    def scatter(self):
        x, picked = self.pick(self.arrays()), (self.axis(),)
        indices, shape = self.indices(picked, x.shape[0]), picked + x.shape[1:]
        if self.chance(0.3):
            return self.line(f"np.add.at({x.name}, {indices}, {self.value(shape, x.dtype)})")
        return self.assign(f"{x.name}[{indices}]", shape, x.dtype)

    def masked_write(self):
        x = self.pick(self.arrays())
        mask = self.mask(x.shape[: self.random.randint(1, len(x.shape))])
        if self.chance(0.5):
            return self.assign(f"{x.name}[{mask}]", (), x.dtype)
        return self.line(f"{x.name}[{mask}] = {self.value(x.shape, x.dtype)}[{mask}]")

    def flat_write(self):
        """It lands in the array only if the layout lets NumPy make a view."""
        x = self.pick(self.arrays())
        flat = self.pick(["reshape(-1)", "ravel()", f"reshape({spell(x.shape[::-1])})"])
        return self.assign(f"{x.name}.{flat}[{self.pick(['::2', '1:', ':p'])}]", (), x.dtype)

    # Lengths that depend on data

    def new_axis(self, length, longest):
        axis = Axis(self.name("n"))
        self.line(f"{axis} = {length}")
        self.longest[axis.base] = self.longest.get(longest.base, longest.base)
        self.scope.axes.append(axis)
        return axis

    def compress(self):
        shape, dtype, name = self.shape(), self.dtype(), self.name("v")
        self.line(f"{name} = {self.value(shape, dtype)}[{self.mask(shape[:1])}]")
        axis = self.new_axis(f"len({name})", shape[0])
        self.scope.variables.append(Variable(name, (axis, *shape[1:]), dtype))
        return True

    def collect(self):
        if self.depth >= _DEEPEST:
            return None
        items, over = Variable(self.name("items"), *self.any_type()), self.axis()
        self.line(f"{items.name} = [{self.value(*items[1:])}]")
        with self.loop(over):
            self.scope.lists.append(items)
            self.append()
            self.statements(2)
        if self.chance(0.4):
            axis = self.new_axis(f"len({items.name})", over)
            return self.bind(f"np.array({items.name})", (axis, *items.shape), items.dtype)
        if self.chance(0.5):
            return self.bind(f"{items.name}[{self.pick([0, -1])}]", *items[1:])
        item = Variable(self.name("v"), *items[1:])
        with self.block(f"for {item.name} in {items.name}:", over):
            self.scope.variables.append(item)
            self.statements(2)
        return True

    def append(self):
        if not self.scope.lists:
            return None
        items = self.pick(self.scope.lists)
        if self.chance(0.3):
            return self.bind(f"{items.name}[-1]", *items[1:])
        return self.line(f"{items.name}.append({self.value(*items[1:])})")

    # Control

    def branch(self):
        if self.depth > _DEEPEST:
            return None
        headers = [f"if {self.condition()}:", f"elif {self.condition()}:", "else:"]
        for header in self.pick([headers[:1], headers[:1], headers[::2], headers]):
            with self.block(header):
                self.statements(2)
        return True

    def loop(self, axis):
        ranges = ["{}"] * 5 + ["1, {}", "{} - 1", "{} - 1, -1, -1", "0, {}, 2", "p, {}", "0, {}, q"]
        index = self.name("i")
        return self.block(f"for {index} in range({self.pick(ranges).format(axis)}):", axis, index)

    def for_loop(self):
        if self.depth > _DEEPEST:
            return None
        if self.chance(0.15):
            x = self.pick(self.arrays())
            row, index = Variable(self.name("v"), x.shape[1:], x.dtype), self.name("i")
            with self.block(f"for {index}, {row.name} in enumerate({x.name}):", x.shape[0], index):
                self.scope.variables.append(row)
                self.statements(3)
            return True
        with self.loop(self.axis() if self.chance(0.8) else Axis(self.pick("1236"))):
            self.statements(3)
        return True

    @contextmanager
    def bounded_while(self):
        fuel = self.name("fuel")
        self.line(f"{fuel} = {self.integer(1)} % 6")
        test = f"{fuel} > 0" + f" and {self.condition()}" * self.chance(0.6)
        with self.block(f"while {test}:", Axis("5")):
            self.line(f"{fuel} -= 1")
            yield

    def while_loop(self):
        if self.depth > _DEEPEST:
            return None
        with self.bounded_while():
            self.statements(3)
        return True

    def jump(self):
        ways = ["break", "continue"] * 2 * bool(self.scope.loops)
        ways += [f"return {self.value(*self.result)}"] * 2 if self.result else []
        ways += ["raise KeyError"] * (not self.smooth and self.chance(0.15))
        if not ways:
            return None
        with self.block(f"if {self.condition()}:"):
            return self.line(self.pick(ways))

    def accumulate(self):
        """A Python number that becomes NumPy's on the first trip."""
        dtype, total = self.pick([FLOAT] if self.smooth else [FLOAT, INT]), self.name("total")
        self.line(f"{total} = 0")
        with self.loop(self.axis()):
            self.line(f"{total} += {self.value((), dtype)}")
        return self.bind(f"{name_of(dtype)}({total})", (), dtype)

    def stencil(self):
        """A tight nest over neighbouring elements, whose trips may or may not depend on others."""
        x = self.pick(self.arrays())
        if len(self.scope.loops) > 1:
            return None
        names = [y.name for y in self.arrays() if y[1:] == x[1:]]
        names.append(
            self.bind((self.view(x, x.shape) or x.name) + self.pick(["", ".copy()"]), *x[1:]).name
        )
        indices = [self.name("i") for _ in x.shape]
        places = ["{i}"] * self.pick([2, 6, 20]) + ["{i} - 1", "{i} - 1", "{i} + 1", "0", "-1"]
        places += ["{n} - 1 - {i}", "{i} // 2"]

        def element():
            spelled = (self.pick(places).format(i=i, n=n) for i, n in zip(indices, x.shape))
            return f"{self.pick(names)}[{', '.join(spelled)}]"

        with ExitStack() as nest:
            for index, axis in self.random.sample(list(zip(indices, x.shape)), len(indices)):
                bounds = self.pick(["1, {} - 1"] * 4 + ["{} - 1", "{} - 2, 0, -1"]).format(axis)
                nest.enter_context(self.block(f"for {index} in range({bounds}):", axis, index))
            for _ in range(self.pick([1, 1, 2, 3])):
                self.work.append((tuple(self.scope.loops), ()))
                if self.chance(0.2) and not self.smooth:
                    nest.enter_context(self.block(f"if {element()} <= {element()}:"))
                self.line(f"{element()} = {self.combine(x.dtype, element(), element())}")
        return True

    def element_loop(self):
        """A nest whose trips are independent, so that it runs in lanes and on threads."""
        shape, dtype = tuple(x for x in self.shape()[:2] if x != ONE), self.dtype()
        if not shape or self.depth > 2:
            return None
        name = self.name("v")
        self.line(f"{name} = np.zeros({spell(shape)}, {name_of(dtype)})")
        self._nest(name, shape, dtype, [])
        self.scope.variables.append(Variable(name, shape, dtype))
        return True

    def _nest(self, name, shape, dtype, indices):
        if shape:
            index = self.name("i")
            with self.block(f"for {index} in range({shape[0]}):", shape[0], index):
                self._nest(name, shape[1:], dtype, [*indices, index])
            return
        x = self.bind(self.value((), dtype), (), dtype)
        self._refine(x, 2)
        with self.block(f"if {self.condition() if self.chance(0.3) else True}:"):
            self.line(f"{name}[{', '.join(indices)}] = {x.name}")

    def _refine(self, x, depth):
        """Change one scalar, in branches and loops that differ from trip to trip."""
        if not depth or self.chance(0.2):
            self.update(*x)
            return
        inner = self.pick(
            [
                lambda: self.block(f"if {self.condition()}:"),
                lambda: self.loop(self.axis()),
                self.bounded_while,
            ]
        )
        with inner():
            self._refine(x, depth - 1)
            if self.chance(0.3):
                with self.block(f"if {self.condition()}:"):
                    self.line(self.pick(["break", "continue", "continue"]))
                self.update(*x)
