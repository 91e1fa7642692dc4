"""The signatures, errors and effects of `grad`, `vmap` and their kin."""

import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import numstage as ns
from differences import check_gradient

x = np.array([0.3, -0.7, 1.1])


class Pair(NamedTuple):
    scale: float
    shift: np.ndarray


@dataclass
class Model:
    weights: np.ndarray
    layers: list
    name: str = "model"


def test_gradients_have_the_structure_and_types_of_their_arguments():
    def loss(model, pair, unused):
        y = model.weights * pair.scale + pair.shift
        return np.sum(y * model.layers[0]["gain"]) + model.layers[1]

    model = Model(x.astype(np.float32), [{"gain": np.float32(2)}, np.array(5.0)])
    by_model, by_pair, by_unused = ns.grad(loss, argnums=(0, 1, -1))(model, Pair(3.0, x[:1]), x)
    assert (type(by_model), type(by_pair), by_model.name) == (Model, Pair, "model")
    np.testing.assert_array_equal(by_model.weights, np.full(3, 6, np.float32), strict=True)
    assert type(by_model.layers[0]["gain"]) is np.float32
    np.testing.assert_array_equal(by_model.layers[1], np.array(1.0), strict=True)
    assert type(by_pair.scale) is float
    np.testing.assert_array_equal(by_pair.shift, [6.0], strict=True)
    np.testing.assert_array_equal(by_unused, np.zeros(3), strict=True)


@pytest.mark.parametrize("kept", [0.0, 1.0])
def test_an_axis_that_is_broadcast_only_at_run_time(kept):
    def f(x, y):
        return np.sum(np.sin(x[x > kept] * y[: np.sum(x > 0)]))

    check_gradient(f, x, x + 1, argnums=(0, 1))


def test_the_same_array_twice_gives_partial_derivatives():
    by_a, by_b = ns.grad(lambda a, b: np.sum(a * a * b), argnums=(0, 1))(x, x)
    np.testing.assert_allclose([by_a, by_b], [2 * x * x, x * x])


def test_a_closure_over_the_argument_is_a_constant_to_the_inner_derivative():
    assert ns.grad(lambda a: a * ns.grad(lambda b: a * b * b)(a))(2.0) == pytest.approx(24.0)


def test_writes_and_output_happen_once(capsys):
    def f(a, work, log):
        print("called")
        a *= a
        work[:] = np.sin(a)
        log.append(1)
        return np.sum(work)

    a, work, log = x.copy(), np.zeros(3), []
    np.testing.assert_allclose(ns.grad(f)(a, work, log), np.cos(x * x) * 2 * x)
    np.testing.assert_allclose([a, work], [x * x, np.sin(x * x)])
    assert (log, capsys.readouterr().out) == ([1], "called\n")


def test_random_draws_are_constants_and_are_drawn_once():
    def f(a, rng):
        return np.sum(ns.checkpoint(lambda a: a * rng.random(3))(a))

    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    np.testing.assert_array_equal(ns.grad(f)(x, rng), twin.random(3))
    assert rng.random() == twin.random()


def writes_one_reads_other(a, b):
    a *= 2
    return np.sum(a * b)


@pytest.mark.parametrize(
    ("f", "args", "words"),
    [
        (lambda n: n * 2.0, (3,), "int64"),
        (lambda a: a * 2.0, (x,), "scalar"),
        (lambda a: np.sum(a > 0), (x,), "scalar"),
        (lambda a: np.sum(np.unwrap(a)), (x,), "unwrap"),
        (writes_one_reads_other, (x, x), "share memory"),
    ],
)
def test_what_has_no_derivative_is_an_error(f, args, words):
    with pytest.raises(ns.StagingError, match=words) as refusal:
        ns.grad(f)(*args)
    assert isinstance(refusal.value, TypeError) and "test_transforms.py" in str(refusal.value)


def test_a_function_without_a_derivative_is_fine_off_the_path():
    def f(a):
        return np.sum(a * np.unwrap(ns.stop_gradient(a))), np.unwrap(a)

    np.testing.assert_allclose(ns.grad(f, has_aux=True)(x), [x, x])


def masked(a):
    y = np.log(a)
    y[a <= 0] = 0.0
    total = np.sum(y * y) + np.sum((a ** np.float64(1.5))[a > 0])
    for value in a:
        total += np.sqrt(value) if value > 0 else 0.0
    return total


def test_no_nan_leaks_from_what_a_mask_leaves_out():
    a = np.array([-1.0, 0.0, 1.0])
    np.testing.assert_allclose(ns.grad(masked)(a), [0, 0, 2])
    np.testing.assert_allclose(ns.hessian(masked)(a), np.diag([0, 0, 2.5]))
    assert ns.jvp(masked, (a,), (np.ones(3),))[1] == pytest.approx(2)


