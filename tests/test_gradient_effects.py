"""Under a transform, a function works on its caller's memory, as it does in Python."""

import numpy as np
import pytest

import numstage as ns
from differences import check_gradient

x = np.array([0.3, -0.7, 1.1, 0.6])


def squared(f):
    return lambda a, *rest: f(a, *rest) ** 2


def with_a_rule(f):
    ruled = ns.custom_vjp(lambda rest, a: f(a, *rest), nondiff_argnums=(0,))
    ruled.defvjp(lambda rest, a: (f(a, *rest), a), lambda rest, a, c: (c * a,))
    return lambda a, *rest: ruled(rest, a)


def on_one_row(f):
    return lambda a, *rest: ns.vmap(lambda row: f(row, *rest))(a[None])[0]


TRANSFORMS = {
    "grad": ns.grad,
    "value_and_grad": ns.value_and_grad,
    "jacobian": ns.jacobian,
    "hessian": ns.hessian,
    "vjp": lambda f: lambda a, *rest: ns.vjp(lambda b: f(b, *rest), a)[0],
    "jvp": lambda f: lambda a, *rest: ns.jvp(lambda b: f(b, *rest), (a,), (np.ones(a.shape),)),
    "vmap": lambda f: on_one_row(ns.grad(f)),
    "of vmap": lambda f: ns.grad(on_one_row(f)),
    "checkpoint": lambda f: ns.grad(squared(ns.checkpoint(f))),
    "custom_vjp": lambda f: ns.grad(with_a_rule(f)),
    "nested": lambda f: ns.grad(lambda a, *rest: ns.grad(f)(a, *rest).sum()),
    "in jit": lambda f: ns.jit(lambda a, *rest: ns.grad(f)(a, *rest)),
}
every_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


@every_transform
def test_a_write_stays_if_the_function_then_raises(transform):
    def f(a):
        a *= a
        if a[0] < 1:
            raise KeyError("small")
        return np.sum(a**3)

    a = x.copy()
    with pytest.raises(KeyError, match="small"):
        transform(f)(a)
    np.testing.assert_array_equal(a, x * x)


@every_transform
def test_a_stored_view_is_a_view_of_the_argument(transform):
    def f(a, log):
        log.append(a[1:])
        return np.sum(a**3)

    a, log = x.copy(), []
    transform(f)(a, log)
    (view,) = log
    view[0] = 5.0
    assert a[1] == 5.0


@every_transform
def test_only_a_write_that_happens_needs_a_writeable_array(transform):
    def f(a, limit):
        if a[0] > limit:
            a[0] = limit
        return np.sum(a**3)

    a, compiled = x.copy(), transform(f)
    a.flags.writeable = False
    np.testing.assert_equal(compiled(a, 1.0), compiled(x.copy(), 1.0))
    with pytest.raises(ValueError, match="read-only"):
        compiled(a, 0.0)


class Reporter:
    def __init__(self, seen):
        self.seen = seen

    def __str__(self):
        return str(self.seen[0])


@pytest.mark.parametrize("name", sorted(TRANSFORMS.keys() - {"custom_vjp"}))
def test_other_names_see_a_write_at_once(name, capsys):
    def f(a, same, reporter):
        a[0] = 2.0
        print(same[0], reporter)
        return np.sum(a**3)

    a = x.copy()
    TRANSFORMS[name](f)(a, a[:2], Reporter(a))
    assert capsys.readouterr().out == "2.0 2.0\n"


def test_a_result_may_be_the_argument_or_a_view_of_it():
    a = x.copy()
    gradient, (whole, tail) = ns.grad(lambda a: (a @ a, (a, a[1:])), has_aux=True)(a)
    np.testing.assert_array_equal(gradient, 2 * x)
    assert whole is a and tail.base is a
    assert ns.vjp(lambda a: a[::2], a)[0].base is a
    assert ns.jvp(lambda a: a[::2], (a,), (x,))[0].base is a


