"""Conversion: under the default hooks it is Python, and other hooks see what they are promised."""

import ast
import asyncio
import contextlib
import functools
import gc
import linecache
import sys
import traceback
import weakref
from os import environ
from types import SimpleNamespace

import pytest

from numstage.conversion import (
    ALL,
    For,
    If,
    Journalled,
    SourceError,
    Transformer,
    control_flow,
    convert,
    converted_source,
    data,
    defaults,
    differences,
    functions,
    is_converted,
    isolate,
    logical_ops,
    swap,
    variables,
)


@pytest.fixture
def load(tmp_path):
    """Import some text as the module in `tmp_path / "loaded.py"`."""

    def load(text):
        path = tmp_path / "loaded.py"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        namespace = {"__name__": "loaded"}
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), namespace)
        return SimpleNamespace(**namespace)

    return load


# Each program is the body of `f(n, log)`, run with n = 0 ... 4. `log(x)` records x and returns it.

PRELUDE = """\
import asyncio, contextlib, math
counter = 0
@contextlib.contextmanager
def failing_exit():
    yield
    raise KeyError("exit")
class Noisy:
    def __init__(self, log, value): self.log, self.value = log, value
    def __bool__(self): return bool(self.log(self.value))
"""

PROGRAMS = """
# unbound after an empty loop
for i in range(n): pass
return i

# del
x = 1
if n: del x
if n == 2: del x
return x

# unbound in an enclosing function
def read(): return x
if n: x = n
return read()

# unbound as seen by a comprehension
if n: x = n
return [x for _ in 'a']

# dead code still binds
return counter
counter = 1

# global and nonlocal
counter = 'local'
def bump():
    global counter
    counter = n
    def inner(): return counter
    return inner()
def rename():
    nonlocal counter
    counter += '!'
rename()
return bump(), counter

# undefined global
global missing
if n == 1: del missing
return missing if n else len

# targets and their order
a = log(['p', 'q'])[log(0)] = log(n)
b, (c, *d), *[e, *g] = log((1, (2, 3, 4), 5, 6))
box = Noisy(log, [1]); box.value[log(0)] += log(2); *box.value, h = range(n)
k: Undefined = 3; m: int
return a, b, c, d, e, g, box.value, h, k

# break, continue and else
for i in range(4):
    for j in range(4):
        if j == i: continue
        if log(j) > n:
            if j % 2: break
            log('even')
        log((i, j))
    else:
        if i > 1: break
        continue
    if i == n: return 'inner'
else:
    log('else')
return i, j

# while
while log(n) < 3:
    n += 1
    if n == 2: break
else:
    return 'else'
while True:
    n += 1
    if n % 2:
        if n % 3: continue
        return n
    log(n)

# a break fetches no further item
items = iter(range(5))
for i in items:
    if i == n: break
return list(items)

# falling off the end
if n > 2:
    if n > 3: return 'big'
    log('three')
elif n: return
log('end')

# jumps out of try
for i in range(4):
    try:
        if i == n: continue
        if i > 2: return log('return')
        log(1 // (n - 1))
    except ZeroDivisionError as error:
        log(repr(error))
        if i: break
    else: log('else')
    finally: log('finally')
    log('after')
return error

# jumps out of finally
for i in range(3):
    try:
        if n == 1: return 'lost'
        1 // n
    finally:
        if i < 2: continue
return 'end'

# a failing clean-up cancels a jump
for i in range(2):
    with contextlib.suppress(KeyError), failing_exit():
        if n == 0: return 'lost'
        if n == 1: break
    try:
        try:
            if n == 2: return 'lost'
            if n == 3: continue
        finally: raise KeyError
    except KeyError: log('caught')
    log(i)
return 'end'

# with suppresses
with contextlib.suppress(ZeroDivisionError) as nothing:
    return 1 // n, nothing

# raise
try:
    if n: raise ValueError(n) from None
except ValueError:
    if n > 2: raise
try: raise ExceptionGroup('g', [KeyError()])
except* KeyError as group: log(len(group.exceptions))
assert log(n), log('message')
assert n > 1

# match
kind = Noisy
for subject in [[n, 2, 3], {'k': n, 'z': 0}, Noisy(log, n), math.pi, None]:
    match subject:
        case [x, *rest] if x > 1 and log(rest): continue
        case {'k': 1 | 2 as x, **rest}: return x, rest
        case kind(value=3): break
        case math.pi: log('pi')
        case other: log(type(other).__name__)
return x, rest

# logic
a, b = Noisy(log, n % 2), Noisy(log, n // 2)
if a and not b or log('last') is None: log('taken')
log((a or b) is a); log(not a); log(log(n) not in log([1, 2]))
return log(0) < log(n) <= log(2) != log(n) in log([1]), 'x' if (a if n else b) else 'y'

# walrus
while (n := n - 1) > 0 and (m := n): log(m)
return [last := i + n for i in range(3) if (seen := i)], last, seen, (lambda: (n := 9))(), n

# comprehensions
x = 'outer'
late = [lambda: x for x in range(n)]
pairs = {log(k): log(v) for k, *v in ['ab', 'cde'] for _ in range(n) if k if v}
return [g() for g in late], pairs, {x for x in x}, [[y for y in range(x)] for x in range(n)], x

# generator expressions are lazy
lazy = (log(i) * n for i in log(range(3)) if i)
n += 1; log('made'); log(next(lazy))
(i for i in (range(1) if n > 1 else None))
return list(lazy)

# generators and coroutines
def count():
    for i in range(n):
        if (yield i) or i == 2: return
async def each():
    for i in count(): yield i
async def main():
    return [i async for i in each() if i and await asyncio.sleep(0, True)], [i for i in 'ab']
return list(count()), asyncio.run(main()), list((lambda: (yield n))())

# calls
def g(a, /, b=log(n), *rest, c=log('c'), **more): return a, b, rest, c, more
log(g(*[1, 2, 3], c=4, **{'a': 5}))
try: g(1, c=1, **{'c': 2})
except TypeError: return g(0)

# definitions keep their names
def twice(g): return log(g.__name__) and g
if n:
    @twice
    def g(x: log(int)) -> n:
        'Doc.'
        return lambda: x
    class C:
        def m(self): pass
    return g.__qualname__, g.__doc__, g.__annotations__, g(1).__qualname__, C.m.__qualname__, str(C)

# classes
x = 'function'
class A:
    x = 'class'; y: int = n; __private = [x + c for c in x[:1]]
    z = x if n else counter and 0
    def who(self, __p=1): return x, self.__private, __p
class B(A):
    def who(self):
        if n: return super().who(), __class__.__name__
return B().who(), A.z, A.__annotations__

# imports
import os.path, math as m
if n: from os import sep as s
return os.path.sep, m.pi, s

# f-strings
stack = [1, 'é', n]
return f'{stack} {stack.pop()!r:>{n + 1}} {stack!a}{n=:03}' f'', f'{{}}'

# builtins that look at the frame
if n: x = 1
return sorted(locals()), dir(), eval('n + math.e'), globals()['__name__'], vars()['n']
"""
if sys.version_info >= (3, 12):
    PROGRAMS += """
# type parameters
bound = int
def g[T: bound](x: T) -> T: return T.__bound__, x
class C[U]:
    v = n
    def m[V](self, x: v): return U.__name__
type Alias[W] = list[bound]
return g(n), g.__qualname__, C().m(0), C.m.__annotations__, C.__qualname__, Alias.__value__
"""
BODIES = dict(program.split("\n", 1) for program in PROGRAMS.split("\n# ")[1:])


