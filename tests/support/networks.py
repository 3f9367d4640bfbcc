"""Seeded random networks, small enough to reach their caps, and input series for them."""

import random

import numpy as np

import cla


def draw_params(seed, **fixed):
    rng = random.Random(seed)
    n_active = rng.randint(5, 9)
    n_new = rng.randint(3, n_active)
    drawn = {
        "horizon": rng.choice([1, 1, 2, 5]),
        "resolutions.value": rng.choice([9, 16, 37]),
        "chunk_length": rng.randint(3, 6),
        "pooler": rng.choice(["simple", "conventional"]),
        "n_columns": rng.choice([24, 64, 70, 130]),
        "n_active_columns": n_active,
        "n_column_synapses": rng.randint(3, 7),
        "potential_radius": rng.randint(3, 5),
        "column_decrement": rng.choice([0.025225, 0.08]),
        "boost_strength": rng.choice([0, 0, 3]),
        "boost_period": 20,
        "cells_per_column": rng.randint(1, 5),
        "n_ar": rng.randint(1, n_new - 1),
        "matching_threshold": rng.randint(2, n_new),
        "n_new_synapses": n_new,
        "initial_permanence": rng.choice([0.21, 0.4, 0.5]),
        "permanence_increment": rng.choice([0.1, 0.25]),
        "permanence_decrement": rng.choice([0, 0.03, 0.1]),
        "update_method": rng.choice(["conventional", "A", "B", "C"]),
        "delta_a": rng.choice([0.02, 0.1, 0.7]),
        "delta_b": rng.choice([0.02, 0.1]),
        "max_synapses_per_segment": rng.choice([n_new, n_new + 2, 32]),
        "max_segments_per_cell": rng.choice([1, 3, 128]),
        "max_segments": rng.choice([40, 150, 1000]),
        "alpha": rng.choice([1, 0, 0.25, 0.6]),
        "second_layer_start": rng.choice([0, 40]),
        "second_layer_cells_per_column": rng.randint(1, 3),
        "decoder": rng.choice(["classifier", "vote", "regression"]),
        "decode_from": rng.choice(["active", "predictive"]),
        "classifier_rate": rng.choice([0.1, 2]),
        "classifier_tolerance": rng.choice([0, 0.01, 0.1]),
        "punishment": rng.choice([0, 0.005, 0.15]),
        "fed_back_cells_learn": rng.choice([False, True]),
        "empty_forecast": rng.choice(["last_value", "middle"]),
        "n_layers": rng.choice([2, 2, 3, 4]),
        "adaptive_synapses": rng.random() < 0.3,
        "upper": rng.choice([{}, {"n_columns": 40, "alpha": 0.5}, {"n_ar": 1, "alpha": "auto"}]),
    }
    if rng.random() < 0.25:
        drawn["alpha"] = "auto"
    return cla.Params(**drawn | fixed)


def draw_rows(seed, n_rows=200):
    """Returns a short noisy cycle with outliers and gaps, with times and two input columns."""
    rng = np.random.default_rng(seed)
    values = np.resize(rng.random(rng.integers(3, 9)), n_rows) + rng.normal(0, 0.02, n_rows)
    values = np.where(rng.random(n_rows) < 0.15, rng.uniform(-0.3, 1.3, n_rows), values)
    values[rng.random(n_rows) < 0.03] = np.nan
    heat = np.where(rng.random(n_rows) < 0.05, np.nan, rng.normal(20, 5, n_rows))
    shift = rng.choice(["early", "late", "night", ""], n_rows)
    shift[-20::3] = "unheard of"
    times = np.datetime64("2024-02-27T00:00") + np.arange(n_rows) * np.timedelta64(3, "h")
    return cla.Rows(values, times, {"heat": heat, "shift": shift})


def get_row_context(rows, row):
    """Returns the keyword arguments of `Predictor.step` for one row."""
    inputs = {name: column[row] for name, column in rows.inputs.items()}
    return {"time": rows.times[row], "inputs": inputs}
