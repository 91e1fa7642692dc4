"""Z3 proves the default scalar rules, from what the rules themselves do.

Every expression of up to two levels, over a few variables and telling constants, is offered to
each rule. Wherever one applies, the expression and its replacement go to Z3 as they are. A proof
covers all contents of the variables, NaN, infinities and signed zeros included. The widths are
8 bits for integers and 16 for floats, where a product takes Z3 moments and not minutes.

`test_rules.py` tests the same rules at the real widths, and those that Z3 cannot express.
"""

import functools
import itertools
import operator

import numpy as np
import pytest
import z3

from numstage import ops
from numstage.graph import BOOL, Builder, Constant, Facts, Param, Type, building, constant
from numstage.rewrite import canonicalize, local_optimizer

HALF, SINGLE, INT8, UINT8, INT16 = map(np.dtype, ("f2", "f4", "i1", "u1", "i2"))
RULES = {x.name: x.rewrite for x in canonicalize.leaves() if "algebra" in x.tags}
INEXACT = {"small_power"}

COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
ARITHMETIC = {"add": 2, "subtract": 2, "multiply": 2, "negative": 1, "square": 1, "absolute": 1}
FUNCTIONS = {
    HALF: ARITHMETIC | {"divide": 2, "sqrt": 1, "exp": 1},
    INT8: ARITHMETIC | {"invert": 1, "logical_not": 1},
    UINT8: ARITHMETIC | {"invert": 1},
    BOOL: {"invert": 1, "logical_not": 1}
    | dict.fromkeys(["logical_and", "logical_or", "bitwise_and", "bitwise_or"], 2),
}
CONSTANTS = {
    HALF: [0.0, -0.0, 1, -1, 3, 4, -0.5, np.inf, -np.inf, np.nan],
    INT8: [0, 1, -1],
    UINT8: [0, 1],
    BOOL: [False, True],
}
NEAREST = z3.RNE()


def sort(dtype):
    if dtype.kind == "f":
        return z3.FPSort(np.finfo(dtype).nexp, np.finfo(dtype).nmant + 1)
    return z3.BoolSort() if dtype == BOOL else z3.BitVecSort(8 * dtype.itemsize)


def exp(x):
    """Some function that gives NaN or has no sign. That is all that the rules know of it."""
    return z3.fpAbs(z3.Function("exp", x.sort(), x.sort())(x))


def cast(x, old, new):
    if old.kind == new.kind == "f":
        return z3.fpFPToFP(NEAREST, x, sort(new))
    more = 8 * (new.itemsize - old.itemsize)
    extend = z3.SignExt if old.kind == "i" else z3.ZeroExt
    return extend(more, x) if more > 0 else z3.Extract(8 * new.itemsize - 1, 0, x)


SIGNED = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "negative": operator.neg, "square": lambda x: x * x, "invert": operator.invert,
    "absolute": lambda x: z3.If(x < 0, -x, x), "logical_not": lambda x: x == 0, "where": z3.If,
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt,
    "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
}  # fmt: skip
MEANINGS = {
    "i": SIGNED,
    "u": SIGNED | {
        "absolute": lambda x: x,
        "less": z3.ULT, "less_equal": z3.ULE, "greater": z3.UGT, "greater_equal": z3.UGE,
    },
    "f": SIGNED | {
        "divide": operator.truediv, "absolute": z3.fpAbs, "exp": exp,
        "sqrt": functools.partial(z3.fpSqrt, NEAREST), "equal": z3.fpEQ, "not_equal": z3.fpNEQ,
    },
    "b": {
        "invert": z3.Not, "logical_not": z3.Not, "where": z3.If, "logical_and": z3.And,
        "bitwise_and": z3.And, "logical_or": z3.Or, "bitwise_or": z3.Or,
    },
}  # fmt: skip


