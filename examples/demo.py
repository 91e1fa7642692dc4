"""Grow a Gray-Scott reaction-diffusion pattern in plain NumPy, then compile the same function."""

from time import perf_counter

import numpy as np

import numstage as ns

DIFFUSION_U, DIFFUSION_V = 0.16, 0.08


def laplacian(a):
    return a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * a[1:-1, 1:-1]


def wrap_edges(a):
    a[0, :] = a[-2, :]
    a[-1, :] = a[1, :]
    a[:, 0] = a[:, -2]
    a[:, -1] = a[:, 1]


def grow(u, v, feed, kill, coverage, max_steps):
    """Advance u and v in place until the pattern covers enough of the dish; count the steps."""
    for step in range(1, max_steps + 1):
        wrap_edges(u)
        wrap_edges(v)
        inner_u, inner_v = u[1:-1, 1:-1], v[1:-1, 1:-1]
        reaction = inner_u * inner_v * inner_v
        inner_u += DIFFUSION_U * laplacian(u) - reaction + feed * (1 - inner_u)
        inner_v += DIFFUSION_V * laplacian(v) + reaction - (feed + kill) * inner_v
        if step % 50 == 0 and np.mean(inner_v > 0.15) > coverage:
            return step
    return max_steps


def seeded_dish(size=128):
    u, v = np.ones((size + 2, size + 2)), np.zeros((size + 2, size + 2))
    for row, column in np.random.default_rng(0).integers(1, size - 8, (5, 2)):
        u[row : row + 8, column : column + 8] = 0.5
        v[row : row + 8, column : column + 8] = 0.25
    return u, v


def timed(simulate):
    u, v = seeded_dish()
    start = perf_counter()
    steps = simulate(u, v, 0.055, 0.062, 0.5, 20_000)
    return perf_counter() - start, (steps, u, v)


def draw(v):
    shades = " .:-=+*#"
    for row in v[1:-1:6, 1:-1:2] / v.max():
        print("".join(shades[round(level * (len(shades) - 1))] for level in row))


def main():
    fast_grow = ns.jit(grow)

    plain, expected = timed(grow)
    first, first_result = timed(fast_grow)
    warm, result = timed(fast_grow)
    for got in (first_result, result):
        for actual, desired in zip(got, expected):
            np.testing.assert_allclose(actual, desired, rtol=1e-9, atol=1e-12)

    steps, _, v = result
    draw(v)
    print(f"\nGray-Scott, {len(v) - 2} x {len(v) - 2} cells, stopped after {steps} steps.")
    print("The compiled result matches plain NumPy.\n")
    print(f"plain NumPy           {plain:6.3f} s")
    print(f"numstage, first call  {first:6.3f} s  (includes compiling)")
    print(f"numstage              {warm:6.3f} s  ({plain / warm:.1f}x NumPy's speed)")


if __name__ == "__main__":
    main()
