"""An (s, S) ordering policy for perishable goods, sold oldest first, replayed on daily demand."""

import numpy as np


def run(
    demand: np.ndarray,
    reorder_at: np.ndarray,
    order_up_to: np.ndarray,
    shelf_life: np.ndarray,
    lead_time: np.ndarray,
    case_size: int,
) -> dict[str, np.ndarray]:
    products, days = demand.shape
    cost, fill_rate = np.zeros(products), np.zeros(products)
    wasted = np.zeros(products, dtype=np.int64)
    for p in range(products):
        shelf = np.zeros(shelf_life[p], dtype=np.int64)  # by days of life left
        arrivals = np.zeros(days + lead_time[p], dtype=np.int64)
        shelf[-1] = order_up_to[p]
        on_order = lost = 0
        for day in range(days):
            shelf[-1] += arrivals[day]
            on_order -= arrivals[day]
            wanted = demand[p, day]
            for age in range(len(shelf)):
                if shelf[age] >= wanted:
                    shelf[age] -= wanted
                    wanted = 0
                    break
                wanted -= shelf[age]
                shelf[age] = 0
            lost += wanted
            wasted[p] += shelf[0]
            shelf[:-1] = shelf[1:]
            shelf[-1] = 0
            stock = shelf.sum()
            cost[p] += 0.02 * stock
            if day % 7 != 6 and stock + on_order <= reorder_at[p]:
                cases = -(-(order_up_to[p] - stock - on_order) // case_size)
                arrivals[day + lead_time[p]] += cases * case_size
                on_order += cases * case_size
                cost[p] += 4.0
        cost[p] += 1.5 * wasted[p] + 2.5 * lost
        fill_rate[p] = 1 - lost / demand[p].sum()
    return {"cost": cost, "fill_rate": fill_rate, "wasted": wasted}


def inputs(size: str) -> tuple:
    products, days = {"small": (8, 120), "large": (800, 730)}[size]
    rng = np.random.default_rng(0)
    rate = rng.uniform(3, 30, products)
    weekly = 1 + 0.3 * np.sin(2 * np.pi * np.arange(days) / 7)
    demand = rng.poisson(rate[:, None] * weekly * rng.gamma(5, 0.2, (products, days)))
    life, lead = rng.integers(3, 11, products), rng.integers(1, 4, products)
    low = (rate * (lead + 1)).astype(np.int64)
    return demand, low, low + (2 * rate).astype(np.int64), life, lead, 6


def numba_version():
    from numba import njit, prange

    @njit(error_model="numpy")
    def replay(demand, low, high, life, lead, case_size):
        """Selling and ageing share one branch-free pass, and the stock is a running total."""
        shelf, arrivals = np.zeros(life, np.int64), np.zeros(len(demand) + lead, np.int64)
        arrivals[0] = high
        on_order, stock, lost, wasted, held, orders, total = high, 0, 0, 0, 0, 0, 0
        for day in range(len(demand)):
            shelf[life - 1] = arrivals[day]
            on_order -= arrivals[day]
            sold = min(shelf[0], demand[day])
            wanted, expired = demand[day] - sold, shelf[0] - sold
            for age in range(life - 1):
                sold = min(shelf[age + 1], wanted)
                shelf[age] = shelf[age + 1] - sold
                wanted -= sold
            stock += arrivals[day] - (demand[day] - wanted) - expired
            lost, wasted, held = lost + wanted, wasted + expired, held + stock
            total += demand[day]
            if day % 7 != 6 and stock + on_order <= low:
                cases = np.uint32(high - stock - on_order + case_size - 1) // np.uint32(case_size)
                amount = np.int64(cases) * case_size
                arrivals[day + lead] += amount
                on_order, orders = on_order + amount, orders + 1
        return 0.02 * held + 4.0 * orders + 1.5 * wasted + 2.5 * lost, 1 - lost / total, wasted

    def simulate(demand, low, high, life, lead, case_size):
        n = len(demand)
        cost, fill, wasted = np.empty(n), np.empty(n), np.empty(n, np.int64)
        for p in prange(n):
            cost[p], fill[p], wasted[p] = replay(
                demand[p], low[p], high[p], life[p], lead[p], case_size
            )
        return cost, fill, wasted

    def named(port):
        def call(*args):
            cost, fill, wasted = port(*args)
            return {"cost": cost, "fill_rate": fill, "wasted": wasted}

        return call

    return {"serial": named(njit(simulate)), "parallel": named(njit(simulate, parallel=True))}


def jax_version():
    return None  # each product's arrays have a length of their own, which depends on the data
