"""The regression weights every path by 0 or 1, in place of choosing those that are in the money."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.american_option import RATE, STRIKE, drawdowns, simulate, summary
from benchmarks.replayed import Library


def paths(shocks: Array, sigma: Array) -> Results:
    """The last prices, the others from the latest back, and the drawdowns."""
    prices = simulate(shocks, sigma)
    return prices[:, -1], prices.T[:-1][::-1].copy(), drawdowns(prices)


def step(state: Results, s: Array, t: Array, discount: Array) -> tuple[Results, None]:
    value, stopped = discount * state[0], state[1]
    payoff = STRIKE - s
    powers = np.stack([np.ones_like(s), payoff, payoff**2, payoff**3])
    chosen = np.where(payoff > 0, powers, 0.0)
    continuation = np.linalg.solve(chosen @ powers.T, chosen @ value) @ powers
    exercise = (payoff > 0) & (payoff > continuation)
    return (np.where(exercise, payoff, value), np.where(exercise, t, stopped)), None


def run(library: Library, shocks: Array, maturities: Array, volatilities: Array) -> Results:
    steps = shocks.shape[1]
    times, discount = np.arange(steps, like=shocks), np.full((), np.exp(-RATE / steps), like=shocks)
    last, earlier, drawdown = library.call(paths, shocks, np.interp(times / steps, maturities, volatilities))
    last, drawdown = library.plain((last, drawdown))
    state = np.maximum(STRIKE - last, 0), np.full(len(last), steps - 1, like=shocks)
    value, stopped = library.plain(library.scan(step, state, (earlier, times[-2::-1]), discount)[0])
    return summary(discount * value, stopped, last, drawdown)
