"""Classes, functions, exceptions and outside state in compiled code."""

import dataclasses
import enum
import functools
import logging
import math
import random
import sys
import time
import types
import warnings
from dataclasses import InitVar, dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from scipy.cluster.vq import kmeans2

import numstage as ns
from programs import refused, same, same_or_refused, scenario

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])

# Records


@dataclass(frozen=True, order=True)
class Point:
    x: float
    y: float = 0.0

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Point(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1.0 * self

    def __iter__(self):
        return iter((self.x, self.y))

    def __abs__(self):
        return math.hypot(self.x, self.y)


@dataclass
class Tally:
    scale: InitVar[float]
    seen: list = field(default_factory=list)
    total: float = field(init=False, default=0.0)

    def __post_init__(self, scale):
        self.weight = 2 * scale


class NamedTally(Tally):
    def __init__(self, name):
        super().__init__(1.5)
        self.name = name


@same((Point(1.0), X), (Point(2.0, 1.0), X[:0]))
def test_dataclass_as_loop_state(p, x):
    for v in x:
        p = dataclasses.replace(p, y=float(v)) + v * Point(1.0, 2.0)
    a, b = -p
    return p, a + b, abs(p), p == Point(2.0, 1.0), p != Point(2.0, 1.0), p < Point(3.0), 1.0 in p


@same(X)
def test_generated_init(x):
    tally = NamedTally("a")
    for v in x:
        tally.seen.append(v * tally.weight)
    return tally, Tally(x[0])


@same(Point(1.0))
def test_frozen(p):
    p.x = 2.0


class Vector(NamedTuple):
    x: float
    y: float = 1.0

    def __add__(self, other):
        print("adding")
        return Vector(self.x + other.x, GRAVITY * (self.y + other.y))


GRAVITY = 1.0


@scenario
def test_operator_of_a_named_tuple(jit):
    global GRAVITY

    @jit
    def move(v, n):
        for _ in range(n):
            v += Vector._make((0.5, 2.0))._replace(x=1.0)
        return v, Vector(n)._asdict()

    GRAVITY = 1.0
    first = move(Vector(0.0), 2)
    GRAVITY = 3.0
    return first, move(Vector(0.0), 2)


# Plain classes


class Base:
    factor = 2.0

    def __eq__(self, other):
        return self.factor == other.factor

    @classmethod
    def make(cls):
        return cls()


class Model(Base):
    @classmethod
    def make(cls):
        made = super().make()
        made.factor = 3.0
        return made

    @functools.cached_property
    def table(self):
        print("computing")
        return np.arange(3) * self.factor

    @ns.jit
    def apply(self, x, *, shift=0.0):
        return x * self.factor + shift


@same((Model(), X))
def test_methods(model, x):
    other = Model.make()
    return other.apply(x, shift=1.0), model != Model(), model != other, model.table + model.table


def test_compiled_method():
    assert Model().apply(2.0) == 4.0 and Model.make().apply(x=2.0, shift=1) == 7.0


class Blank:
    pass


@same((Blank(), X), (Blank(), -abs(X)))
def test_hasattr_of_what_some_paths_set(state, x):
    for v in x:
        if v > 0 and not hasattr(state, "first"):
            state.first = v
    return getattr(state, "first", None)


@scenario
def test_equality_of_instances_is_identity(jit):
    a, b = Blank(), Blank()
    equal = jit(lambda p, q: p == q)
    return equal(a, b), equal(a, a), equal(b, a)


@same(X)
def test_namespace_as_result(x):
    return types.SimpleNamespace(total=x.sum())


class Kind(enum.IntEnum):
    WALL = 1
    FLUID = 2


@same(np.array([1, 2, 2]))
def test_int_enum(cells):
    count = 0
    for cell in cells:
        if cell == Kind.FLUID:
            count += Kind.WALL
    return count, cells != Kind.WALL, cells.astype(np.int8) + Kind.WALL


NUMBERS = int | float


@same(1, X)
def test_isinstance_of_a_union(x):
    return isinstance(x, NUMBERS), isinstance(x, list | np.ndarray)


# Outside state


@scenario
def test_attribute_that_appears_later(jit):
    class Options:
        pass

    module = types.ModuleType("settings")
    read = jit(lambda: (getattr(Options, "scale", 1), getattr(module, "shift", 0)))
    first = read()
    Options.scale, module.shift = 2, 5
    return first, read()


@scenario
def test_import_inside(jit):
    module = sys.modules["imported_settings"] = types.ModuleType("imported_settings")

    @jit
    def scaled(x):
        import numpy.linalg
        from imported_settings import WEIGHTS

        return numpy.linalg.norm(x * WEIGHTS)

    module.WEIGHTS = np.ones(6)
    seen = [scaled(X)]
    module.WEIGHTS[0] = 0
    seen.append(scaled(X))
    module.WEIGHTS = 2.0
    seen.append(scaled(X))
    del sys.modules["imported_settings"]
    return seen


@scenario
def test_captured_methods(jit):
    buffer, log = np.zeros(3), []
    fill, note = buffer.fill, log.append

    @jit
    def run(x):
        if x > 0:
            fill(x)
            note(x)

    run(-1.0)
    before = buffer.copy()
    run(2.0)
    return before, buffer, log


@scenario
def test_defaults(jit):
    def remember(x, seen=[], *, scale=1.0):  # noqa: B006
        seen.append(x * scale)
        return len(seen)

    run = jit(lambda x: remember(x))
    counts = [run(1.0), run(2.0)]
    remember.__kwdefaults__["scale"] = 3.0
    return [*counts, run(2.0)], remember.__defaults__


@scenario
def test_decorated(jit):
    calls = [0]

    def counted(function):
        @functools.wraps(function)
        def wrapper(*args, **keywords):
            calls[0] += 1
            return function(*args, **keywords)

        return wrapper

    total = counted(np.sum)
    run = jit(counted(lambda x, *rest, **options: total(x, *rest, **options)))
    return run(X), run(X, 0, keepdims=True), run(X), calls


@functools.lru_cache
def _cached(n):
    return n


@refused("cached function", 1)
def test_lru_cache(n):
    return _cached(n)


@refused("time")
def test_clock():
    return time.time()


@refused("not supported")
def test_error_in_the_standard_library_points_at_the_user():
    return random.uniform(0, 1)


# Exceptions

STOP = ValueError("stop")


@same(X, -X, X * 0)
def test_raise_of_a_class_or_a_global(x):
    if x[0] < 0:
        raise AssertionError
    if x[0] == 0:
        raise STOP
    return x


@same(1, 2)
def test_exception_made_before_it_is_raised(k):
    error = (KeyError if k == 1 else IndexError)("%d" % k)  # noqa: UP031
    if isinstance(error, LookupError):
        raise error from None


@same_or_refused(())
def test_builtin_with_a_parameter_that_ours_lacks():
    return str(b"a", "ascii")


@same(1)
def test_wrong_arguments(k):
    return Point(k, k, k)


def test_warning():
    @ns.jit
    def check(x):
        if x[0] > 0:
            warnings.warn(f"{x[0]} is large", RuntimeWarning, stacklevel=2)

    with pytest.warns(RuntimeWarning, match="3.0 is large") as caught:
        check(-X), check(X)
    assert [warning.filename for warning in caught] == [__file__]


def _warn(level):
    warnings.warn("old", DeprecationWarning, stacklevel=level)


@pytest.mark.parametrize("level", [0, 1, 2, 3, 4])
def test_a_warning_is_placed_by_its_stacklevel(level):
    def inner(x, level):
        for item in x[:2]:
            if item > 0:
                _warn(level)

    def places(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            function(X, level)
        return [(x.filename, x.lineno) for x in caught]

    plain, compiled = map(places, (inner, ns.jit(inner)))
    assert compiled == plain


@same((X,), (X * np.nan,))
def test_a_string_that_is_never_used_can_still_fail(x):
    label = "%d" % x[0] if x[1] != 0 else ""  # noqa: UP031
    return label if x[0] > 0 else None


@scenario
def test_scipy_is_told_to_raise(jit):
    seen = []
    for function in (lambda x: scipy.special.gammaln(x), lambda x: scipy.special.logit(x - 2)):
        fast = jit(function)
        for action in ("ignore", "raise", "ignore"):
            with scipy.special.errstate(singular=action):
                for x in (X * 0, X * 0 + 2.5):
                    try:
                        seen.append(fast(x))
                    except scipy.special.SpecialFunctionError:
                        seen.append("raised")
    return seen


# Branches that the arguments decide


@same((X, 0), (X, 1), (X, 2))
def test_unlike_sides(x, mode):
    y = x if mode == 0 else x.astype(np.int32) if mode == 1 else x[:, None]
    for _ in range(len(x)):
        y = y + y
    return y


@same((X, 0))
def test_unsupported_code_that_this_call_skips(x, verbose):
    if verbose > 0:
        logging.getLogger().info(time.time())
    return x + 1


# Functions that run in the interpreter


@same_or_refused(np.array([0.0, 1.0, 2.0, 0.0]))
def test_interpreted_view(x):
    np.trim_zeros(x)[0] = 5.0


@same_or_refused((np.random.default_rng(0), 6))
def test_interpreted_change_to_a_list(rng, n):
    items = [0, 1, 2, 3, 4, n]
    rng.shuffle(items)
    return items


@scenario
def test_trial_call_leaves_the_global_stream(jit):
    np.random.seed(0)
    return jit(lambda x: kmeans2(x, 2, minit="points")[0])(X), np.random.rand()


def test_trial_call_writes_no_file(tmp_path):
    path, matrix = str(tmp_path / "x.npy"), scipy.sparse.eye(2)
    for save in (lambda x: np.save(path, x), lambda x: scipy.sparse.save_npz(path, matrix)):
        with pytest.raises(ns.StagingError):
            ns.jit(save)(X)
    assert not list(tmp_path.iterdir())


# Where the source is


def test_ipython_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shells = pytest.importorskip("IPython.core.interactiveshell")
    shell = shells.InteractiveShell(user_module=types.ModuleType("notebook"))
    cells = [
        "import numpy as np, numstage as ns\ndef helper(x):\n    return np.sum(x)",
        "%time pass\n@ns.jit\ndef f(x):\n    return helper(x) + 1\nseen = [f(np.ones(2))]",
        "helper = lambda x: x[0]\nseen.append(f(np.ones(2)))",
    ]
    for cell in cells:
        shell.run_cell(cell).raise_error()
    assert shell.user_ns["seen"] == [3.0, 2.0]


def test_no_source():
    with pytest.raises(ns.StagingError, match="define the function in a file"):
        ns.jit(eval("lambda x: x"))(1)