def outcome(function, n):
    events = []

    def log(value):
        events.append(repr(value))
        return value

    try:
        return function(n, log), events
    except Exception as error:
        return type(error), str(error), events


@pytest.mark.parametrize("name", BODIES)
def test_the_defaults_are_python(name, load):
    body = "".join(f"    {line}\n" for line in BODIES[name].splitlines())
    f = load(f"{PRELUDE}def f(n, log):\n{body}").f
    expected = [outcome(f, n) for n in range(5)]
    for transformers in [[], *([each] for each in ALL), [data, logical_ops], ALL[::-1]]:
        converted = convert(f, defaults, transformers)
        assert [outcome(converted, n) for n in range(5)] == expected, transformers


@pytest.mark.parametrize("keyword", ["if", "elif"])
def test_long_chains_of_returns(keyword, load):
    arms = "".join(f"    {keyword} n == {i}:\n        return {-i}\n" for i in range(1, 201))
    f = load(f"def f(n):\n    if n == 0:\n        return 0\n{arms}    return 'none'\n").f
    assert [convert(f, None)(n) for n in (0, 17, 200, 201)] == [0, -17, -200, "none"]
    assert len(converted_source(f)) < 400 * 200


# What the hooks see


def watch(function, *hooks, args=(), transformers=ALL):
    """The calls to `hooks`, as (name, *arguments), during one run of `function`."""
    calls = []

    def spy(name, *arguments):
        calls.append((name, *arguments))
        return getattr(defaults, name)(*arguments)

    overloads = SimpleNamespace(**{name: functools.partial(spy, name) for name in hooks})
    convert(function, overloads, transformers)(*args)
    return calls


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for i in n:\n  if i: n = 1\n return n", []),
        ("if n: raise ValueError\n return n", []),
        ("if n: return 1\n if n: return 2\n return 3", ["result"]),
        ("for i in n:\n  if i: continue\n  n = 1", []),
        ("for i in n:\n  if i: break\n  n = 1\n else: n = 2", ["looping_1"]),
        ("for i in n:\n  for j in n:\n   if j: return j\n return 0", ["running", "result"]),
        ("for i in n:\n  if i:\n   if n: continue\n  n = 1", ["in_trip_1"]),
    ],
)
def test_flags_are_few(body, expected, load):
    f = load(f"def f(n):\n {body}\n").f
    names = [name for _, name in watch(f, "init", args=[()])]
    assert [name[4:] for name in names if name.startswith("_ns_")] == expected


