"""Fit a predator-prey model by differentiating through an adaptive Runge-Kutta solver."""

import numpy as np
from scipy.optimize import minimize

import numstage as ns


def rates(state, parameters):
    prey, predators = state
    birth, predation, death, feeding = parameters
    return np.array([prey * (birth - predation * predators), predators * (feeding * prey - death)])


def solve(parameters, start, times, tolerance=1e-7):
    """Bogacki-Shampine steps, each as long as its own error estimate allows."""
    path = np.empty((len(times), len(start)))
    t, step, state = 0.0, 0.01, start
    for k, stop in enumerate(times):
        while t < stop - 1e-12:
            h = min(step, stop - t)
            k1 = rates(state, parameters)
            k2 = rates(state + h / 2 * k1, parameters)
            k3 = rates(state + 3 * h / 4 * k2, parameters)
            trial = state + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
            k4 = rates(trial, parameters)
            error = h * np.abs(-5 * k1 / 72 + k2 / 12 + k3 / 9 - k4 / 8).max()
            if error <= tolerance:
                t, state = t + h, trial
            step = h * min(4.0, max(0.2, 0.9 * (tolerance / (error + 1e-30)) ** (1 / 3)))
        path[k] = state
    return path


def misfit(logs, start, times, observed):
    return np.mean((solve(np.exp(logs), start, times) - observed) ** 2)


def main():
    truth, start, times = (
        np.array([1.1, 0.4, 0.9, 0.3]),
        np.array([4.0, 2.0]),
        np.linspace(0.25, 6, 24),
    )
    noise = np.random.default_rng(0).normal(0, 0.02, (len(times), 2))
    observed = ns.jit(solve)(truth, start, times) + noise
    guess = np.log([1.0, 0.5, 1.0, 0.4])
    fit = minimize(ns.value_and_grad(misfit), guess, args=(start, times, observed), jac=True)
    print(f"true {truth}, fitted {np.exp(fit.x).round(3)}, in {fit.nfev} evaluations")
    return truth, np.exp(fit.x)


if __name__ == "__main__":
    main()