@pytest.mark.parametrize("steps", [0, 1])
def test_a_derivative_runs_through_a_view_that_an_inner_one_gave(steps):
    def inner(a):
        for _ in range(steps):
            a = np.sin(a)
        return np.sum(a**3), a[1:]

    def outer(a):
        b = a * a
        gradient, tail = ns.grad(inner, has_aux=True)(b)
        tail *= gradient[:-1]
        b[2] += b[0]
        return np.sum(b**2) + np.sum(np.cos(tail))

    assert ns.jit(outer)(x) == pytest.approx(outer(x))
    check_gradient(outer, x)


def test_a_kept_view_leaves_other_uses_of_the_array_constant():
    def f(a, b):
        return np.sum(a * a * b) + np.sum(np.unwrap(same)), (a[1:], b[1:])

    same = x.copy()
    gradients, _ = ns.grad(f, argnums=(0, 1), has_aux=True)(same, same)
    np.testing.assert_allclose(gradients, [2 * x * x, x * x])


def test_a_pullback_is_of_the_values_that_the_function_saw():
    def cubes(a):
        total = 0.0
        for i in range(len(a)):
            total += a[i] ** 3
        return total, a[:]

    def run(a):
        _, pullback, view = ns.vjp(cubes, a, has_aux=True)
        a[:] = 1.0
        return pullback(1.0)[0], view.sum(), pullback(2.0)[0]

    first, total, second = ns.jit(run)(x.copy())
    np.testing.assert_allclose([first, second], [3 * x * x, 6 * x * x])
    assert total == 4


def test_buffers_that_a_loop_swaps_around_a_gradient():
    def step(u, v):
        v[:] = np.sin(u)
        u *= v
        return np.sum(u**2)

    def run(a, steps):
        u, v, total = a.copy(), np.zeros_like(a), 0.0
        for _ in range(steps):
            total += np.sum(ns.grad(step)(u, v))
            u, v = v, u
        return total + np.sum(u * v)

    assert ns.jit(run)(x, 3) == pytest.approx(run(x, 3))
    check_gradient(run, x, 3)


def test_an_array_of_no_axes_is_written_in_place():
    def f(a):
        a *= a
        return a * 3.0

    a = np.array(2.0)
    assert (ns.grad(f)(a), a) == (12.0, 4.0)


@pytest.mark.parametrize("wrap", [lambda f: f, ns.checkpoint], ids=["taped", "checkpoint"])
@pytest.mark.parametrize("flat", [np.ravel, lambda a: a.reshape(-1)], ids=["ravel", "reshape"])
@pytest.mark.parametrize("lay_out", [lambda a: a[:, ::2], lambda a: a[:, :3], lambda a: a.T])
def test_a_reshape_is_a_view_where_numpy_has_one(lay_out, flat, wrap):
    def f(a):
        flat(a)[1] = 0
        return np.sum(a**2)

    ours, theirs = (np.arange(1.0, 13).reshape(2, 6) for _ in range(2))
    f(lay_out(theirs))
    np.testing.assert_array_equal(ns.grad(wrap(f))(lay_out(ours)), 2 * lay_out(theirs))
    np.testing.assert_array_equal(ours, theirs)


def test_a_derivative_between_two_names_for_one_array_is_refused():
    def writes_the_other(a, b):
        b[0] = 0.0
        return np.sum(a**2)

    def reads_the_other(a, b):
        a *= a
        return np.sum(b)

    def twice(f):
        return ns.jit(lambda a, _: ns.grad(f)(a, a[::-1]))

    for f in (writes_the_other, reads_the_other):
        for gradient in (ns.grad(f), ns.grad(f, argnums=(0, 1)), twice(f)):
            a = x.copy()
            with pytest.raises(ns.StagingError, match="share memory"):
                gradient(a, a)
            np.testing.assert_array_equal(a, x)
