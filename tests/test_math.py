"""Every loop of every scalar function, against NumPy and against higher precision."""

import ctypes
import itertools

import mpmath
import numpy as np
import pytest
from scipy import special

from numstage.codegen.llvm import F64, I64, PTR, Module, make_complex, part_dtype
from numstage.codegen.machine import Library
from numstage.codegen.math import apply, cast, supports

DTYPES = [np.dtype(code) for code in "?bhilBHILfdFD"]
FLOATS = [np.dtype("f"), np.dtype("d")]
WIDTHS = [1, 2, 3, 4, 6, 8, 16, 32, 64]
UFUNCS = {
    ufunc.__name__: ufunc
    for ufunc in [*vars(np).values(), np._core.umath.clip]
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None
}


@pytest.fixture(autouse=True)
def _no_float_warnings():
    with np.errstate(all="ignore"):
        yield


# Running a function over arrays


def load(pointer, dtype, lanes):
    if dtype.kind != "c":
        return pointer.load(dtype, lanes=lanes)
    pairs = pointer.load(part_dtype(dtype), lanes=2 * lanes)
    return make_complex(*(pairs.shuffle(list(range(part, 2 * lanes, 2))) for part in (0, 1)))


def store(pointer, value):
    if value.dtype.kind != "c":
        pointer.store(value)
    elif value.lanes == 1:
        pointer.store(value.real)
        pointer.store(value.imag, value.dtype.itemsize // 2)
    else:
        order = [lane + part for lane in range(value.lanes) for part in (0, value.lanes)]
        pointer.store(value.real.shuffle(order, value.imag))


def compile_loop(function, dtypes, lanes):
    """`function` on registers, as a function on arrays."""
    module = Module()
    code = module.function("loop", None, I64, PTR, *[PTR] * len(dtypes))
    size, target, *sources = code.parameters
    with code.count(0, size, lanes) as i:
        result = function(*(load(p.offset(i, t), t, lanes) for p, t in zip(sources, dtypes)))
        store(target.offset(i, result.dtype), result)
    code.ret()
    library = Library(module)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(dtypes)))

    def run(*arrays):
        size = len(arrays[0])
        padded = [np.pad(array, (0, -size % lanes)) for array in arrays]
        out = np.empty(len(padded[0]), result.dtype)
        signature(library.addresses["loop"])(size, *(x.ctypes.data for x in [out, *padded]))
        return out[:size]

    return run


def evaluate(function, *arrays, widths=(1, 4)):
    """The result of a function or a named ufunc, which must be the same at each width."""
    write = (lambda *operands: apply(function, *operands)) if type(function) is str else function
    dtypes = [array.dtype for array in arrays]
    first, *others = (compile_loop(write, dtypes, lanes)(*arrays) for lanes in widths)
    for other in others:
        assert_close(other, first, arrays)
    return first


def parts(array):
    """A row for each element, with its one or two real parts."""
    return np.ascontiguousarray(array).view(array.real.dtype).reshape(len(array), -1)


def assert_close(actual, expected, operands, ulps=0, scale=None, signed_zeros=True):
    """NaN, infinities and the signs of zeros agree, and the rest are within `ulps` of `scale`."""
    assert actual.dtype == expected.dtype
    a, b = parts(actual), parts(expected)
    good = a == b
    if a.dtype.kind == "f":
        if ulps:
            size = abs(b) if scale is None else np.fmax(abs(b), scale[:, None])
            good |= np.isfinite(b) & (abs(a - b) <= ulps * np.spacing(size))
        if signed_zeros:
            good &= (a != 0) | (b != 0) | (np.signbit(a) == np.signbit(b))
        good |= np.isnan(a) & np.isnan(b)
    wrong = np.flatnonzero(~good.all(axis=1))
    cases = [([x[i] for x in operands], actual[i], expected[i]) for i in wrong[:5]]
    assert not cases, f"{len(wrong)} wrong, as (operands, actual, expected): {cases}"


