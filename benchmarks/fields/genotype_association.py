"""A genome-wide scan: quality control, mean imputation and a t statistic for each variant."""

import numpy as np


def run(
    genotypes: np.ndarray, trait: np.ndarray, min_frequency: float, max_missing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n = genotypes.shape[1]
    called = genotypes >= 0
    n_called = called.sum(axis=1)
    heterozygous = (genotypes == 1).sum(axis=1)
    homozygous = (genotypes == 2).sum(axis=1)
    p = (heterozygous + 2 * homozygous) / (2 * n_called)
    inbreeding = 1 - heterozygous / (2 * p * (1 - p) * n_called)
    keep = (
        (np.minimum(p, 1 - p) >= min_frequency)
        & (n - n_called <= max_missing * n)
        & (n_called * inbreeding**2 < 23.9)  # Hardy-Weinberg, p > 1e-6
    )

    dosage = np.where(called, genotypes - 2 * p[:, None], 0.0)
    y = trait - trait.mean()
    sxx = np.sum(dosage**2, axis=1)
    beta = dosage @ y / sxx
    error = np.sqrt((y @ y - beta**2 * sxx) / ((n - 2) * sxx))
    return beta, np.where(keep, beta / error, 0.0), keep


def inputs(size: str) -> tuple:
    variants, people = {"small": (100, 300), "large": (8000, 3000)}[size]
    rng = np.random.default_rng(0)
    p = rng.uniform(0.03, 0.6, (variants, 1))
    genotypes = np.zeros((variants, people), np.int8)
    for _ in range(2):
        genotypes += rng.random(genotypes.shape, np.float32) < p
    trait = 0.3 * genotypes[:10].sum(axis=0) + rng.standard_normal(people)
    genotypes[rng.random(genotypes.shape, np.float32) < rng.uniform(0, 0.06, (variants, 1))] = -1
    return genotypes, trait, 0.05, 0.05


def numba_version():
    from numba import njit, prange

    def scan(genotypes, trait, min_frequency, max_missing):
        m, n = genotypes.shape
        y = trait - trait.mean()
        syy = y @ y
        beta, t, keep = np.empty(m), np.empty(m), np.empty(m, np.bool_)
        chunks = min(m, 8)
        for chunk in prange(chunks):
            dosage = np.empty(n)
            for v in range(m * np.int64(chunk) // chunks, m * (np.int64(chunk) + 1) // chunks):
                row = genotypes[v]
                called = one = two = np.int32(0)
                for i in range(n):
                    called = np.int32(called + (row[i] >= 0))
                    one = np.int32(one + (row[i] == 1))
                    two = np.int32(two + (row[i] == 2))
                p = (one + 2 * two) / (2 * called)
                mean = 2 * p
                for i in range(n):
                    dosage[i] = row[i] - mean if row[i] >= 0 else 0.0
                sxx = np.dot(dosage, dosage)
                b = np.dot(dosage, y) / sxx
                ok = (
                    min(p, 1 - p) >= min_frequency
                    and n - called <= max_missing * n
                    and called * (1 - one / (2 * p * (1 - p) * called)) ** 2 < 23.9
                )
                beta[v], keep[v] = b, ok
                t[v] = b / np.sqrt((syy - b * b * sxx) / ((n - 2) * sxx)) if ok else 0.0
        return beta, t, keep

    return {
        "serial": njit(scan, error_model="numpy"),
        "parallel": njit(scan, error_model="numpy", parallel=True),
    }


def jax_version():
    import jax
    import jax.numpy as jnp

    def scan(genotypes, trait, min_frequency, max_missing, batch):
        n = genotypes.shape[1]
        y = trait - trait.mean()
        syy = y @ y

        def variant(row):
            called, one, two = (c.sum(dtype=jnp.int32) for c in (row >= 0, row == 1, row == 2))
            p = (one + 2 * two).astype(float) / (2 * called)
            keep = (
                (jnp.minimum(p, 1 - p) >= min_frequency)
                & (n - called <= max_missing * jnp.float64(n))
                & (called * (1 - one / (2 * p * (1 - p) * called)) ** 2 < 23.9)
            )
            dosage = jnp.where(row >= 0, row - 2 * p, 0.0)
            sxx = dosage @ dosage
            beta = dosage @ y / sxx
            error = jnp.sqrt((syy - beta**2 * sxx) / ((n - 2) * sxx))
            return beta, jnp.where(keep, beta / error, 0.0), keep

        return jax.lax.map(variant, genotypes, batch_size=batch)

    return {f"batch {n}": jax.jit(lambda *args, n=n: scan(*args, n)) for n in (20, 100)}
