"""Recursion whose depth is known only at run time."""

import copy
import sys

import numpy as np
import pytest

import numstage as ns


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def quicksort(a, low, high):
    if low >= high:
        return
    pivot, split = a[high], low
    for i in range(low, high):
        if a[i] < pivot:
            a[i], a[split] = a[split], a[i]
            split += 1
    a[split], a[high] = a[high], a[split]
    quicksort(a, low, split - 1)
    quicksort(a, split + 1, high)


def halves(x):
    if len(x) <= 1:
        return x * 2.0
    x[0] += 1.0
    middle = len(x) // 2
    return np.concatenate((halves(x[middle:]), halves(x[:middle]) + x[0]))


def same_array(x, n):
    return x if n == 0 else same_array(x, n - 1)


def writes_through_the_result(x, n):
    own = x + 1.0
    before = own * 2.0
    same_array(own, n)[0] = -1.0
    return before, own


def hanoi(n):
    moves, calls = [], 0

    def move(count, source, target, spare):
        nonlocal calls
        calls += 1
        if count > 0:
            move(count - 1, source, spare, target)
            moves.append((source, target))
            move(count - 1, spare, target, source)

    move(n, 0, 2, 1)
    return moves, calls


def simpson(f, a, b, tolerance):
    middle = (a + b) / 2
    coarse = (b - a) * (f(a) + f(b)) / 2
    fine = (b - a) * (f(a) + 2 * f(middle) + f(b)) / 4
    if abs(fine - coarse) < tolerance:
        return fine
    return simpson(f, a, middle, tolerance / 2) + simpson(f, middle, b, tolerance / 2)


def tree_total(tree, x):
    if not isinstance(tree, tuple):
        return tree * x
    return tree_total(tree[0], x) if x > 0 else tree_total(tree[1], x + 1)


def queens(board, row):
    if row == len(board):
        return 1
    found = 0
    for column in range(len(board)):
        if all(board[r] != column and abs(board[r] - column) != row - r for r in range(row)):
            board[row] = column
            found += queens(board, row + 1)
    return found


data = np.random.default_rng(0).normal(size=50)


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (fibonacci, [(0,), (1,), (17,)]),
        (is_even, [(10,), (7,), (0,)]),
        (quicksort, [(data, 0, 49), (data[:20], 3, 11)]),
        (halves, [(data,), (data[:21],)]),
        (writes_through_the_result, [(data, 3), (data, 0)]),
        (hanoi, [(4,), (0,)]),
        (simpson, [(np.sqrt, 0.0, 2.0, 1e-4)]),
        (tree_total, [(((1.0, 2.0), (3.0, (4.0, 5.0))), x) for x in (1.0, -0.5, -7.0)]),
        (queens, [(np.zeros(6, int), 0)]),
    ],
)
def test_recursion_gives_pythons_answer(function, calls):
    fast = ns.jit(function)
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        np.testing.assert_equal(fast(*ours), function(*theirs))
        np.testing.assert_equal(ours, theirs)
    assert fast.stats.stagings == 1


def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)


@pytest.mark.parametrize("limit", [1000, 10**8])
def test_deep_recursion_is_an_error_and_not_a_crash(limit):
    fast, usual = ns.jit(depth), sys.getrecursionlimit()
    assert fast(500) == 500
    sys.setrecursionlimit(limit)
    try:
        with pytest.raises(RecursionError):
            fast(limit + 1)
    finally:
        sys.setrecursionlimit(usual)


def test_backtracking():
    def permutations(n):
        found = []

        def extend(path):
            if len(path) == n:
                found.append(path[:])
                return
            for i in range(n):
                if i not in path:
                    path.append(i)
                    extend(path)
                    path.pop()

        extend([])
        return found

    assert ns.jit(permutations)(4) == permutations(4)


def _changes_what_it_stored(n):
    box = [[0]]

    def descend(k):
        if k == 0:
            return 0
        box[0] = mine = [k]
        below = descend(k - 1)
        mine[0] = 100
        return below + box[0][0]

    return descend(n)


def _changes_what_comes_back(n):
    def descend(k, given):
        if k == 0:
            return given
        mine = [k]
        back = descend(k - 1, mine)
        mine[0] += 10
        return [back[0]]

    return descend(n, [0])


@pytest.mark.parametrize("function", [_changes_what_it_stored, _changes_what_comes_back])
def test_a_list_that_goes_down_and_comes_back_is_one_list(function):
    compiled = ns.jit(function)
    assert [compiled(n) for n in range(6)] == [function(n) for n in range(6)]
