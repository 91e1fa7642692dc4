"""Under each framework's overloads a program gives Python's answer, or is refused at its line."""

import contextlib
import copy
import cProfile
import datetime
import enum
import functools
import gc
import heapq
import inspect
import io
import itertools
import logging
import math
import random
import subprocess
import sys
import threading
import time
import warnings
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import tensorflow as tf
import torch
import z3
from torch.fx.experimental.proxy_tensor import make_fx

from numstage import StagingError
from numstage.conversion import control_flow, convert, functions, logical_ops, variables
from numstage.overloads import jax as jax_overloads
from numstage.overloads import py_defaults
from numstage.overloads import tensorflow as tf_overloads
from numstage.overloads import torch as torch_overloads
from numstage.overloads import z3 as z3_overloads

EVERYTHING = [variables, functions, control_flow, logical_ops]
INPUTS = (0, 1, 2, 5, 6)


# Each of these traces a function of one integer once, and returns what runs that trace.


def on_jax(f):
    return jax.jit(convert(f, jax_overloads)).lower(np.int32(0)).compile()


def on_tensorflow(f):
    spec = tf.TensorSpec((), tf.int32)
    return tf.function(convert(f, tf_overloads)).get_concrete_function(spec)


def on_torch(f):
    graph = make_fx(convert(f, torch_overloads), tracing_mode="fake")(torch.tensor(0))
    return lambda n: graph(torch.tensor(int(n)))


def on_z3(f):
    n = z3.Int("n")
    term = convert(f, z3_overloads.bounded(9, assuming=[0 <= n, n <= 6]))(n)

    def evaluate(x, value):
        if not z3.is_expr(x):
            return [evaluate(part, value) for part in x] if isinstance(x, list) else x
        found = z3.simplify(z3.substitute(x, (n, z3.IntVal(int(value)))))
        if z3.is_bool(found):
            return z3.is_true(found)
        return found.as_long() if z3.is_int(found) else float(found.as_fraction())

    return functools.partial(evaluate, term)


frameworks = pytest.mark.parametrize("trace", [on_jax, on_tensorflow, on_torch, on_z3])


def branches(n):
    if n > 1:
        if n % 2 == 0 and not n > 5:
            y = n * 2
        else:
            y = -n
    else:
        y = 7
    if n == 5 or 0 < n < 2:
        y = y + 100
    return y if n else y - 1


def integer_start_becomes_float(n):
    total = 0
    for i in range(n):
        if i == 3:
            total += 1
        total = total + i * 0.5
    return total


def jumps(n):
    total = 0
    for i in range(n, 0, -1):
        if i == 4:
            continue
        if total > 8:
            break
        total += i
    else:
        total = -total
    return total


def returns_from_nested_loops(n):
    for i in range(3):
        j = 0
        while j < n:
            if i * j == 4:
                return 10 * i + j
            j += 1
    return -1


def bound_wherever_it_is_read(n):
    found, where = False, None
    for i in range(n):
        if i * i > 10:
            found, where = True, i
            break
    if n > 0:
        if n == 2:
            return 0
        y = n
    else:
        y = 50
    is_big = n > 5
    if is_big:
        extra = 1000
    if is_big:
        y = y + extra
    return y + where if found else y


Pair = namedtuple("Pair", "a b")


@dataclass
class Account:
    balance: int

    def deposit(self, amount):
        if amount > 1:
            self.balance = self.balance + amount


def containers(n):
    pair, counts, both, account = Pair(0, 1), {"even": 0, "odd": 0}, [0, 0], Account(3)
    for i in range(n):
        pair = Pair(pair.b, pair.a + pair.b)
        if i % 2:
            counts["odd"] += 1
            both = [both[1], i]
        else:
            counts["even"] += 10
        account.deposit(i)
    return pair.a + counts["even"] + counts["odd"] + 100 * both[0] + 1000 * account.balance


def _clip(x, low, high=4):
    if x < low:
        return low
    return min(x, high)


def helpers(n):
    calls = 0

    def note():
        nonlocal calls
        calls = calls + 1

    if n in (1, 6) or (n, 1) == (2, 1):
        note()
    if any(n == k for k in (5, 6)):
        note()
    return _clip(n, 1) + 10 * calls + sum([k if k < n else 0 for k in range(4)])


class Reading:
    def __init__(self, value):
        self.value = value if value < 5 else 5

    @property
    def level(self):
        if self.value > 1:
            return 2
        return self.value