def formula(x):
    if isinstance(x, Param):
        return z3.Const(x.name, sort(x.dtype))
    if isinstance(x, Constant):
        if x.dtype == BOOL:
            return z3.BoolVal(bool(x.data))
        bits = z3.BitVecVal(int(x.data.view(f"u{x.dtype.itemsize}")), 8 * x.dtype.itemsize)
        return z3.fpBVToFP(bits, sort(x.dtype)) if x.dtype.kind == "f" else bits
    operands, dtype = list(map(formula, x.inputs)), x.inputs[-1].dtype
    if x.function == "cast":
        return cast(*operands, dtype, x.dtype)
    return MEANINGS[dtype.kind][x.function](*operands)


def make(function, *inputs, result=None):
    is_test = function in COMPARISONS or function == "logical_not"
    return ops.Map(function, inputs, result or (BOOL if is_test else inputs[-1].dtype))


def variables(dtype, names):
    return [Param(Type(dtype), name) for name in names]


@functools.cache
def expressions():
    found = []
    for dtype, functions in FUNCTIONS.items():
        x, y = variables(dtype, "xy")
        leaves = [x, y, *(constant(c, dtype) for c in CONSTANTS[dtype])]
        inner = [make(name, *[x, y][:arity]) for name, arity in functions.items()]
        if dtype != BOOL:
            inner += [make("multiply", x, x), make("negative", y)]
            inner += [make("add", make("square", x), make("absolute", y))]
        if dtype == HALF:
            a, b = make("absolute", x), make("absolute", y)
            inner += [make("multiply", a, b), make("divide", a, b), make("sqrt", a)]
        pool = leaves + inner
        outer = functions | dict.fromkeys(COMPARISONS if dtype != BOOL else (), 2)
        for name, arity in outer.items():
            operands = itertools.product([z for z in pool if z.dtype == dtype], repeat=arity)
            found += [make(name, *each) for each in operands]
        found += [make("logical_not", z) for z in inner if z.dtype != dtype]
        s, t = variables(BOOL, "st")
        tests = [s, constant(True), constant(False)]
        sides = [*leaves[:4], make("where", s, x, y), make("where", t, x, y)]
        found += [make("where", *each) for each in itertools.product(tests, sides, sides)]
    for family in ([HALF, SINGLE], [INT8, UINT8, INT16]):
        for a, b, c in itertools.product(family, repeat=3):
            if a != b != c:
                found.append(make("cast", make("cast", *variables(a, "x"), result=b), result=c))
    return found


def replacement(rule, node):
    with building(Builder(Facts())):
        values = rule(None if rule.primitives else Builder(Facts()), node)
    return values and values[0]


def is_general(rule, node):
    """If a rule also applies with a variable for an operand, that case has this one in it."""
    for x in node.inputs:
        fresh = Param(x.type, "z")
        wider = make(
            node.function, *(fresh if y is x else y for y in node.inputs), result=node.dtype
        )
        if not isinstance(x, Param) and replacement(rule, wider):
            return False
    return True


def counterexamples(rule):
    """For each case of the rule: None if it is proved, or else values for which it is wrong."""
    for node in expressions():
        new = node.function in rule.tracks and replacement(rule, node)
        if new and is_general(rule, node):
            solver = z3.Solver()
            solver.set(timeout=60_000)
            # To Z3 every NaN is one value, and -0 is another than +0.
            solver.add(z3.Not(z3.simplify(formula(node) == formula(new))))
            verdict = solver.check()
            assert verdict != z3.unknown, f"no verdict on {formula(node)}"
            yield None if verdict == z3.unsat else (formula(node), solver.model())


@pytest.mark.parametrize("name", sorted(RULES.keys() - INEXACT))
def test_rule_is_proved(name):
    verdicts = list(counterexamples(RULES[name]))
    assert verdicts, "the rule applies to none of the expressions"
    assert not any(verdicts)


def test_a_wrong_rule_gets_a_counterexample():
    @local_optimizer([np.add])
    def add_zero(graph, node):
        x, y = node.inputs
        return y.constant == 0 and not np.signbit(y.constant) and [x]

    _, model = next(filter(None, counterexamples(add_zero)))
    witness = model[z3.Const("x", sort(HALF))]
    assert witness.isZero() and witness.isNegative()