def test_jacobians_put_the_results_axes_first():
    def f(a, s):
        return {"m": np.outer(a, a[:2]) * s, "s": s * s}

    found = ns.jacobian(f, argnums=(0, 1))(x, 2.0)
    by_a = np.einsum("ik,j->ijk", np.eye(3), x[:2]) + np.einsum("i,jk->ijk", x, np.eye(2, 3))
    np.testing.assert_allclose(found["m"][0], 2 * by_a)
    np.testing.assert_allclose(found["m"][1], np.outer(x, x[:2]))
    assert found["s"][1] == 4.0 and not found["s"][0].any()


def test_vjp_inside_and_outside_compiled_code():
    def f(a, s):
        return np.sin(a) * s, "aux"

    def inside(a, c):
        y, pullback, _ = ns.vjp(f, a, 2.0, has_aux=True)
        a[:] = 0.0
        return y, pullback(c)

    for run in (inside, ns.jit(inside)):
        y, (by_a, by_s) = run(x.copy(), x)
        np.testing.assert_allclose([y, by_a], [2 * np.sin(x), 2 * np.cos(x) * x])
        assert by_s == pytest.approx(np.sin(x) @ x)


def test_a_pullback_outside_compiled_code_never_sees_changed_state():
    gain = np.ones(3)
    _, pullback = ns.vjp(lambda a: a * gain, x)
    gain[0] = 2.0
    with pytest.raises(ns.StagingError, match="changed"):
        pullback(x)


@ns.custom_vjp
def softplus(a):
    return np.log(1 + np.exp(a))


softplus.defvjp(lambda a: (softplus(a), a), lambda a, c: (c / (1 + np.exp(-a)),))


def test_a_custom_rule_holds_at_every_order():
    assert softplus(0.0) == ns.jit(softplus)(0.0) == pytest.approx(np.log(2))
    assert ns.grad(softplus)(800.0) == 1.0
    assert ns.grad(ns.grad(softplus))(0.0) == pytest.approx(0.25)
    assert ns.grad(ns.grad(lambda a: softplus(a) ** 2))(0.0) == pytest.approx(0.5 + np.log(2) / 2)


def test_a_custom_rule_in_a_loop_with_a_fixed_argument():
    clipped = ns.custom_vjp(lambda limit, a: a, nondiff_argnums=(0,))
    clipped.defvjp(lambda limit, a: (a, None), lambda limit, _, c: (np.clip(c, -limit, limit),))

    def f(a):
        for _ in range(4):
            a = 3.0 * clipped(2.0, a)
        return np.sum(a)

    np.testing.assert_array_equal(ns.grad(f)(x), [2, 2, 2])


def test_vmap_with_axes_and_containers():
    def f(pair, w, *, bias):
        return {"y": np.outer(pair[0], w) * pair[1] + bias, "n": 1.0}

    a = np.arange(6.0).reshape(2, 3)
    found = ns.vmap(f, in_axes=((1, None), 0), out_axes={"y": -1, "n": 0})((a, 2.0), a.T, bias=x)
    np.testing.assert_allclose(found["y"], 2 * a[:, None] * a[None] + x)
    np.testing.assert_array_equal(found["n"], np.ones(3))
    assert ns.vmap(np.sum)(np.zeros((0, 3))).shape == (0,)
    np.testing.assert_allclose(
        ns.vmap(ns.vmap(np.multiply, (0, None)), (None, 0))(x, x), np.outer(x, x)
    )
    with pytest.raises(ValueError, match="lengths"):
        ns.vmap(np.add)(x, a)
    with pytest.raises(ns.StagingError, match="one shape"):
        ns.vmap(lambda row: row[row > 1])(a)


class Fit:
    def __init__(self, slope):
        self.slope = slope


def test_vmap_says_that_it_cannot_stack_an_object():
    with pytest.raises(ns.StagingError, match="cannot stack"):
        ns.vmap(lambda x: Fit(2 * x))(np.ones(3))


def without_peak(row):
    return row[row < row.max()] ** 2


def test_vmap_stacks_results_whose_sizes_agree_only_at_run_time():
    a = np.array([[1.0, 3, 2], [6, 5, 4]])
    np.testing.assert_array_equal(ns.vmap(without_peak, out_axes=1)(a).T, [[1, 4], [25, 16]])
    slope = ns.grad(lambda a: ns.vmap(without_peak)(a).sum())(a)
    np.testing.assert_array_equal(slope, [[2, 0, 4], [0, 10, 8]])
    for function in (without_peak, lambda row: row[0, 0]):
        with pytest.raises(ns.StagingError, match="there are none"):
            ns.vmap(function)(a[:0])


def cube(a):
    return np.sum(a**3)


@ns.grad
def decorated(a):
    return np.sum(a**3)


