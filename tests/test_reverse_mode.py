"""Derivatives through control flow, writes, views, lists and recursion, to third order."""

import numpy as np
import pytest

import numstage as ns
from differences import check_gradient, check_higher_orders

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@program
def swapped_buffers(x):
    u, v = x.copy(), x * 0.5
    for _ in range(5):
        v[1:-1] = np.sin(u[2:]) * u[:-2] + v[1:-1]
        u, v = v, u
    return np.sum(u * v)


@program
def alias_chosen_by_a_branch(x):
    a, b = x * 2.0, np.cos(x)
    target = a if x[0] > x[1] else b[::-1]
    target[1:] *= target[:-1]
    return np.sum(a * a * b)


@program
def small_arrays_in_nested_loops(x):
    total = 0.0
    for i in range(len(x)):
        turn = np.eye(2)
        for j in range(3):
            for k in range(2):
                turn = np.tanh(turn @ np.array([[x[i], x[j]], [x[k], 1.0]]))
        total += turn.sum()
    return total


@program
def small_array_bound_on_some_trips(x):
    total = 0.0
    for i in range(len(x)):
        if i > 1:
            total += np.sin(pair * x[i]).sum()  # noqa: F821
        if i % 2:
            pair = np.exp(np.array([x[i], x[0]]))  # noqa: F841
    return total


@program
def sum_under_three_branches(x):
    total = 0.0
    for value in x:
        if value < 0.3:
            total += value**3
        elif value < 0.6:
            total = total * 0.5 + value
        elif value < 0.8:
            total -= np.sin(value)
    return total


@program
def nest_whose_bounds_come_from_its_branch(x):
    total = 0.0
    for value in x:
        if value > 0.2:
            rows, columns = np.int64(value * 3) + 1, np.int64(value * 2) + 2
            for i in range(rows):
                for j in range(columns):
                    total += np.exp(np.sin(total) * x[0] * i - j)
    return total


@program
def transpose_on_the_tape_of_some_trips(x):
    state, mixing = np.ones(2), np.array([[0.5, 0.1], [0.2, 0.4]])
    for k, value in enumerate(x):
        if k % 2:
            gain = (mixing @ mixing).T
            state = state + gain @ (value - state)
            mixing = np.tanh(mixing + gain)
    return np.sin(state).sum()


@program
def broadcast_that_goes_through_a_list(x):
    rows = np.broadcast_to(x * 2, (30, len(x))) if x[0] > -9 else np.ones((30, len(x)))
    kept = [np.ones((30, len(x)))]
    for _ in x:
        kept.append(rows)
        rows = rows.copy()
        rows[0] += 1
    return np.sin(kept[1]).sum() + np.sin(kept[1][1:]).sum() + sum(kept[1][:, 0] ** 2)


@program
def arrays_on_the_tape_of_independent_trips(x):
    total, matrix = 0.0, np.outer(np.arange(20.0), np.ones(20)) / 20
    for k in range(len(x)):
        rows = (matrix * x[0])[::-1]
        if k == 1:
            total += np.sin(rows.ravel() * x[k])[1]
    return total


@program
def early_return(x):
    total = 1.0
    for i in range(len(x)):
        for j in range(i):
            if x[j] > x[i]:
                continue
            total *= np.cos(x[i] * x[j])
            if total < 0.7:
                return total * x[0]
    return total


@program
def nested_while(x):
    y = x
    for _ in range(3):
        while np.sum(y * y) > 0.5:
            y = y * 0.8 + 0.01 * y[::-1] ** 2
        y = y + np.tanh(x)
    return y @ x


@program
def shrinking_array(x):
    while len(x) > 2:
        x = np.sin(x[x > x.min()]) * 1.3
    return np.sum(x**3)


@program
def growing_array(x):
    y = x[:1]
    for value in x:
        y = np.concatenate((y * value, np.exp(y[-2:] * 0.1)))
    return np.sum(y * y)


@program
def list_of_scalars(x):
    stack = []
    for value in x:
        if len(stack) > 1 and value > 0.5:
            stack[-1] = stack[-2] * stack.pop() * value
        else:
            stack.append(np.sin(value))
    return sum(v * v for v in stack)


@program
def list_of_arrays(x):
    history = [x]
    for _ in range(4):
        history.append(np.tanh(history[-1] * history[0][::-1]))
    return np.sum(np.stack(history) ** 2)