def squares_below(limit):
    stack = list(range(limit))
    while stack:
        yield stack.pop() ** 2


def stops_pure_iterators(n):
    for square in squares_below(4):
        if square < n:
            break
    return square + (10 if any(j * k == n for j in range(3) for k in squares_below(3)) else 0)


def instances(n):
    return Reading(n).level + sum(map(_clip, [n], [2]))


@frameworks
@pytest.mark.parametrize(
    "program",
    [
        instances,
        branches,
        integer_start_becomes_float,
        jumps,
        returns_from_nested_loops,
        bound_wherever_it_is_read,
        containers,
        helpers,
        stops_pure_iterators,
    ],
)
def test_one_trace_gives_pythons_answers(trace, program):
    traced = trace(program)
    assert [float(traced(np.int32(n))) for n in INPUTS] == [program(n) for n in INPUTS]


def appends(n):
    seen = []
    if n > 1:  # refused
        seen.append(n)
    return len(seen)


def prints(n):
    if n > 1:
        print("large")  # refused
    return n


def draws(n):
    while n > 1:
        n = n - random.randint(1, 2)  # refused
    return n


def raises(n):
    if n > 1:
        raise ValueError("large")  # refused
    return n


def asserts(n):
    assert n < 3  # refused
    return n


def swallows_the_refusal(n):
    try:
        if n > 1:
            print("large")  # refused
    except Exception:
        pass
    return n


def assigns_a_global(n):
    global INPUTS
    if n > 1:
        INPUTS = ()  # refused
    return n


def may_be_unbound(n):
    if n > 1:
        y = 1
    return y  # refused


def may_return_none(n):
    if n > 1:  # refused
        return n


def changes_the_chosen_list(n):
    a, b = [0], [1]
    chosen = a if n > 1 else b  # refused
    chosen[0] = 5
    return a[0]


def filters(n):
    return len([k for k in range(3) if k < n])  # refused


def stops_an_iterator(n):
    items = iter(range(5))
    for k in items:  # refused
        if k == n:
            break
    return len(list(items))


class Shelf:
    def __init__(self):
        self.taken = 0

    def __len__(self):
        return 3

    def __iter__(self):
        for k in range(3):
            self.taken += 1
            yield k


def stops_a_counting_iterator(n):
    shelf = Shelf()
    for k in shelf:  # refused
        if k == n:
            break
    return shelf.taken


def stops_a_wrapped_iterator(n):
    items = iter(range(5))
    for _, k in enumerate(items):  # refused
        if k == n:
            break
    return len(list(items))


def short_circuits_an_effect(n):
    tried = []
    any(tried.append(k) or k == n for k in range(3))  # refused
    return len(tried)


def advances_an_iterator(n):
    items = iter(range(5))
    if n > 1:
        n = n + sum(items)  # refused
    return n


class Loud:
    def __radd__(self, other):
        print("added")  # refused
        return other


def prints_in_an_operator(n):
    return n + (1 + Loud()) if n > 1 else n


def formats(n):
    return len(f"{n}")  # refused


def formats_with_percent(n):
    return len("%s" % (n,))  # noqa: UP031  # refused


def indexes_a_list(n):
    return [3, 1, 4, 1, 5, 9, 2][n]  # refused


def catches_the_frameworks_error(n):
    try:
        return [3, 1, 4][n]  # refused
    except Exception:
        return -1


def suppresses_the_frameworks_error(n):
    with contextlib.suppress(Exception):
        return [3, 1, 4][n]  # refused
    return -1


def asks_for_a_mixed_type(n):
    x = 1 if n > 1 else 0.5
    return isinstance(x, int)  # refused


def repeats_a_list(n):
    return len([0] * (1 if n > 1 else 2))  # refused


class Tagged(list):
    tag = 0


def tags_a_list(n):
    items = Tagged()
    if n > 1:  # refused
        items.tag = 1
    return items.tag


def looks_up_a_number(n):
    k = 1 if n > 1 else 2
    return {1: 5}.get(k, 0)  # refused


def matches_a_number(n):
    match not n:  # refused
        case True:
            n = 5
    return n


def refused_line(function):
    lines, first = inspect.getsourcelines(function)
    return first + next(k for k, line in enumerate(lines) if line.endswith("# refused\n"))


