"""Monthly cash flows of a book of term life policies: present values and the run-off by month."""

import numpy as np


def run(
    age: np.ndarray,
    smoker: np.ndarray,
    term: np.ndarray,
    cover: np.ndarray,
    premium: np.ndarray,
    mortality: np.ndarray,
    forward_rates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    month = np.arange(len(forward_rates))
    year = month // 12
    attained = np.minimum(age[:, None] + year, mortality.shape[1] - 1)
    death = mortality[smoker[:, None], attained] / 12
    lapse = np.maximum(0.1 - 0.02 * year, 0.02) / 12
    in_force = np.ones(death.shape)
    in_force[:, 1:] = np.cumprod((1 - death) * (1 - lapse), axis=1)[:, :-1]
    in_force *= month < 12 * term[:, None]

    premiums = in_force * premium[:, None]
    claims = in_force * death * cover[:, None]
    expenses = in_force * 5.0 * 1.02 ** (month / 12)
    commission = np.where(year == 0, 0.6, 0.03) * premiums
    outgo = claims + expenses + commission - premiums
    discount = np.cumprod(1 / (1 + forward_rates / 12))
    return outgo @ discount, outgo.sum(axis=0)


def inputs(size: str) -> tuple:
    n, years = {"small": (40, 20), "large": (15_000, 30)}[size]
    rng = np.random.default_rng(0)
    mortality = np.minimum(np.outer([1, 1.8], 4e-4 + 2e-5 * 1.1 ** np.arange(100)), 1.0)
    age, smoker = rng.integers(20, 75, n), (rng.random(n) < 0.2).astype(np.int64)
    term, cover = 5 * rng.integers(2, years // 5 + 1, n), 1e4 * rng.integers(5, 60, n)
    premium = 8 + cover * mortality[smoker, age + term // 2] / 10
    rates = 0.035 - 0.015 * np.exp(-np.arange(12 * years) / 60)
    return age, smoker, term, cover, premium, mortality, rates


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def schedules(forward_rates):
        table, discount = np.empty((len(forward_rates), 4)), 1.0
        for m in range(len(forward_rates)):
            discount /= 1 + forward_rates[m] / 12
            table[m, 0] = 1 - max(0.1 - 0.02 * (m // 12), 0.02) / 12
            table[m, 1] = 5.0 * 1.02 ** (m / 12)
            table[m, 2] = (0.6 if m < 12 else 0.03) - 1
            table[m, 3] = discount
        return table

    def project_with(parts):
        def project(age, smoker, term, cover, premium, mortality, forward_rates):
            n, months = len(age), len(forward_rates)
            table = schedules(forward_rates)
            reserve, run_off = np.empty(n), np.zeros((parts, months))
            for part in prange(parts):
                out = run_off[part]
                for p in range(part * n // parts, (part + 1) * n // parts):
                    in_force, value, paid = 1.0, 0.0, premium[p]
                    for year in range(term[p]):
                        death = (
                            mortality[smoker[p], min(age[p] + year, mortality.shape[1] - 1)] / 12
                        )
                        claim = death * cover[p]
                        for month in range(12 * year, min(12 * year + 12, months)):
                            m = np.uint64(month)
                            outgo = in_force * (claim + table[m, 1] + table[m, 2] * paid)
                            value += outgo * table[m, 3]
                            out[m] += outgo
                            in_force *= (1 - death) * table[m, 0]
                    reserve[p] = value
            return reserve, run_off.sum(axis=0)

        return njit(project, error_model="numpy", parallel=parts > 1)

    return {"serial": project_with(1), "parallel": project_with(8)}


def jax_version():
    import jax
    import jax.numpy as jnp

    def project(age, smoker, term, cover, premium, mortality, forward_rates):
        month = jnp.arange(len(forward_rates))
        year = month // 12
        years = jnp.arange(-(-len(month) // 12))[:, None]
        deaths = mortality[smoker, jnp.minimum(age + years, mortality.shape[1] - 1)] / 12

        def step(state, row):
            (in_force, value), (y, stay, expense, share, discount) = state, row
            outgo = in_force * (y < term) * (deaths[y] * cover + expense + share * premium)
            return (in_force * (1 - deaths[y]) * stay, value + discount * outgo), outgo.sum()

        rows = (
            year,
            1 - jnp.maximum(0.1 - 0.02 * year, 0.02) / 12,
            5.0 * 1.02 ** (month / 12),
            jnp.where(year == 0, 0.6, 0.03) - 1,
            jnp.cumprod(1 / (1 + forward_rates / 12)),
        )
        (_, reserve), run_off = jax.lax.scan(step, (jnp.ones(len(age)), jnp.zeros(len(age))), rows)
        return reserve, run_off

    return jax.jit(project)
