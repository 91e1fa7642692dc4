"""What compiled code leaves to the interpreter: objects, warnings and the user's methods."""

import contextlib
import enum
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.optimize

import numstage as ns
from programs import refused

X = np.array([3.0, -1.0, 4.0, 1.5, -5.0, 9.0])

# Memory


class Holder:
    latest = None


def _formats(holder, x, n):
    for _ in range(n):
        holder.latest = f"{x.shape} {[x[0]]!s:1000}"


def _stores_in_a_branch(holder, x, n):
    for i in range(n):
        if i % 3:
            holder.latest = [x[0], i, {"x": x * i}]


def _seeds(holder, x, n):
    for i in range(n):
        x[0] = np.random.default_rng(i).normal()


def _recurses(holder, x, n):
    if n > 1:
        rng = np.random.default_rng(n)
        _recurses(holder, x, n // 2)
        _recurses(holder, x, n - n // 2)
        x[0] += rng.normal()


def _keeps_a_window(holder, x, n):
    window = [x * 0]
    for i in range(n):
        holder.latest = x * i
        window.append(holder.latest)
        if len(window) > 50:
            window.pop(0)


@pytest.mark.parametrize(
    "function", [_formats, _stores_in_a_branch, _seeds, _recurses, _keeps_a_window]
)
def test_memory_stays_flat(function):
    compiled, holder, x, expected = ns.jit(function), Holder(), X.copy(), X.copy()
    compiled(Holder(), X.copy(), 4000)
    tracemalloc.start()
    try:
        compiled(holder, x, 4000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    function(plain := Holder(), expected, 4000)
    assert compiled.stats.stagings == 1 and peak < 100_000
    assert repr(holder.latest) == repr(plain.latest) and (x == expected).all()


# Methods that Python calls

SHOWN = 0


class Counted:
    def __init__(self, x):
        self.x, self.count = x, 0

    def __repr__(self):
        global SHOWN
        SHOWN += 1
        self.count += 1
        self.x[0] += 1
        return f"<{self.count} {self.x[0]:.1f}>" if self.x[1] > 0 else "<>"


class Formatted(Counted):
    def __format__(self, spec):
        self.count += 10
        print("formatting", spec)
        return spec


class Colour(enum.Enum):
    RED = 1

    def __str__(self):
        global SHOWN
        SHOWN += 1
        return self.name.lower()


def _shows(given, x):
    global SHOWN
    SHOWN, made = 0, Formatted(x)
    for _ in range(len(x)):
        print(x, given, made, Colour.RED, x, sep="|")
    texts = f"{given} {SHOWN} {made:a} {made!r:>12} {Colour.RED}", str(given), repr(made)
    return texts, format(made, "b"), given.count, made.count, x.sum(), SHOWN


def test_what_a_formatting_method_changes_is_seen(capsys):
    def outcomes(function):
        results = [function(Counted(x), x) for x in (X.copy(), -X, X.copy())]
        return results, capsys.readouterr().out

    assert outcomes(ns.jit(_shows)) == outcomes(_shows)


class Unstageable:
    """Its `__repr__` keeps a count, and calls `change`."""

    total = 0

    def __init__(self, x, change):
        self.x, self.change, self.items, self.n = x, change, [1], 0

    def __repr__(self):
        with contextlib.suppress(KeyError):
            CHANGES[self.change](self)
        return "<unstageable>"

    def write(self, text):
        repr(self)


CHANGES = {
    "attribute": lambda x: setattr(x, "n", x.n + 1),
    "class": lambda x: setattr(Unstageable, "total", Unstageable.total + 1),
    "global": lambda x: globals().update(SHOWN=SHOWN + 1),
    "list": lambda x: x.items.append(1),
    "array": lambda x: np.add(x.x, 1, out=x.x),
    "unread": lambda x: setattr(x, "cache", object()),
}
SHOWS = [
    lambda x: print(x),
    lambda x: print([x], {"x": (x,)}),
    lambda x: print([x for _ in x.x]),
    lambda x: "%r" % x,  # noqa: UP031
    lambda x: "{}".format(x),  # noqa: UP032
    lambda x: print("text", file=x),
]


def _shows_and_reads(show, x):
    show(x)
    return x.n + x.total + SHOWN + len(x.items) + x.x.sum()


@pytest.mark.parametrize("show", SHOWS)
def test_a_change_made_in_the_interpreter_is_refused_if_it_matters(show):
    compiled = ns.jit(_shows_and_reads)
    for change in CHANGES:
        x = Unstageable(X.copy(), change)
        if change == "unread":
            assert compiled(show, x) == _shows_and_reads(show, x)
            continue
        with pytest.raises(ns.StagingError, match="a method that Python calls here") as caught:
            compiled(show, x)
        assert caught.value.at.line == show.__code__.co_firstlineno


@refused("a method that Python calls here", X)
def test_a_change_to_an_instance_made_here_is_not_lost(x):
    made = Unstageable(x, "unread")
    print(made)
    return made


@refused("a method that Python calls here", X)
def test_a_change_to_an_item_of_a_growing_list_is_not_lost(x):
    made = [Unstageable(x, "unread") for _ in x]
    print(made)
    return made


@refused("a method that Python calls here", X)
def test_a_constant_is_not_formatted_while_staging(x):
    return "%s" % Colour.RED, SHOWN  # noqa: UP031


def test_the_users_own_standard_output():
    @ns.jit
    def prints(x):
        print("text")
        return x.n

    stream = Unstageable(X, "attribute")
    assert prints(stream) == 0
    with contextlib.redirect_stdout(Unstageable(X, "unread")):
        assert prints(stream) == 0
    with contextlib.redirect_stdout(stream), pytest.raises(ns.StagingError, match="`write`"):
        prints(stream)


def _counted(x):
    global SHOWN
    SHOWN += 1
    return x


class Level(enum.Enum):
    LOW = 1

    def __float__(self):
        return _counted(2.0)

    @classmethod
    def _missing_(cls, value):
        return _counted(cls.LOW)


COUNTED_UFUNC = np.frompyfunc(_counted, 1, 1)


def test_converting_a_constant_runs_its_method_at_every_call():
    compiled, before = ns.jit(lambda: (float(Level(1)), SHOWN)), SHOWN
    assert [compiled(), compiled()] == [(2.0, before + 1), (2.0, before + 2)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: COUNTED_UFUNC(1.0),
        lambda x: COUNTED_UFUNC(x),
        lambda x: Level(5),
        lambda x: np.float64(Level.LOW),
        lambda x: np.apply_along_axis(CountedWarning, 0, x),
        lambda x: scipy.optimize.brentq(_counted, -1, 1),
    ],
)
def test_staging_never_runs_the_users_code_through_a_library(function):
    before = SHOWN
    with pytest.raises(ns.StagingError):
        ns.jit(function)(X)
    assert before == SHOWN


class CountedWarning(Warning):
    def __init__(self, message):
        global SHOWN
        SHOWN += 1


@pytest.mark.filterwarnings("ignore")
def test_a_warning_that_changes_a_global():
    @ns.jit
    def warns():
        warnings.warn("old", CountedWarning, stacklevel=1)
        return SHOWN

    with pytest.raises(ns.StagingError, match="a method that Python calls here"):
        warns()


# Warnings


def _warn(level):
    warnings.warn("old", DeprecationWarning, stacklevel=level)
    return 1


def _comprehensions(x, level):
    total = sum([_warn(level) for _ in x if _warn(level) for _ in range(_warn(level))])
    ones = (_warn(level) for _ in x)
    for one in ones:
        total += one + _warn(level)
    total += len([[warnings.warn("new", stacklevel=level) for _ in x] for _ in x])
    total += sum(map(lambda _: _warn(level), (_warn(level) for _ in x)))
    total += sum(one for one in (_warn(level) for _ in x))
    return total + len(list(_warn(level) for _ in x))


def _descends(x, level, at=0):
    if at == len(x):
        return _warn(level)
    if x[at] > 0:
        return _descends(x, level, at + 1) + _warn(level)
    return sum([_descends(x, level, at + 1) for _ in range(2)])


@pytest.mark.parametrize("level", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("function", [_comprehensions, _descends])
def test_stacklevel_counts_every_frame(function, level):
    def places(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            function(X[:4], level)
        return [(x.filename, x.lineno) for x in caught]

    plain, compiled = map(places, (function, ns.jit(function)))
    assert compiled == plain


def test_an_enums_comparisons_are_never_built_in():
    sign = [1]

    class Level(enum.Enum):
        LOW, HIGH = 1, 2

        def __lt__(self, other):
            return sign[0] * self.value < sign[0] * other.value

    is_less = ns.jit(lambda: (Level.LOW,) < (Level.HIGH,))
    assert is_less()
    sign[0] = -1
    assert not is_less()
    with pytest.raises(ns.StagingError, match="comparison methods"):
        ns.jit(lambda: sorted([Level.HIGH, Level.LOW]))()


def test_a_trial_call_prints_nothing(tmp_path):
    script = tmp_path / "fit.py"
    script.write_text(
        "import numpy as np, numstage as ns\n"
        "print(ns.jit(lambda x: np.polyfit(x, 2 * x + 1, 1))(np.arange(5.0)))"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "[2. 1.]\n"