def test_an_endless_loop_does_not_return_none():
    def f(n):
        while True:
            if n:
                return n

    assert "None" not in converted_source(f)


def test_writes_names_the_functions_own_variables():
    def f(n):
        for i in range(n):
            squares = [(last := j * j) for j in range(i)]
        return squares, last

    assert watch(f, "for_stmt", args=[3])[0][-1] == ("i", "squares", "last")


def test_outer_variables_reach_the_hooks():
    scale = 2

    def f():
        return abs(scale)

    assert watch(f, "capture", "global_variable") == [
        ("capture", "scale", f.__closure__[0]),
        ("global_variable", "abs", globals()),
    ]
    assert watch(f, "capture", "read", transformers=[control_flow]) == []


def test_overloads_may_know_only_their_own_variables():
    overloads = SimpleNamespace(
        init=lambda name: [], assign=list.append, read=lambda history: history[-1]
    )
    assert convert(lambda x: abs(x), overloads, [variables])(-3) == 3


def test_truth_is_asked_only_where_the_value_is_unused():
    def f(a, b):
        value = a or b
        if a or not b or 0 < b < 1:
            return value

    assert [value for _, value in watch(f, "truth", args=[[], 2])] == [[], 2, True, False]


def test_comprehensions():
    def f():
        return {x: y for x in "ab" if x for y in "c"}

    [(_, kind, first, clauses, element)] = watch(f, "comprehension")
    assert (kind, first, element()) == (dict, "ab", ("b", "c"))
    assert [type(clause) for clause in clauses] == [For, If, For]
    assert len(watch(f, "for_stmt")) == 3


def test_data():
    def f(z):
        _, *rest = [z.real, 2]
        return f"{rest[0]!r:>{z}}."

    assert watch(f, "attributes", "items", "display", "format_string", args=[3]) == [
        ("attributes", 3),
        ("display", [3, 2]),
        ("display", [2]),
        ("items", [2]),
        ("format_string", (">", (3, None, ""))),
        ("format_string", ((2, "r", ">3"), ".")),
    ]


def test_opaque_constructs_are_announced():
    def f():
        import math

        class Empty:
            pass

        def generator():
            yield

        async def coroutine():
            pass

        with contextlib.nullcontext():
            try:
                match math.pi:
                    case _:
                        return list(generator()), asyncio.run(coroutine()), locals()
            finally:
                pass

    seen = [construct for _, construct in watch(f, "opaque")]
    assert seen == ["import", "class", "try", "match", "yield", "async", "frame"]


def test_decorators_are_calls_and_nested_functions_are_converted():
    def f():
        @functools.cache
        def g():
            pass

        return g.__wrapped__, lambda: 1

    assert [call[1] for call in watch(f, "call", transformers=[functions])] == [functools.cache]
    converted = convert(f, None)
    assert all(map(is_converted, [converted, *converted()]))
    assert not any(map(is_converted, [f, *f(), len]))
    with pytest.raises(ValueError, match="already converted"):
        convert(converted, None)


def test_a_users_own_transformer():
    negate = Transformer("negate", {ast.Constant: lambda node, site: site.constant(-node.value)})
    assert convert(lambda: abs(2) + 1, None, [*ALL, negate])() == 1


def test_swapping_goes_by_identity():
    def f(a, b):
        largest, min = max, abs
        return largest(a, b), min(a)

    assert convert(f, SimpleNamespace(call=swap({max: min, min: max})))(-1, 2) == (-1, 1)