# Operands


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = np.array([0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, -1, -2, -7]).astype(dtype)
        return np.append(small, np.array([info.min, info.min + 1, info.max // 2, info.max], dtype))
    if dtype.kind == "c":
        values = [0.0, -0.0, 1, -1, 0.5, 2, 3, -4, np.inf, -np.inf, np.nan]
        return np.array([complex(x, y) for x in values for y in values], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-20, 0.1, 0.5, 1 - info.epsneg, 1, 1.5, 2]
    sizes += [2.5, 3, np.pi, 89, 104, 710, 746, 1 / info.eps + 1, 1e30, info.max, np.inf, np.nan]
    return np.array(sizes + [-size for size in sizes], dtype)


def any_bits(rng, dtype, count):
    values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    return np.where(np.isnan(values), dtype.type(1), values)


def samples(rng, dtype, count=300):
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind == "c":
        return (2 * rng.normal(size=2 * count)).view(complex).astype(dtype)
    moderate = 10 * rng.normal(size=count // 2)
    moderate = moderate if dtype.kind == "f" else moderate.astype(int)
    return rng.permutation(np.append(moderate.astype(dtype), any_bits(rng, dtype, count // 2)))


def operands_for(dtypes):
    """Every combination of edge values, and then random ones."""
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*(edges(dtype)[:: 1 if len(dtypes) < 3 else 3] for dtype in dtypes))
    return [np.append(grid, samples(rng, dtype)) for grid, dtype in zip(grids, dtypes)]


def loops_of(ufunc):
    loops = (tuple(map(np.dtype, types.split("->")[0])) for types in ufunc.types)
    return list(dict.fromkeys(loop for loop in loops if all(dtype in DTYPES for dtype in loop)))


def numpy_scalarwise(function, *arrays):
    """NumPy's vector loops may fuse or convert differently. Reversed arrays take its plain ones."""
    return function(*(array[::-1] for array in arrays))[::-1]


# Against NumPy

# Worst error in ULP, and the interval where the function is most delicate.
ACCURACY = {
    "exp": (1.2, -750, 750),
    "exp2": (1.3, -1080, 1030),
    "expm1": (2.2, -1, 1),
    "log": (1.3, 0.5, 2),
    "log2": (1.6, 0.5, 2),
    "log10": (2, 0.5, 2),
    "log1p": (1.5, -1, 1),
    "sin": (2.2, -1e5, 1e5),
    "cos": (2.2, -1e5, 1e5),
    "tan": (4, -1e5, 1e5),
    "arcsin": (2.5, -1, 1),
    "arccos": (1.5, -1, 1),
    "arctan": (2, -3, 3),
    "arctan2": (2.5, -3, 3),
    "sinh": (2.5, -2, 2),
    "cosh": (2, -2, 2),
    "tanh": (3, -1, 1),
    "arcsinh": (2, -2, 2),
    "arccosh": (2.5, 1, 2),
    "arctanh": (2.5, -1, 1),
    "cbrt": (1.2, -8, 8),
    "hypot": (1.3, -2, 2),
    "power": (1.2, 0, 20),
    "erf": (1.5, -6, 6),
    "erfc": (3.5, -1, 28),
}
ROUNDED = {*ACCURACY, "float_power", "logaddexp", "logaddexp2"}
ROUNDED_IF_COMPLEX = {"multiply", "square", "absolute", "sign", "sqrt"}
# NumPy's own choice between 0.0 and -0.0 depends on the length and strides of the arrays.
EITHER_ZERO = {"fmax", "fmin", "clip"}


@pytest.mark.parametrize("name", sorted(UFUNCS))
def test_every_loop_matches_numpy(name):
    for loop in loops_of(UFUNCS[name]):
        assert supports(name, loop)
        kind, operands = loop[0].kind, operands_for(loop)
        if name == "power" and kind == "i":
            operands[1] &= np.iinfo(loop[1]).max
        expected = numpy_scalarwise(UFUNCS[name], *operands)
        ulps, scale = 0, None
        if kind == "f" and name in ROUNDED:
            # A sum of logarithms may cancel, in NumPy as here.
            ulps, scale = 4, abs(np.fmax(*operands)) if name.startswith("logadd") else None
        elif kind == "c" and name in ROUNDED | ROUNDED_IF_COMPLEX:
            ulps = 64 if "power" in name else 4
            scale = np.nan_to_num(abs(expected), posinf=0) + (name in ("log1p", "expm1"))
        actual = evaluate(name, *operands)
        assert_close(actual, expected, operands, ulps, scale, name not in EITHER_ZERO)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_cast_matches_astype(source):
    (x,) = operands_for([source])
    if source.kind in "fc":
        limits = np.outer([1, -1], 2.0 ** np.array([7, 8, 15, 16, 31, 32, 63, 64]))
        x = np.append(x, np.add.outer(limits, [-1025, -1, -0.5, 0, 1]).astype(source))
    for target in DTYPES:
        expected = np.array([value.astype(target) for value in x])
        assert_close(evaluate(lambda x, target=target: cast(x, target), x), expected, [x])


@pytest.mark.parametrize(
    ("name", "reference", "loops"),
    [
        ("where", np.where, ["???", "?bb", "?ll", "?ff", "?DD"]),
        ("real", np.real, "ldFD"),
        ("imag", np.imag, "ldFD"),
        (
            "complex",
            lambda x, y: np.stack([x, y], 1).view(x.dtype.char.upper())[:, 0],
            ["ff", "dd"],
        ),
        ("frexp_mantissa", lambda x: np.frexp(x)[0], "fd"),
        ("frexp_exponent", lambda x: np.where(np.isfinite(x), np.frexp(x)[1], 0), "fd"),
    ],
)
def test_extra_functions(name, reference, loops):
    for loop in loops:
        operands = operands_for([np.dtype(code) for code in loop])
        assert_close(evaluate(name, *operands), reference(*operands), operands)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fma_rounds_once(dtype):
    eps = np.finfo(dtype).eps
    a, b, c = np.array([[1 + eps], [1 - eps], [-1]], dtype)
    assert evaluate("fma", a, b, c) == -eps * eps
    assert evaluate(lambda a, b, c: apply("add", apply("multiply", a, b), c), a, b, c) == 0


@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
def test_overflow_tests(name):
    a, b = operands_for([I64, I64])
    exact = UFUNCS[name](a.astype(object), b.astype(object))
    assert_close(evaluate(f"{name}_overflows", a, b), exact != UFUNCS[name](a, b), [a, b])


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod"])
@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "blI"], ids=str)
def test_division_by_a_literal(name, dtype):
    (x,) = operands_for([dtype])
    for divisor in np.array([0, 1, 7, 8, -1, -8]).astype(dtype):
        actual = evaluate(lambda x, divisor=divisor: apply(name, x, x.like(divisor)), x)
        assert_close(actual, UFUNCS[name](x, divisor), [x])


@pytest.mark.parametrize("exponent", [0, 1, 2, 13])
def test_power_with_a_literal_exponent(exponent):
    (x,) = operands_for([I64])
    assert_close(evaluate(lambda x: apply("power", x, x.like(exponent)), x), x**exponent, [x])


def test_negative_integer_exponents_finish():
    evaluate("power", *operands_for([I64, I64]))


def test_supports_only_real_loops():
    assert not supports("exp", (I64,))
    assert not supports("exp", (np.dtype("f2"),))
    assert not supports("add", (I64, F64))
    assert not supports("matmul", (F64, F64))


@pytest.mark.parametrize(
    ("name", "loop"),
    [("sin", "f"), ("power", "dd"), ("exp", "F"), ("gcd", "bb"), ("multiply_overflows", "ll")],
)
def test_same_bits_at_every_width(name, loop):
    evaluate(name, *operands_for([np.dtype(code) for code in loop]), widths=WIDTHS)


# Against higher precision


def precisely(name, *operands):
    """The function in a wider format than that of its operands."""
    wide = np.float64 if operands[0].dtype == np.float32 else np.longdouble
    if np.finfo(wide).eps >= np.finfo(operands[0].dtype).eps:
        pytest.skip("long double is no wider than double here")
    if name in UFUNCS or wide is np.float64:
        return (UFUNCS.get(name) or getattr(special, name))(*(x.astype(wide) for x in operands))
    with mpmath.workprec(80):
        values = (getattr(mpmath, name)(x) for x in operands[0].clip(-30, 30).tolist())
        return np.array([wide(str(value)) for value in values])


def worst_error(name, *operands):
    actual, exact = evaluate(name, *operands, widths=[8]), precisely(name, *operands)
    rounded = exact.astype(actual.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    return np.max(abs(actual - exact)[finite] / np.spacing(abs(rounded[finite])))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ACCURACY)
def test_accuracy(name, dtype):
    rng = np.random.default_rng(1)
    bound, low, high = ACCURACY[name]
    arity, count = (UFUNCS[name].nin, 10_000) if name in UFUNCS else (1, 500)

    def draw():
        moderate = rng.normal(size=count) * 2 ** rng.uniform(-10, 6, count)
        groups = [rng.uniform(low, high, count), moderate, any_bits(rng, dtype, count)]
        return np.concatenate(groups, dtype=dtype)

    assert worst_error(name, *(draw() for _ in range(arity))) <= bound


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_power_is_accurate_up_to_overflow_and_underflow(dtype):
    rng, info = np.random.default_rng(2), np.finfo(dtype)
    x = rng.uniform(0.6, 1.6, 20_000).astype(dtype)
    y = rng.uniform(info.minexp - info.nmant, info.maxexp, len(x)) / np.log2(x)
    assert worst_error("power", x, y.astype(dtype)) <= 1.5


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_near_multiples_of_half_pi(name, dtype):
    quarters = np.append(np.arange(1, 90_000), np.geomspace(1e5, 1e13, 10_000).round())
    assert worst_error(name, (quarters * (np.pi / 2)).astype(dtype)) <= ACCURACY[name][0]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_representable_results_are_exact(dtype):
    def check(name, expected, *operands):
        arrays = np.broadcast_arrays(*(np.array(x, dtype, ndmin=1) for x in (expected, *operands)))
        assert_close(evaluate(name, *arrays[1:], widths=[4]), arrays[0], arrays[1:])

    info = np.finfo(dtype)
    pairs = itertools.product(range(-200, 200), range(54))
    x, y, z = zip(*((x, y, x**y) for x, y in pairs if abs(x**y) <= 2 ** (info.nmant + 1)))
    check("power", z, x, y)
    anything = any_bits(np.random.default_rng(3), dtype, 20_000)
    check("power", anything, anything, 1)
    n = np.arange(256)
    check("power", n, n * n, 0.5)
    check("cbrt", n, n**3)
    check("hypot", 5 * n, 3 * n, 4 * n)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    check("power", np.ldexp(1.0, n), 2, n)
    check("exp2", np.ldexp(1.0, n), n)
    check("log2", n, np.ldexp(1.0, n))
    n = np.arange(-30, 31)
    check("log10", n, [float(f"1e{i}") for i in n])
    check("exp", 1, 0)
    check("log", [0, 1], [1, np.e])
    check("cos", [1, -1], [0, np.pi])
    check("sin", 1, np.pi / 2)
    check("arctan", np.pi / 4, 1)
    check("arccos", [0, np.pi / 2, np.pi], [1, 0, -1])
    check("erf", [-0.0, 1, -1, np.nan], [-0.0, np.inf, -np.inf, np.nan])
    check("erfc", [1, 0, 2, np.nan], [0, np.inf, -np.inf, np.nan])
