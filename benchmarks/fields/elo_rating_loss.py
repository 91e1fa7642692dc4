"""Log loss of Elo ratings over seasons of football matches, for tuning the system's constants."""

import math

import numpy as np

GRAD = (0, 1)


def run(
    constants: np.ndarray,
    initial: np.ndarray,
    home: np.ndarray,
    away: np.ndarray,
    margin: np.ndarray,
) -> float:
    k_factor, advantage, draw_width, carry_over, margin_weight = constants
    rating = initial.copy()
    loss = 0.0
    for season in range(len(home)):
        for h, a, goals in zip(home[season], away[season], margin[season]):
            edge = rating[h] + advantage - rating[a]
            win = 1 / (1 + math.exp(draw_width - edge))
            lose = 1 / (1 + math.exp(draw_width + edge))
            if goals > 0:
                score, likelihood = 1.0, win
            elif goals < 0:
                score, likelihood = 0.0, lose
            else:
                score, likelihood = 0.5, 1 - win - lose
            loss -= math.log(likelihood)
            change = k_factor * (score - 0.5 * (1 + win - lose))
            if abs(goals) > 1:
                change *= 1 + margin_weight * math.log(abs(goals))
            rating[h] += change
            rating[a] -= change
        rating = carry_over * rating + (1 - carry_over) * rating.mean()
    return loss / home.size


def inputs(size: str) -> tuple:
    seasons, matches, teams = {"small": (3, 90, 10), "large": (18, 552, 24)}[size]
    rng = np.random.default_rng(0)
    strength = rng.normal(0, 0.25, teams)
    home = rng.integers(teams, size=(seasons, matches))
    away = (home + rng.integers(1, teams, home.shape)) % teams
    edge = strength[home] - strength[away]
    margin = rng.poisson(1.5 * np.exp(edge)) - rng.poisson(1.1 * np.exp(-edge))
    return np.array([0.1, 0.3, 0.55, 0.8, 0.6]), rng.normal(0, 0.3, teams), home, away, margin


def numba_version():
    return None


def jax_version():
    import jax
    import jax.numpy as jnp

    def loss(constants, initial, home, away, margin, remat, form):
        """Only the rating update is sequential: the gains and the likelihood are vectorised."""
        k_factor, advantage, draw_width, carry_over, margin_weight = constants
        gain = k_factor * (1 + margin_weight * jnp.log(jnp.maximum(jnp.abs(margin), 1)))
        odds = jnp.exp(draw_width)
        hints = {"mode": "promise_in_bounds", "unique_indices": True}

        def chances(edge):
            e = jnp.exp(edge)
            return e / (e + odds), 1 / (1 + odds * e)

        def match(rating, item):
            pair, sign, k = item
            if form == "masks":
                teams = jnp.arange(len(rating))
                side = (teams == pair[0]).astype(float) - (teams == pair[1])
                edge = jnp.sum(side * rating) + advantage
            elif form == "scatter":
                both = rating.at[pair].get(**hints)
                edge = both[0] + advantage - both[1]
            else:
                h, a = pair.astype(jnp.uint32)
                at_home, visiting = rating[h], rating[a]
                edge = at_home + advantage - visiting
            win, lose = chances(edge)
            change = 0.5 * k * (sign - win + lose)
            if form == "masks":
                return rating + change * side, edge
            if form == "scatter":
                return rating.at[pair].add(change * jnp.array([1.0, -1.0]), **hints), edge
            put = jax.lax.dynamic_update_index_in_dim
            return put(put(rating, at_home + change, h, 0), visiting - change, a, 0), edge

        def season(rating, items):
            body = jax.checkpoint(match, prevent_cse=False) if remat else match
            rating, edges = jax.lax.scan(body, rating, items)
            return carry_over * rating + (1 - carry_over) * rating.mean(), edges

        items = jnp.stack([home, away], axis=-1), jnp.sign(margin).astype(float), gain
        win, lose = chances(jax.lax.scan(season, initial, items)[1])
        likelihood = jnp.where(margin > 0, win, jnp.where(margin < 0, lose, 1 - win - lose))
        return -jnp.log(likelihood).mean()

    def gradient(remat, form):
        return jax.jit(jax.grad(lambda *args: loss(*args, remat, form), argnums=GRAD))

    return {
        f"{form}, {name}": gradient(remat, form)
        for form in ("scatter", "slices", "masks")
        for name, remat in (("stored", False), ("checkpointed", True))
    }
