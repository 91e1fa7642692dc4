"""Under a transform, a function works on its caller's memory, as it does in Python."""

from contextlib import nullcontext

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


def test_tangents_are_read_before_the_function_writes_them():
    def f(a):
        a *= a
        return np.sum(a)

    a = x.copy()
    assert ns.jvp(f, (a,), (a,))[1] == pytest.approx(2 * x @ x)


def test_a_checkpoint_returns_the_functions_own_arrays_and_containers():
    def f(a):
        kept, state = [], {"scale": 1.0}

        def stretch(a):
            kept.append(np.sin(a))
            return kept[0], np.cos(a), state

        sines, cosines, same = ns.checkpoint(stretch)(a)
        sines[0] = cosines[1] = 0.0
        same["scale"] = a[2]
        return (kept[0] @ cosines) * state["scale"]

    def plain(a):
        return (np.sin(a[2:]) @ np.cos(a[2:])) * a[2]

    np.testing.assert_allclose(ns.grad(f)(x), ns.grad(plain)(x))


def ruled(f, backward, nondiff_argnums=()):
    function = ns.custom_vjp(f, nondiff_argnums)
    function.defvjp(lambda *args: (f(*args), args[-1]), backward)
    return function


def test_a_rule_sees_arrays_as_they_were():
    scaled = ruled(lambda k, a: k * a, lambda k, a, c: (k * c,), nondiff_argnums=(0,))

    def f(a):
        k = np.full(4, 3.0)
        for _ in range(3):
            a = scaled(k, a)
            a += 1.0
            k += 1.0
        return np.sum(a)

    np.testing.assert_array_equal(ns.grad(f)(x), np.full(4, 60.0))


def test_a_view_that_a_rule_returns_reaches_python_as_one():
    tail = ruled(lambda a: a[1:], lambda a, c: (np.concatenate([np.zeros(1), 2 * c]),))

    def f(a, log):
        log.append(tail(a)[1:])
        return np.sum(log[0]), tail(a)

    def on_one_path(a):
        return np.sum(a), tail(a) if a[0] > 0 else -a

    a, log = x.copy(), []
    gradient, aux = ns.grad(f, has_aux=True)(a, log)
    np.testing.assert_array_equal(gradient, [0, 0, 2, 2])
    assert aux.base is a and log[0].base is a
    with pytest.raises(ns.StagingError, match="outlives the call"):
        ns.grad(on_one_path, has_aux=True)(a)


@pytest.mark.parametrize("second", [lambda y: y, lambda y: y[1:]], ids=["same", "view"])
@pytest.mark.parametrize("written", [0, 1])
def test_a_write_to_results_of_a_rule_that_overlap_is_refused(second, written):
    def pair(a):
        y = 2 * a
        return y, second(y)

    both = ruled(pair, lambda a, c: (2 * c[0],))

    def f(a):
        results = both(a)
        results[written][1] = 0.0
        return np.sum(results[1 - written])

    with pytest.raises(ns.StagingError, match="a write follows"):
        ns.grad(f)(x)


def test_a_change_to_a_container_that_passed_through_a_rule_is_refused():
    same = ruled(lambda d: d, lambda d, c: (c,))

    def f(a):
        state = {"y": a}
        same(state)["y"] = 2 * a
        return state["y"]

    with pytest.raises(ns.StagingError, match="cannot change this dict"):
        ns.grad(f)(1.0)


def test_stop_gradient_copies_each_leaf_and_misses_none():
    def twice(a):
        first, second = ns.stop_gradient((a, a))
        first[0] = 7.0
        return second

    def hidden(a):
        return np.sum(a * ns.stop_gradient(Reporter(a)).seen)

    np.testing.assert_array_equal([twice(x), ns.jit(twice)(x)], [x, x])
    with pytest.raises(ns.StagingError, match="cannot reach"):
        ns.grad(hidden)(x)


@pytest.mark.parametrize("is_locked", [False, True])
def test_an_argument_keeps_its_identity_and_its_flag(is_locked):
    def f(a, limit):
        if a[0] > limit:
            a[0] = limit
        return np.sum(a**2), a

    @ns.jit
    def run(a, limit):
        view = np.broadcast_to(a, a.shape) if a[1] < 0 else a[:]
        return view, *ns.grad(f, has_aux=True)(view, limit)

    a = x.copy() if is_locked else abs(x)
    view, gradient, aux = run(a, 1.0)
    assert aux is view and aux.flags.writeable != is_locked
    np.testing.assert_array_equal(gradient, 2 * a)
    with pytest.raises(ValueError, match="read-only") if is_locked else nullcontext():
        run(a, 0.0)
    assert a[0] == (x[0] if is_locked else 0.0)


def test_a_container_may_change_after_the_function_but_not_during_it():
    def f(params, same):
        same["w"] = 0.0
        return params["w"]

    @ns.jit
    def step(params):
        params["w"] = params["w"] - ns.grad(lambda p: p["w"] ** 2)(params)["w"]

    params = {"w": 3.0}
    step(params)
    assert params == {"w": -3.0}
    with pytest.raises(ns.StagingError, match="being differentiated by"):
        ns.grad(f)(params, params)


def test_changing_a_differentiated_list_is_refused_for_that_reason():
    def f(weights):
        weights[0] = weights[0] * 2
        return weights[0].sum()

    def on_a_copy(weights):
        return f(list(weights))

    with pytest.raises(ns.StagingError, match="a list that is changed"):
        ns.grad(f)([np.ones(3)])
    np.testing.assert_array_equal(ns.grad(on_a_copy)([np.ones(3)]), [[2, 2, 2]])


def test_a_rule_never_sees_a_growing_list_that_has_changed():
    scaled = ruled(lambda ks, a: ks[-1] * a, lambda ks, a, c: (ks[-1] * c,), nondiff_argnums=(0,))

    def f(a, count):
        ks = [np.full(4, 1.0 + k) for k in range(count)]
        return np.sum(scaled(ks, a)), ks

    def then_changed(a, count):
        total, ks = f(a, count)
        ks[-1][:] = 0.0
        return total

    np.testing.assert_array_equal(ns.grad(f, has_aux=True)(x, 3)[0], np.full(4, 3.0))
    with pytest.raises(ns.StagingError, match="may have changed"):
        ns.grad(then_changed)(x, 3)


def test_a_new_result_of_a_rule_can_be_written_and_returned():
    doubled = ruled(lambda a: 2 * a, lambda a, c: (3 * c,))

    def f(a):
        y = doubled(a)
        y += 1.0
        return np.sum(y), y

    np.testing.assert_allclose(ns.grad(f, has_aux=True)(x), [np.full(4, 3.0), 2 * x + 1])


def test_a_later_argument_may_share_a_name_with_a_written_array():
    def f(x, y):
        chosen = 2 * y
        chosen[0] = x[0]
        for z in x:
            if z > 1:
                chosen = y
        return chosen @ x

    for x, by_x, by_y in [([1.0, 2], [3, 4], [1, 2]), ([1.0, 0.5], [2, 8], [0, 1])]:
        found = ns.grad(f, (0, 1))(np.array(x), np.array([3.0, 4]))
        np.testing.assert_array_equal(found, [by_x, by_y])