@program
def list_of_written_arrays(x):
    rows = []
    for i in range(len(x)):
        rows.append(x * x[i])
        rows[i // 2] *= np.cos(x)
    return np.sum(np.concatenate(rows) ** 2)


@program
def masks_and_index_arrays(x):
    y = x[np.array([0, 0, 3, -1, 2])] * x[:5]
    y[y > 0.3] = np.sqrt(y[y > 0.3])
    y[np.array([1, 1, 2])] = x[:3] ** 2
    np.add.at(y, np.array([0, 0, 4]), x[3:6] * y[:3])
    return np.sum(y**3)


@program
def factorisation_in_place(x):
    a = np.outer(x, x[::-1]) + 3 * np.eye(len(x))
    for k in range(len(a)):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.sum(a * a)


@program
def scratch_buffer_per_trip(x):
    previous, total = np.zeros(3), 0.0
    for i in range(len(x)):
        scratch = previous * x[i]
        scratch[i % 3] += np.sin(x[i])
        total += scratch @ previous
        previous = scratch
    return total


@program
def overlapping_assignment(x):
    y = np.outer(x, x)
    y += y.T * y
    y[1:] = y[:-1] * y[1:]
    flat = y.reshape(-1)
    flat[::3] *= 2.0
    return np.sum(np.sin(y))


@program
def dynamic_programme(x):
    table = np.zeros((len(x) + 1, len(x) + 1))
    for i in range(1, len(x) + 1):
        for j in range(1, len(x) + 1):
            gain = np.sin(3 * x[i - 1] - x[j - 1] ** 2)
            table[i, j] = gain + max(table[i - 1, j], table[i, j - 1] * 0.9)
    return table[-1, -1] ** 2


@program
def complex_intermediates(x):
    z = np.exp(1j * x) * (x + 2j) / (1 + 1j * x[::-1])
    return np.abs(np.sum(z * z.conj()[::-1] + np.sqrt(z))) + np.sum(np.angle(z) * z.imag)


@program
def products_with_zeros(x):
    y = np.outer(x[:3] - x[0], x[3:])
    return np.prod(x - x[2]) + np.sum(np.prod(y + 0.5, axis=0)) + np.prod(y + 1.0)


def _fold(x, low, high):
    if high - low == 1:
        return np.sin(x[low])
    middle = (low + high) // 2
    return _fold(x, low, middle) * np.cos(_fold(x, middle, high)) + x[middle]


@program
def recursion(x):
    return _fold(x, 0, len(x))


def _halve(y):
    if len(y) < 2:
        return y * y
    y[0] = y[0] * y[-1]
    return np.concatenate((_halve(y[: len(y) // 2]), np.sin(_halve(y[len(y) // 2 :] * 1.1))))


@program
def recursion_with_writes(x):
    return np.sum(_halve(x.copy()) * x)


def _steps(u, rate):
    for _ in range(3):
        u[1:] += 0.1 * rate * np.sin(u[:-1] * u[1:])


def _fresh_steps(u, rate):
    new = u.copy()
    _steps(new, rate)
    return new


@program
def checkpoints(x):
    u = x * 1.0
    for _ in range(3):
        ns.checkpoint(_steps)(u, x[0])
    y = u * u
    for _ in range(2):
        y = ns.checkpoint(lambda y: ns.checkpoint(_fresh_steps)(y, x[1]) * 0.9)(y)
    return np.sum(u * y)


def _scaled(x, scale):
    return np.sin(x).sum() if scale is None else np.sin(x * scale).sum()


@program
def checkpoint_of_an_array_that_may_be_none(x):
    total, scale = 0.0, None
    for k in range(len(x)):
        total += ns.checkpoint(_scaled)(x, scale)
        if k % 2:
            scale = np.full((3, 1), x[k])
        if scale is not None:
            scale *= x[k]
    return total


def _write_then_read(target, source):
    target[0] = np.sin(source[-1])
    return np.sin(source).sum()


def _checkpoint_of_two_names(x):
    a = x * 2.0
    b = a if x[0] > 0 else x * 3.0
    return ns.checkpoint(_write_then_read)(b, a) + np.sin(b * x).sum()


@program
def checkpoints_inside_checkpoints(x):
    of_none = ns.checkpoint(checkpoint_of_an_array_that_may_be_none)(x)
    return of_none + ns.checkpoint(_checkpoint_of_two_names)(x)


@program
def mapped(x):
    rows = np.outer(x, x)
    return np.sum(ns.vmap(lambda row, s: np.sin(row * s) @ x)(rows, x) ** 2)


def points(n):
    return np.random.default_rng(n).uniform(0.1, 1.0, n)


@pytest.mark.parametrize("f", PROGRAMS)
def test_gradient_at_two_sizes(f):
    gradient = ns.grad(f, argnums=(0,))
    for n in (7, 19):
        check_gradient(f, points(n), gradient=gradient)
    assert gradient.stats.stagings == 1


@pytest.mark.parametrize("f", PROGRAMS)
def test_forward_mode_and_higher_orders(f):
    is_small = f in (swapped_buffers, early_return, list_of_scalars, recursion)
    check_higher_orders(f, points(7), order=3 if is_small else 2)


@pytest.mark.parametrize("f", [swapped_buffers, list_of_scalars, list_of_written_arrays, recursion])
def test_a_pullback_can_run_many_times(f):
    def both(x):
        y = f(x)
        return np.array([y, y * y, np.sin(y)])

    x = points(7)
    y, gradient = ns.value_and_grad(f)(x)
    expected = np.outer([1, 2 * y, np.cos(y)], gradient)
    np.testing.assert_allclose(ns.jacobian(both)(x), expected, rtol=1e-9, atol=1e-12)


def test_a_backward_rule_that_reads_an_array_that_may_be_none():
    weighted = ns.custom_vjp(lambda x, weights: np.sin(x), nondiff_argnums=(1,))
    weighted.defvjp(
        lambda x, weights: (np.sin(x), x),
        lambda weights, x, cotangent: (cotangent * (1.0 if weights is None else weights[0, 0]),),
    )

    def f(x):
        total, weights = 0.0, None
        for value in x:
            if value > 1:
                weights = np.ones((3, 3))
            if weights is not None:
                weights[0] *= 2
            total += weighted(value, weights)
        return total

    assert list(ns.grad(f)(np.array([0.0, 2, 0]))) == [1, 2, 4]
