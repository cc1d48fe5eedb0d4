"""Finance: an American put by least-squares Monte Carlo, and the risk of holding its stock."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

SPOT, STRIKE, RATE = 1.0, 1.1, 0.05


def data(size: int) -> Inputs:
    return {
        "shocks": np.random.default_rng(7).normal(size=(300 * size, 12)),
        "maturities": np.array([0.0, 0.25, 0.5, 1.0]),
        "volatilities": np.array([0.3, 0.25, 0.22, 0.2]),
    }


def simulate(shocks: Array, sigma: Array) -> Array:
    shocks, dt = np.vstack([shocks, -shocks]), 1 / len(sigma)
    prices: Array = SPOT * np.cumprod(
        np.exp((RATE - sigma**2 / 2) * dt + sigma * np.sqrt(dt) * shocks), axis=1
    )
    return prices


def drawdowns(prices: Array) -> Array:
    return (1 - prices / np.maximum.accumulate(prices, axis=1)).max(axis=1)  # type: ignore[no-any-return]


def summary(value: Array, stopped: Array, last: Array, drawdown: Array) -> Results:
    losses = SPOT - last
    at_risk = np.quantile(losses, 0.95)
    error = value.std(ddof=1) / np.sqrt(len(value))
    return value.mean(), error, np.bincount(stopped), losses[losses >= at_risk].mean(), np.median(drawdown)


def run(shocks: Array, maturities: Array, volatilities: Array) -> Results:
    steps = shocks.shape[1]
    dt = 1 / steps
    prices = simulate(shocks, np.interp(np.arange(steps, like=shocks) * dt, maturities, volatilities))
    payoff = np.maximum(STRIKE - prices, 0)

    value = payoff[:, -1].copy()
    stopped = np.full(len(prices), steps - 1, like=shocks)
    for t in range(steps - 2, -1, -1):
        value *= np.exp(-RATE * dt)
        (in_the_money,) = np.where(payoff[:, t] > 0)
        s = prices[in_the_money, t]
        continuation = np.polyval(np.polyfit(s, value[in_the_money], 3), s)
        exercise = in_the_money[payoff[in_the_money, t] > continuation]
        value[exercise] = payoff[exercise, t]
        stopped[exercise] = t
    value *= np.exp(-RATE * dt)
    return summary(value, stopped, prices[:, -1], drawdowns(prices))