@frameworks
@pytest.mark.parametrize(
    "program",
    [
        *(appends, prints, draws, raises, asserts, swallows_the_refusal, assigns_a_global),
        *(may_be_unbound, may_return_none, changes_the_chosen_list, filters, stops_an_iterator),
        *(advances_an_iterator, formats, formats_with_percent, indexes_a_list),
        *(stops_a_counting_iterator, stops_a_wrapped_iterator, short_circuits_an_effect),
        *(catches_the_frameworks_error, suppresses_the_frameworks_error),
        *(asks_for_a_mixed_type, repeats_a_list, tags_a_list, looks_up_a_number, matches_a_number),
    ],
)
def test_what_cannot_be_merged_is_refused_at_its_line(trace, program, capsys):
    with pytest.raises(StagingError) as caught:
        trace(program)
    assert caught.value.at[:2] == (__file__, refused_line(program))
    assert not capsys.readouterr().out


@frameworks
def test_an_effect_in_an_operator_method_is_refused(trace):
    with pytest.raises(StagingError, match="`print`") as caught:
        trace(prints_in_an_operator)
    assert caught.value.at.line == refused_line(Loud.__radd__)


class Saturating:
    def __init__(self, level):
        self.level = level

    def __add__(self, step):
        return Saturating(4 if self.level + step > 4 else self.level + step)

    def __rmul__(self, items):
        return len(items) if self.level > 2 else 0

    def __eq__(self, other):
        return self.level == other.level if isinstance(other, Saturating) else NotImplemented

    def __getitem__(self, k):
        return k if self.level > k else self.level

    def __contains__(self, k):
        return 0 < k < self.level


@frameworks
def test_operator_methods_may_branch(trace):
    def program(n):
        x = Saturating(n)
        x += 1
        bonus = (10 if x != Saturating(4) else 0) + (20 if 2 in x or x == "" else 0)
        return x[3] + [0, 0] * x + bonus

    traced = trace(program)
    assert [traced(np.int32(n)) for n in INPUTS] == [*map(program, INPUTS)]


@pytest.mark.parametrize("overloads", [jax_overloads, tf_overloads, torch_overloads, z3_overloads])
def test_concrete_values_stay_python(overloads, capsys):
    for program in (jumps, containers, helpers, appends, prints, may_return_none):
        result = convert(program, overloads)(5)
        assert (type(result), result) == (type(program(5)), program(5))
    assert capsys.readouterr().out.count("large") == 3