@pytest.mark.parametrize("gradient", [ns.grad(cube), ns.jit(ns.grad(ns.jit(cube))), decorated])
def test_a_gradient_pickles(gradient):
    np.testing.assert_allclose(pickle.loads(pickle.dumps(gradient))(x), 3 * x * x)


def test_parameters_that_a_loop_replaces():
    def loss(p):
        return np.sum(p["w"] ** 2) * p["s"]

    def descend(p, steps):
        for _ in range(steps):
            slope = ns.grad(loss)(p)
            p = {name: p[name] - 0.1 * slope[name] for name in p}
        return p

    start = {"w": x, "s": 2.0}
    for steps in (3, 0):
        ours, theirs = ns.jit(descend)(start, steps), descend(start, steps)
        for name in start:
            np.testing.assert_allclose(ours[name], theirs[name])


def test_a_result_of_none_is_refused_only_on_its_path():
    def first_negative_squared(v):
        for item in v:
            if item < 0:
                return item**2

    slope = ns.grad(first_negative_squared)
    np.testing.assert_allclose(slope(x), [0, -1.4, 0])
    with pytest.raises(ns.StagingError, match="path taken"):
        slope(abs(x))


def test_no_shadow_gets_the_strides_of_an_outside_array():
    def f(v, work):
        work.reshape(3, 2)[:, 0] = v * v
        return np.sum(work**2)

    check_gradient(f, x, np.zeros((2, 3)))
    np.testing.assert_allclose(ns.grad(f)(x, np.zeros(12)[::2].reshape(2, 3)), 4 * x**3)
    with pytest.raises(ns.StagingError, match="reshaped, strided"):
        ns.grad(lambda v, work: f(v, work[1:]))(x, np.zeros(18)[::2].reshape(3, 3))


def test_the_gradient_of_a_copy_between_lines_that_may_overlap():
    def f(a):
        grids = []
        for k in range(len(a)):
            grids.append(np.outer(a, a + k))
        for k in range(len(a)):
            grids[k][2] = grids[k // 2][:, 0]
        return np.sum(grids[0] * grids[-1])

    check_gradient(f, x)


def test_a_custom_rule_gives_no_zero_for_what_it_closes_over():
    apply = ns.custom_vjp(lambda f, a: f(a), nondiff_argnums=(0,))
    apply.defvjp(lambda f, a: (f(a), a), lambda f, a, cotangent: ns.vjp(f, a)[1](cotangent))

    check_gradient(lambda a: apply(lambda b: np.sin(b * x), a).sum(), x)
    with pytest.raises(ns.StagingError, match="closes over"):
        ns.grad(lambda a: apply(lambda b: np.sin(b * a), a).sum())(x)


def test_results_that_only_a_write_could_tell_from_copies():
    same = ns.custom_vjp(lambda a: a)
    same.defvjp(lambda a: (a, None), lambda _, cotangent: (cotangent,))

    def through_a_rule(a):
        same(a)[0] = 0
        return a.sum()

    def through_a_checkpoint(a):
        part = ns.checkpoint(lambda b: np.sin(b)[::2])(a)
        part.ravel()[0] = 0
        return part.sum()

    def stopped(a):
        before = ns.stop_gradient(a)
        a[0] = 0
        return before

    with pytest.raises(ns.StagingError, match="a view"):
        ns.grad(through_a_rule)(x.copy())
    check_gradient(through_a_checkpoint, x)
    np.testing.assert_array_equal(ns.jit(stopped)(x.copy()), stopped(x.copy()))


def test_two_names_for_one_outside_array_give_no_zero():
    def run(a):
        first, second = np.ones(3), np.zeros(3)
        either = first if a[0] > 0 else second

        def f(b):
            (either if b[0] > 0 else np.zeros(3))[:] = b
            return first.sum()

        return ns.grad(f)(a)

    with pytest.raises(ns.StagingError, match="share memory"):
        ns.jit(run)(x)


@dataclass
class Scaled:
    weights: np.ndarray
    scale = 1.0

    def __post_init__(self):
        self.scale = 3.0


def test_a_dataclass_keeps_its_other_attributes():
    def weigh(model):
        return np.sum(model.weights * model.scale)

    def inside(a):
        return ns.grad(weigh)(Scaled(a)).weights, weigh(ns.checkpoint(Scaled)(a))

    np.testing.assert_equal(vars(ns.grad(weigh)(Scaled(x))), {"weights": np.full(3, 3.0)})
    np.testing.assert_allclose(ns.vmap(weigh)(Scaled(x)), 3 * x)
    np.testing.assert_equal(ns.jit(lambda a: inside(a)[0])(x), np.full(3, 3.0))
    np.testing.assert_equal(ns.grad(lambda a: inside(a)[1])(x), np.full(3, 3.0))
