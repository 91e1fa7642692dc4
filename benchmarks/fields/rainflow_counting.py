"""Fatigue damage of strain gauge records, by three-point rainflow counting and Miner's rule."""

import numpy as np


def count(history: np.ndarray, cycles: np.ndarray, bin_width: float) -> float:
    stack = np.empty(len(history))
    stack[0] = last = history[0]
    top = 1
    damage = 0.0
    for i in range(1, len(history)):
        if i < len(history) - 1 and (history[i] - last) * (history[i + 1] - history[i]) >= 0:
            continue
        stack[top] = last = history[i]
        top += 1
        while top >= 3:
            span = abs(stack[top - 2] - stack[top - 3])
            if abs(stack[top - 1] - stack[top - 2]) < span:
                break
            if top == 3:
                weight = 0.5
                stack[0], stack[1] = stack[1], stack[2]
                top = 2
            else:
                weight = 1.0
                stack[top - 3] = stack[top - 1]
                top -= 2
            cycles[min(int(span / bin_width), len(cycles) - 1)] += weight
            damage += weight * span**3
    for i in range(top - 1):
        span = abs(stack[i + 1] - stack[i])
        cycles[min(int(span / bin_width), len(cycles) - 1)] += 0.5
        damage += 0.5 * span**3
    return damage


def run(records: np.ndarray, bin_width: float) -> tuple[np.ndarray, np.ndarray]:
    cycles = np.zeros((len(records), 64))
    damage = np.zeros(len(records))
    for gauge in range(len(records)):
        damage[gauge] = count(records[gauge], cycles[gauge], bin_width) / 2e12
    return damage, cycles


def inputs(size: str) -> tuple:
    gauges, samples = {"small": (2, 2000), "large": (8, 115_000)}[size]
    noise = np.random.default_rng(0).normal(0, 10, (gauges, samples + 1))
    return 40 * np.sin(0.03 * np.arange(samples)) + noise[:, 1:] + noise[:, :-1], 4.0


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def counter(history, cycles, bin_width):
        # The reversals are gathered without branches; the stack then overwrites them from behind.
        stack, found, end = np.empty(len(history)), 1, len(cycles) - 1
        stack[0], rising = history[0], history[1] > history[0]
        for i in range(1, len(history) - 1):
            here, after = history[i], history[i + 1]
            rises = (after > here) | ((after == here) & rising)
            stack[np.uint64(found)] = here
            found += rises != rising
            rising = rises
        stack[found] = history[-1]
        bottom, top, damage = 0, 1, 0.0
        for i in range(1, found + 1):
            new = stack[i]
            while top - bottom >= 2:
                last = stack[np.uint64(top - 1)]
                span = abs(last - stack[np.uint64(top - 2)])
                if abs(new - last) < span:
                    break
                if top - bottom == 2:
                    weight, bottom = 0.5, bottom + 1
                else:
                    weight, top = 1.0, top - 2
                cycles[np.uint64(min(int(span / bin_width), end))] += weight
                damage += weight * span**3
            stack[np.uint64(top)] = new
            top += 1
        for i in range(bottom, top - 1):
            span = abs(stack[i + 1] - stack[i])
            cycles[min(int(span / bin_width), end)] += 0.5
            damage += 0.5 * span**3
        return damage

    def assess(records, bin_width):
        cycles, damage = np.zeros((len(records), 64)), np.empty(len(records))
        for gauge in prange(len(records)):
            damage[gauge] = counter(records[gauge], cycles[gauge], bin_width) / 2e12
        return damage, cycles

    return {"serial": njit(assess), "parallel": njit(assess, parallel=True)}


def jax_version():
    return None