def test_importing_loads_no_framework():
    script = (
        "import sys, numstage; assert 'numstage.overloads' not in sys.modules;"
        "from numstage.overloads import py_defaults;"
        "assert not {'jax', 'tensorflow', 'torch', 'z3'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_deeply_nested_branches():
    def nested(x, depth):
        if depth == 0:
            return x * 2
        return nested(x, depth - 1) if x > depth else -x

    # Tracing each side twice, once for its types and once for the graph, would take 2**25 steps.
    assert jax.jit(convert(nested, jax_overloads), static_argnums=1)(30, 25) == 60


def sum_of_rows_until_large(rows):
    total = 0
    for row in rows:
        total = total + row * row
        if total[0] > 10:
            break
    return total[1]


ROWS = np.arange(8, dtype="float32").reshape(4, 2)


def test_jax_differentiates_a_loop_over_an_array():
    gradient = jax.jit(jax.grad(convert(sum_of_rows_until_large, jax_overloads)))(ROWS)
    np.testing.assert_array_equal(gradient, [[0, 2], [0, 6], [0, 10], [0, 0]])


def test_jax_maps_a_loop_over_a_batch():
    assert jax.vmap(convert(jumps, jax_overloads))(np.array(INPUTS)).tolist() == [
        *map(jumps, INPUTS)
    ]


def test_tensorflow_differentiates_a_loop_over_an_array():
    rows, graph = tf.constant(ROWS), tf.function(convert(sum_of_rows_until_large, tf_overloads))
    with tf.GradientTape() as tape:
        tape.watch(rows)
        result = graph(rows)
    np.testing.assert_array_equal(tape.gradient(result, rows), [[0, 2], [0, 6], [0, 10], [0, 0]])


def test_a_frameworks_own_effects_stay_in_their_branch(capsys):
    count = tf.Variable(0)

    def counts(n):
        if n > 1:
            count.assign_add(1)
        return n

    def reports(n):
        if n > 1:
            jax.debug.print("{}", n)
        return n

    for traced in (on_tensorflow(counts), on_jax(reports)):
        for n in INPUTS:
            traced(np.int32(n))
    jax.effects_barrier()
    assert (count.numpy(), capsys.readouterr().out.split()) == (3, ["2", "5", "6"])


def binary_search(items, wanted):
    low, high = 0, len(items) - 1
    while low <= high:
        middle = (low + high) // 2
        if items[middle] == wanted:
            return middle
        if items[middle] < wanted:
            low = middle + 1
        else:
            high = middle - 1
    return -1


def linear_search(items, wanted):
    for position, item in enumerate(items):
        if item == wanted:
            return position
    return -1


@pytest.mark.parametrize("search", [binary_search, linear_search])
@pytest.mark.parametrize(
    ("trace", "tensor"),
    [(on_jax, jax.numpy.array), (on_tensorflow, tf.constant), (on_torch, torch.tensor)],
)
def test_searching_a_tensor(trace, tensor, search):
    traced = trace(lambda n: search(tensor([1, 2, 4, 6, 9]), n))
    assert [traced(np.int32(n)) for n in INPUTS] == [-1, 0, 1, -1, 3]


def test_a_tensorflow_tensor_may_grow():
    def doubles(n):
        x = tf.ones(1)
        for _ in range(n):
            x = tf.concat([x, x], 0)
        return x

    assert on_tensorflow(doubles)(3).shape == (8,)


class Gate(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Halving(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)
        self.gate = Gate()

    def forward(self, x):
        while x.abs().sum() > 1:
            x = x / 2
        return self.layer(x) if x[0] > 0 else self.gate(x)


def test_torch_exports_a_module():
    module, converted = Halving(), Halving()
    converted.load_state_dict(module.state_dict())
    converted.forward = convert(converted.forward, torch_overloads)
    exported = torch.export.export(converted, (torch.ones(2),)).module()
    for x in torch.tensor([[9.0, 3.0], [-0.2, 0.1]]):
        torch.testing.assert_close(exported(x), module(x))


def test_torch_compiles_it_as_one_graph():
    converted = torch.compiler.allow_in_graph(convert(jumps, torch_overloads))
    compiled = torch.compile(lambda n: converted(n), backend="aot_eager", fullgraph=True)
    assert [compiled(torch.tensor(n)) for n in INPUTS] == [*map(jumps, INPUTS)]


def test_torch_refuses_to_change_a_callers_tensor_on_one_path():
    def augmented(n):
        if n > 1:
            n += 1  # refused
        return n

    def method(n):
        if n > 1:
            n.add_(1)  # refused
        return n

    def aliased_by_the_last_trip(n):
        x, last = n * 1, n * 0
        for _ in range(n):
            x += 1  # refused
            last = x
        return last

    def through_a_row(n):
        if n > 1:
            x = torch.zeros(3) + n
            row = x[n]  # refused
            row.add_(1)
            n = x.sum().long()
        return n

    for program in (augmented, method, aliased_by_the_last_trip, through_a_row):
        with pytest.raises(StagingError) as caught:
            on_torch(program)
        assert caught.value.at.line == refused_line(program)
        assert convert(program, torch_overloads)(torch.tensor(2)) == program(torch.tensor(2))


def test_z3_arithmetic_is_pythons():
    def arithmetic(a, b):
        return (a // b, a % b, a / b, (a > 0) + (b > 0), a**2) if b != 0 else (0, 0, 0, 0, 0)

    a, b = z3.Ints("a b")
    terms = convert(arithmetic, z3_overloads)(a, b)
    for x, y in [(7, 2), (-7, 2), (7, -2), (-7, -2), (6, -2), (1, 0)]:
        given = (a, z3.IntVal(x)), (b, z3.IntVal(y))
        for term, expected in zip(terms, arithmetic(x, y)):
            assert z3.is_true(z3.simplify(z3.substitute(term, *given) == expected))


@pytest.mark.parametrize(
    "program",
    [
        lambda n: 1 // n,
        lambda n: [1, 2].index(n),
        lambda n: {1: 2}[n],
        lambda n: {n, 1},
        lambda n: sorted([n, 1]),
    ],
)
def test_z3_never_takes_a_term_for_a_number(program):
    with pytest.raises(StagingError):
        on_z3(program)


def test_z3_proves_an_assertion():
    n = z3.Int("n")
    assert convert(asserts, z3_overloads.bounded(assuming=[n < 2]))(n).eq(n)


def test_z3_never_hides_its_bound():
    def count_down(n):
        steps = 0
        while n > 0:  # refused
            n, steps = n - 1, steps + 1
        return steps

    n, overruns = z3.Int("n"), []
    with pytest.raises(StagingError, match="more than the 32 trips") as caught:
        convert(count_down, z3_overloads)(n)
    assert caught.value.at.line == refused_line(count_down)
    steps = convert(count_down, z3_overloads.bounded(4, on_overrun=overruns.append))(n)
    assert z3.Solver().check(z3.Or(overruns) != (n > 4)) == z3.unsat
    assert z3.Solver().check(n >= 0, z3.Not(z3.Or(overruns)), steps != n) == z3.unsat


def collatz_steps(n):
    steps = 0
    while n != 1:
        if n % 2 == 0:
            following = n // 2
        else:
            following = 3 * n + 1
        n = following
        steps += 1
        if steps > 100 and n > 0:
            break
    return steps


@pytest.mark.parametrize(
    "transformers", [[], [variables], [control_flow], EVERYTHING, EVERYTHING[::-1]]
)
def test_the_default_overloads_are_python(transformers):
    converted = convert(collatz_steps, py_defaults, transformers)
    assert [converted(n) for n in (1, 6, 27)] == [0, 8, 101]


def test_a_loop_variable_is_unbound_after_no_iterations():
    def last(n):
        for i in range(n):  # noqa: B007
            pass
        return i

    converted = convert(last, py_defaults, EVERYTHING)
    assert converted(3) == 2
    with pytest.raises(UnboundLocalError):
        converted(0)


def test_only_the_users_calls_reach_the_call_hook():
    seen = []

    def call(function, args, keywords):
        seen.append(function)
        return (min if function is max else function)(*args, **keywords)

    def f(a, b):
        larger = max(a, b)
        return abs(larger)

    assert convert(f, SimpleNamespace(call=call), [variables, functions])(-5, 2) == 5
    assert seen == [max, abs]


def test_jax():
    staged = jax.jit(convert(collatz_steps, jax_overloads, EVERYTHING))
    assert [int(staged(n)) for n in (1, 6, 27)] == [0, 8, 101]


def test_tensorflow():
    staged = tf.function(convert(collatz_steps, tf_overloads, EVERYTHING), autograph=False)
    assert [int(staged(tf.constant(n))) for n in (1, 6, 27)] == [0, 8, 101]


def test_z3_proves_each_result_of_a_branch():
    def order(a, b):
        low = high = None
        if a < b:
            low, high = a, b
        else:
            high, low = a, b
        return low, high

    a, b = z3.Ints("a b")
    low, high = convert(order, z3_overloads, EVERYTHING)(a, b)
    solver = z3.Solver()
    solver.add(z3.Or(low != z3.If(a < b, a, b), high != z3.If(a < b, b, a)))
    assert solver.check() == z3.unsat


def test_z3_finds_all_92_boards_of_eight_queens():
    def is_solution(rows):
        for i in range(8):
            if not 0 <= rows[i] < 8:
                return False
            for j in range(i):
                if rows[i] == rows[j] or abs(rows[i] - rows[j]) == i - j:
                    return False
        return True

    rows, solver, boards = z3.IntVector("row", 8), z3.Solver(), 0
    solver.add(convert(is_solution, z3_overloads, EVERYTHING)(rows))
    while solver.check() == z3.sat:
        boards += 1
        solver.add(z3.Or([row != solver.model()[row] for row in rows]))
    assert boards == 92


# Effects in code that runs as plain Python

LOG, COUNT, TICKETS = [], 0, itertools.count()
log = functools.partial(print, "log:")


def counts():
    global COUNT
    COUNT += 1


def counter():
    count = 0

    def step():
        nonlocal count
        count += 1

    return step


def naturals():
    yield from itertools.count()


def running_plainly(effect):
    """The ways in which Python, and no call in the user's text, may come to run `effect`."""

    def method(answer):
        return lambda *_: (effect(), answer)[1]

    class Special:
        __enter__, __exit__, __bool__, __hash__ = map(method, (None, None, True, 1))
        __getattr__, __get__, __eq__, __index__ = map(method, (1, 1, True, 0))

        def __iter__(self):
            yield effect()

    @dataclass
    class Record:
        described = Special()
        __post_init__ = method(None)

    def enters():
        with Special():
            pass

    def matches():
        match Special():
            case 1:
                pass

    return [
        *(enters, matches, Record, lambda: Record.described, lambda: [*Special()]),
        *(lambda: not Special(), lambda: {Special()}, lambda: Special().missing),
        *(lambda: [1][Special()], lambda: heapq.nsmallest(1, [1, 2], key=method(0))),
        functools.lru_cache(0)(effect),
        lambda: jax.tree.map(method(0), [1]),
    ]


def under_a_branch(action):
    def program(n):
        if n > 1:
            action()
        return n

    return program


@frameworks
def test_an_effect_is_refused_however_python_comes_to_run_it(trace, capsys):
    def effect():
        print("effect")  # refused

    for action in running_plainly(effect):
        with pytest.raises(StagingError, match="`print`") as caught:
            trace(under_a_branch(action))
        assert caught.value.at[:2] == (__file__, refused_line(effect))
    assert not capsys.readouterr().out
    assert sys.getprofile() is None
    assert "write" not in vars(sys.stdout)


def test_a_callback_of_the_garbage_collector_is_no_effect():
    def litter():
        return [[] for _ in range(5000)]

    def reads_the_clock(phase, info):
        time.perf_counter()

    gc.callbacks.append(reads_the_clock)
    try:
        assert jax.jit(convert(under_a_branch(litter), jax_overloads))(3) == 3
    finally:
        gc.callbacks.remove(reads_the_clock)
    assert gc.isenabled()


def test_every_kind_of_effect_is_noticed(tmp_path):
    rng, items, stream = np.random.default_rng(0), enumerate([1, 2]), io.StringIO()
    generator, owner, array = naturals(), SimpleNamespace(x=0), np.zeros(2)
    effects = [
        *(counts, counter(), lambda: LOG.append(1), lambda: setattr(owner, "x", 1)),
        *(lambda: array.fill(1), lambda: stream.write("a"), lambda: log("a")),
        *(lambda: next(TICKETS), lambda: next(items), lambda: next(generator)),
        *(lambda: random.random(), lambda: np.random.rand(), lambda: rng.normal()),
        *(lambda: np.random.default_rng(), lambda: time.time(), lambda: datetime.datetime.now()),
        *(lambda: logging.getLogger("a").error("a"), lambda: sys.stderr.write("a")),
        *(lambda: (tmp_path / "a").write_text("a"), lambda: warnings.warn("a", stacklevel=1)),
    ]
    for effect in effects:
        with pytest.raises(StagingError) as caught:
            on_z3(under_a_branch(functools.lru_cache(0)(effect)))
        assert caught.value.at.filename == __file__


@frameworks
def test_pure_plain_code_is_accepted(trace):
    @contextlib.contextmanager
    def counting_from(start):
        global COUNT
        outer, COUNT = COUNT, start
        try:
            yield
        finally:
            COUNT = outer

    def pure():
        step, text = counter(), io.StringIO()
        with threading.Lock(), warnings.catch_warnings():
            logging.getLogger("a").debug("unheard")
            return step(), text.write("a"), np.random.default_rng(0).normal(), next(naturals())

    class Setting:
        __enter__, __exit__ = functools.partial(pure), lambda *_: None

    def program(n):
        if n > 1:
            with Setting(), counting_from(sys.stdout is None):
                n = n + int(scipy.stats.binom(4, 0.5).median() + scipy.linalg.det(np.eye(2)))
        return n

    traced = trace(program)
    assert [traced(np.int32(n)) for n in INPUTS] == [*map(program, INPUTS)]


LIBRARY = """
calls, _squares = 0, {}

def shout(): print("!")
def count():
    global calls
    calls += 1
def square(x): return _squares.setdefault(x, x * x)

class Meter:
    def __init__(self): self._total, self._unit = 0, None
    def add(self): self._total += 1
    def unit(self):
        self._unit = self._unit or "m"
        return self._unit

meter = Meter()
"""


def test_a_library_may_fill_its_caches_and_no_more(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "metering.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(folder)

    def pure():
        import metering

        return metering.square(3), metering.meter.unit()

    on_z3(under_a_branch(pure))
    library = sys.modules["metering"]
    for effect in (library.shout, library.count, library.Meter().add, lambda: library.meter.add()):
        with pytest.raises(StagingError) as caught:
            on_z3(under_a_branch(effect))
        assert caught.value.at.filename == __file__
    del sys.modules["metering"]


def test_observing_leaves_a_debugger_and_a_profiler_in_place():
    def debugger(frame, event, _):
        if frame.f_code.co_filename == __file__:
            print(time.time())

    outer = sys.gettrace()
    with cProfile.Profile() as profile:
        sys.settrace(debugger)
        try:
            on_z3(branches)
            with pytest.raises(StagingError):
                on_z3(under_a_branch(functools.lru_cache(0)(counts)))
            assert sys.gettrace() is debugger
        finally:
            sys.settrace(outer)
        _clip(0, 1)
    assert any(entry.code is _clip.__code__ for entry in profile.getstats())


# Python's numbers, where they depend on the path


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


def booleans(n):
    merged, negated, converted = True if n > 1 else False, not n, bool(n > 4)  # noqa: SIM210
    found, both = any(n == k for k in (1, 5)), merged and n in (2, 6)
    alias = merged
    alias += merged
    return [
        *(alias, merged + converted, -negated, found * 3, both - merged, merged & found),
        *(sum([merged, converted, found]), abs(both), merged > both, merged is True, int(n > 1)),
    ]


def numbers(n):
    a, b = -7 if n % 2 else 25, 2 if n > 1 else -3
    x, level = 2.5 if n > 4 else -0.5, Level.HIGH if n > 1 else Level.LOW
    return [
        *(a // b, a % b, a / b, a**-1, b**3, a << 2, a >> 1, a >> 40, ~a, +a, abs(a)),
        *(*divmod(x, b), round(x), round(a, -1), int(x), math.floor(x), math.ceil(x), float(a)),
        *((a > 0) + (b > 0), (a < x) * 2, a < 10**30, max(a, b, key=abs), (a, b) < (25, 0)),
        *(isinstance(a, int), type(x) is float, isinstance(x, int), level is Level.HIGH),
    ]


def counted_numbers(n):
    total, mean = 0, 0.0
    for i in range(n):
        total += (i > 1) + (i > 2)
        mean += (i - mean) / (i + 1)
    for i in reversed(range(-1, n, 3)):
        total += i // 2
    return [total, mean]


def powers(n):
    k, bits = -2 if n > 1 else 3, 0
    for i in range(n):
        bits |= 1 << i
    return [2**k, k**k, bits, bits >> abs(k), 1.0 // (0.1 if n else 0.5)]


@frameworks
@pytest.mark.parametrize("program", [booleans, numbers, counted_numbers, powers])
def test_merged_numbers_are_pythons(trace, program):
    if trace is on_z3 and program is powers:
        with pytest.raises(StagingError):
            trace(program)
        return
    traced = trace(program)
    for n in INPUTS:
        found = [np.asarray(x).item() for x in traced(np.int32(n))]
        assert found == pytest.approx(program(n))
        if program is not powers:
            assert [*map(type, found)] == [*map(type, program(n))]


def overflows(n):
    product = 1
    for _ in range(n):
        product *= 10_000  # refused
    return product


def divides_by_zero(n):
    count = 0
    if n < 6:
        count = 2
    return 7 // count  # refused


@pytest.mark.parametrize("trace", [on_jax, on_tensorflow, on_torch])
@pytest.mark.parametrize("program", [overflows, divides_by_zero])
def test_a_graph_raises_where_pythons_numbers_have_no_answer_in_it(trace, program):
    traced = trace(program)
    assert traced(np.int32(2)) == program(2)
    with pytest.raises(Exception, match=f"test_overloads.py:{refused_line(program)}"):
        float(traced(np.int32(6)))


def test_jax_checks_only_the_lanes_that_python_would_reach():
    def program(n):
        count, product = 2 if n > 1 else 0, 1
        while product < 10**8 and n > 0:
            product, n = product * (10**9 if n > 5 else 10), n - 1
        return product + (7 // count if count != 0 else 0)

    batched = jax.jit(jax.vmap(convert(program, jax_overloads)))
    assert batched(np.array(INPUTS)).tolist() == [*map(program, INPUTS)]


def test_a_counter_needs_no_check():
    for program in (collatz_steps, returns_from_nested_loops):
        assert "callback" not in str(jax.make_jaxpr(convert(program, jax_overloads))(np.int32(1)))


def test_a_large_int_is_kept_or_refused():
    def program(n):
        return (2**40 if n > 1 else 1) + 1  # refused

    for trace in (on_tensorflow, on_torch, on_z3):
        assert trace(program)(2) == program(2)
    with pytest.raises(StagingError, match="does not fit in int32") as caught:
        on_jax(program)
    assert caught.value.at.line == refused_line(program)


def test_a_merged_number_gives_way_to_a_tensor():
    def program(n, tensor):
        k, x = 2 if n > 1 else 3, 0.5 if n > 1 else 1.5
        return n * k, tensor * x, (n > 1) + (n > 0)

    graph = make_fx(convert(program, torch_overloads), tracing_mode="fake")
    args = torch.tensor(2, dtype=torch.int32), torch.tensor(1, dtype=torch.float16)
    torch.testing.assert_close(graph(*args)(*args), program(*args))


def test_merged_floats_are_as_wide_as_the_arguments():
    def program(x):
        return x * (0.1 if x > 0 else 0.3)

    assert tf.function(convert(program, tf_overloads))(tf.constant(3, tf.float64)) == program(3)


@dataclass
class Span:
    width: int
    half: float = 0

    def __post_init__(self):
        self.half = self.width % -2


def test_z3_means_python_in_plain_code_too():
    class Checked(Span):
        __post_init__ = functools.lru_cache(0)(lambda self: 1 if self.width == 0 else 2)

    traced = on_z3(lambda n: Span(n).half + (10 if Span(n) == Span(2) else 0))
    assert [*map(traced, INPUTS)] == [0, -1, 10, -1, 0]
    with pytest.raises(StagingError, match="concrete condition"):
        on_z3(lambda n: Checked(n))


@dataclass
class Total:
    first: int
    second: int

    def __post_init__(self):
        self.first += self.second


@pytest.mark.parametrize("trace", [on_jax, on_tensorflow, on_torch])
def test_merged_numbers_are_pythons_in_plain_code_too(trace):
    def program(n):
        k, flag = 2 if n > 1 else -1, not n
        copied = [flag, flag] if trace is on_tensorflow else copy.deepcopy([flag, flag])
        power = functools.lru_cache(0)(lambda: 2**k)()
        return [Total(k, flag).first, k, copied[0] + copied[1], power]

    traced = trace(program)
    for n in INPUTS:
        assert [np.asarray(x).item() for x in traced(np.int32(n))] == program(n)
    with pytest.raises(StagingError, match="traced bools") as caught:
        trace(lambda n: Total(not n, not n).first)
    assert caught.value.at.filename == __file__
    assert "__add__" not in vars(torch._subclasses.FakeTensor)


def test_a_frameworks_settings_cannot_depend_on_the_path():
    layers = torch.nn.Sequential(torch.nn.Dropout())
    for trace, effect in [
        (on_torch, lambda: torch.manual_seed(0)),
        (on_torch, lambda: torch.default_generator.manual_seed(0)),
        (on_torch, lambda: torch.set_grad_enabled(False)),
        (on_torch, lambda: layers.eval()),
        (on_torch, layers[0].train),
        (on_tensorflow, lambda: tf.random.set_seed(0)),
        (on_jax, lambda: jax.config.update("jax_default_matmul_precision", "highest")),
    ]:
        with torch.enable_grad(), pytest.raises(StagingError, match="traced condition") as caught:
            trace(under_a_branch(effect))
        assert caught.value.at.filename == __file__
    jax.config.update("jax_default_matmul_precision", None)


def test_jax_raises_outside_its_loops():
    def program(n, key):
        k = 1
        while k < n:  # Once it has wrapped, it would never end.
            k, key = k * 4, jax.random.split(key)[0]
        return k

    def printing(n):
        k = 1
        for _ in range(n):
            k *= 10**6
            jax.debug.print("")

    converted, key = convert(program, jax_overloads), jax.random.key(0)
    (loop,) = (x for x in jax.make_jaxpr(converted)(9, key).eqns if x.primitive.name == "while")
    assert "callback" not in str(loop)
    assert jax.jit(converted)(9, key) == 16
    with pytest.raises(Exception, match="does not fit"):
        int(jax.jit(converted)(2**31 - 1, key))
    with pytest.raises(Exception, match="does not fit"):
        jax.jit(convert(printing, jax_overloads))(3)
        jax.effects_barrier()
    jax._src.dispatch.runtime_tokens.clear()  # or JAX raises it again at exit


def test_jax_checks_within_the_users_own_transformations():
    def program(x, rows):
        count = 0
        for row in rows:
            count += 2
            x = x * count + jax.vmap(lambda v: 6 // int(v))(row).sum()
        return x

    converted, rows = convert(program, jax_overloads), np.array([[1, 2], [3, 6]])
    assert jax.jit(jax.value_and_grad(converted))(1.0, rows) == (47, 8)
    with pytest.raises(Exception, match="divide by zero"):
        float(jax.jit(converted)(1.0, rows - 1))
