"""Finite differences of plain NumPy, the oracle for every derivative."""

import copy

import numpy as np

import numstage as ns


def slope(f, args, position, direction, step=1e-6):
    def shifted(amount):
        moved = list(copy.deepcopy(args))
        x = moved[position]
        moved[position] = (
            np.asarray(x + amount * direction)
            if isinstance(x, np.ndarray)
            else x + amount * direction
        )
        return np.asarray(f(*moved))

    return (shifted(step) - shifted(-step)) / (2 * step)


def direction_for(x, seed=1):
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=np.shape(x))
    return direction + 1j * rng.normal(size=np.shape(x)) if np.iscomplexobj(x) else direction


def check_gradient(f, *args, argnums=(0,), gradient=None, step=1e-6):
    """The gradient has its argument's shape and dtype, and the right slope in any direction."""
    gradient = gradient or ns.grad(f, argnums=argnums)
    for position, found in zip(argnums, gradient(*copy.deepcopy(args)), strict=True):
        x = np.asarray(args[position])
        assert (np.shape(found), np.asarray(found).dtype) == (x.shape, x.dtype)
        for seed in (1, 2):
            direction = direction_for(x, seed)
            terms = np.real(found * direction)
            expected = slope(f, args, position, direction, step)
            np.testing.assert_allclose(
                terms.sum(), expected, atol=10 * step * (1e-2 + np.abs(terms).sum())
            )


def check_higher_orders(f, x, *rest, order=2):
    """Forward mode, and the second and perhaps the third derivative, along one direction."""
    direction = direction_for(x)

    def along(x):
        return f(x.copy(), *rest)

    def pushed(x):
        return ns.jvp(along, (x,), (direction,))[1]

    def first(x):
        return np.sum(ns.grad(along)(x) * direction)

    def second(x):
        return np.sum(ns.grad(first)(x) * direction)

    np.testing.assert_allclose(pushed(x), slope(along, (x,), 0, direction), rtol=1e-4, atol=1e-7)
    check_gradient(ns.jit(first), x)
    if order > 2:
        check_gradient(ns.jit(second), x)
