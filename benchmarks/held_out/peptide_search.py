"""Identify tandem mass spectra: score the fragment ladders of the peptides of matching mass."""

import math

import numpy as np

PROTON, WATER = 1.007276, 18.010565


def match_ladder(ions: np.ndarray, mz: np.ndarray, height: np.ndarray, tol: float) -> tuple:
    matched, signal, peak = 0, 0.0, 0
    for ion in ions:
        while peak < len(mz) and mz[peak] < ion - tol:
            peak += 1
        if peak == len(mz):
            break
        if mz[peak] <= ion + tol:
            matched += 1
            signal += height[peak]
    return matched, signal


def run(
    mz: np.ndarray,
    height: np.ndarray,
    precursor: np.ndarray,
    residues: np.ndarray,
    starts: np.ndarray,
    masses: np.ndarray,
    window: float,
    tol: float,
) -> tuple[np.ndarray, np.ndarray]:
    best = np.full(len(precursor), -1)
    scores = np.zeros(len(precursor))
    for s in range(len(precursor)):
        candidate = np.searchsorted(masses, precursor[s] - window)
        while candidate < len(masses) and masses[candidate] <= precursor[s] + window:
            prefix = np.cumsum(residues[starts[candidate] : starts[candidate + 1] - 1])
            n_b, signal_b = match_ladder(prefix + PROTON, mz[s], height[s], tol)
            y_ions = masses[candidate] - prefix[::-1] + PROTON
            n_y, signal_y = match_ladder(y_ions, mz[s], height[s], tol)
            if n_b + n_y >= 3:
                score = (
                    math.log1p(signal_b + signal_y) + math.lgamma(n_b + 1) + math.lgamma(n_y + 1)
                )
                if score > scores[s]:
                    best[s], scores[s] = candidate, score
            candidate += 1
    return best, scores


def inputs(size: str) -> tuple:
    spectra, n, window = {"small": (6, 300, 30.0), "large": (600, 8_000, 3.5)}[size]
    rng = np.random.default_rng(0)
    amino = rng.uniform(57, 186, 20)
    peptides = sorted((rng.choice(amino, k) for k in rng.integers(7, 22, n)), key=np.sum)
    masses = np.array([p.sum() + WATER for p in peptides])
    starts = np.cumsum([0] + [len(p) for p in peptides])
    truth = rng.integers(n, size=spectra)
    mz = rng.uniform(60, masses[truth, None], (spectra, 60))
    for s, t in enumerate(truth):
        prefix = np.cumsum(peptides[t][:-1])
        ions = np.concatenate([prefix, masses[t] - prefix]) + PROTON
        ions = ions[rng.random(len(ions)) < 0.6]
        mz[s, : len(ions)] = ions + rng.normal(0, 0.1, len(ions))
    mz.sort(axis=1)
    height, precursor = rng.lognormal(3, 1, mz.shape), masses[truth] + rng.normal(0, 0.3, spectra)
    return mz, height, precursor, np.concatenate(peptides), starts, masses, window, 0.4


def numba_version():
    from numba import njit, prange

    @njit(inline="always")
    def ladder(prefix, n, base, sign, first, mz, height, tol):
        matched, signal, peak, peaks = 0, 0.0, np.uint64(0), np.uint64(len(mz))
        for k in range(n):
            ion = base + sign * prefix[np.uint64(first + sign * k)] + PROTON
            while peak < peaks and mz[peak] < ion - tol:
                peak += np.uint64(1)
            if peak == peaks:
                break
            if mz[peak] <= ion + tol:
                matched, signal = matched + 1, signal + height[peak]
        return matched, signal

    @njit
    def identify(mz, height, precursor, residues, starts, masses, window, tol):
        best, top, prefix = -1, 0.0, np.empty(32)
        c = np.searchsorted(masses, precursor - window)
        while c < len(masses) and masses[c] <= precursor + window:
            n, total = starts[c + 1] - 1 - starts[c], 0.0
            if n > len(prefix):
                prefix = np.empty(n)
            for k in range(n):
                total += residues[np.uint64(starts[c] + k)]
                prefix[k] = total
            n_b, signal_b = ladder(prefix, n, 0.0, 1, 0, mz, height, tol)
            n_y, signal_y = ladder(prefix, n, masses[c], -1, n - 1, mz, height, tol)
            if n_b + n_y >= 3:
                score = (
                    math.log1p(signal_b + signal_y) + math.lgamma(n_b + 1) + math.lgamma(n_y + 1)
                )
                if score > top:
                    best, top = c, score
            c += 1
        return best, top

    def search(mz, height, precursor, residues, starts, masses, window, tol):
        best, scores = np.empty(len(mz), np.int64), np.empty(len(mz))
        for s in prange(len(mz)):
            best[s], scores[s] = identify(
                mz[s], height[s], precursor[s], residues, starts, masses, window, tol
            )
        return best, scores

    return {"serial": njit(search), "parallel": njit(search, parallel=True)}


def jax_version():
    return None
