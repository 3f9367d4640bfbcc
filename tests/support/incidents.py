"""Generates anomaly-free series, and injects incidents into them."""

import numpy as np

N_ROWS, START = 6000, 4000


def generate_clean_series(kind, period, seed=0):
    """Returns values around 100, and their times."""
    steps, rng = np.arange(N_ROWS), np.random.default_rng(seed)
    phases = steps % period / period
    day = 30 * np.sin(2 * np.pi * phases) + 8 * np.sin(6 * np.pi * phases)
    noise = rng.normal(0, 1.5, N_ROWS)
    values = {
        "daily": day + noise,
        "exact": day,
        "square": 60 * (phases > 0.5) - 30 + noise,
        "weekly": day * np.where(steps // period % 7 > 4, 0.4, 1) + noise,
        "trending": day + noise + steps / 50,
        "growing": (100 + day + noise) * np.exp(steps / 5000) - 100,
        "noise": noise,
    }[kind]
    return 100 + values, np.datetime64("2024-01-01") + steps * np.timedelta64(86_400 // period, "s")


def inject_incident(values, incident, period, start=START):
    """Returns the values with an incident, and how many rows it lasts."""
    values, rng = values.copy(), np.random.default_rng(1)
    n_rows = {"spike": 1, "dip": 1, "outage": 2 * period, "shift": N_ROWS - start}.get(
        incident, max(period, 48)
    )
    span = slice(start, start + n_rows)
    values[span] = {
        "spike": values[start] + 80,
        "dip": values[start] - 30,
        "outage": 0,
        "shift": values[span] + 25,
        "flat": values[start],
        "noise": values[span] + rng.normal(0, 12, n_rows),
        "broken": values[start - period // 2 :][:n_rows],
    }[incident]
    return values, n_rows