def test_isolation_lets_a_hook_run_both_sides():
    class BothSides(Journalled):
        requires = (variables,)

        def if_stmt(self, test, body, orelse, writes):
            for slot, values in differences([isolate(body), isolate(orelse)]):
                slot.set(values)

    def f(x):
        y = z = 0
        if x:
            x, y = 1, 2
        else:
            y = x + 1
        return x, y, z

    assert convert(f, BothSides(), [control_flow])(5) == ([1, 5], [2, 6], 0)


def test_frames_show_the_users_lines(load):
    f = load("def f(x):\n  for i in x:\n    if (i and\n        x.get(\n 1)):\n      pass\n").f
    with pytest.raises(AttributeError) as caught:
        convert(f, None)([1])
    frames = [each for each in traceback.extract_tb(caught.tb) if "loaded.py" in each.filename]
    assert [(each.name, each.lineno) for each in frames] == [("f", 2), ("f", 3), ("f", 4)]
    assert (frames[-1].colno, frames[-1].end_colno) == (8, 13)


# Finding the source


class Base:
    def describe(self):
        return "base"


class Derived(Base):
    __secret = "!"

    def describe(self, times=2, *, text="""
at the margin"""):  # fmt: skip
        assert times > 0, "pytest rewrites this statement"
        return [super().describe() + self.__secret * times + text, environ.get("", "")]


def test_a_method():
    assert convert(Derived.describe, None)(Derived()) == Derived().describe()
    assert convert(Derived().describe, None)(1) == Derived().describe(1)


def test_lambdas_on_one_line():
    table = {
        "first": lambda x: x + 1, "second": lambda x: x + 1.0, "third": (lambda: lambda x: -x)(),
    }  # fmt: skip
    assert [repr(convert(f, None)(1)) for f in table.values()] == ["2", "2.0", "-1"]


def test_a_wrapper_is_converted_and_not_what_it_wraps():
    @functools.wraps(abs)
    def wrapper(x):
        return "wrapper"

    converted = convert(wrapper, None)
    assert (converted(1), converted.__name__) == ("wrapper", "abs")


def test_unusual_files(load):
    text = "\ufeffif 1:\r\n\tdef f(é):\r\n\t\treturn 'ü' + é + '''\r\n'''\r\n"
    assert convert(load(text).f, None)("x") == "üx\n"


def test_postponed_annotations_stay_text(load):
    f = load("from __future__ import annotations\ndef f():\n def g(x: a.b): pass\n return g").f
    assert convert(f, None)().__annotations__ == {"x": "a.b"}


def test_a_notebook_cell(monkeypatch):
    cell, namespace = "import math\ndef f(x):\n    return math.floor(x)\n", {}
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), namespace)
    before = dict(namespace)
    assert convert(namespace["f"], None)(1.5) == 1
    assert namespace == before


def test_no_source():
    with pytest.raises(SourceError, match="define the function in a file"):
        convert(eval("lambda: 1"), None)
    with pytest.raises(TypeError, match="written in Python"):
        convert(len, None)


@pytest.mark.parametrize("edited", ["def f(x):\n    return x + 1.0\n", "def f(x:\n", "pass\n"])
def test_edited_source_is_refused(edited, load):
    f = load("def f(x):\n    return x + 1  \n").f
    with open(f.__code__.co_filename, "w") as file:
        file.write(edited)
    with pytest.raises(SourceError, match="reload the module"):
        convert(f, None)


def test_a_reloaded_module_is_read_again(load):
    assert convert(load("def f(): return 1\n").f, None)() == 1
    assert convert(load("def f(): return 22\n").f, None)() == 22


def test_code_is_cached_weakly(load):
    make = load("def make(k):\n    return lambda: k\n").make
    one, two = convert(make(1), None), convert(make(2), defaults)
    assert (one(), two()) == (1, 2)
    assert one.__code__ is two.__code__
    code = weakref.ref(one.__code__)
    del make, one, two
    gc.collect()
    assert code() is None


def test_hooks_see_what_is_caught_and_what_is_matched_against_numbers():
    def f(x):
        match x:
            case "a" | [_] | None:
                pass
        try:
            match [x]:
                case [int()]:
                    raise KeyError
        except KeyError:
            return x

    seen = []
    hooks = SimpleNamespace(
        caught=lambda: seen.append(type(sys.exception())), matched=lambda x: seen.append(x) or x
    )
    assert (convert(f, hooks, [control_flow])(3), seen) == (3, [[3], KeyError])
