"""NAB's score, from its rules and against its stored run."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.api import run_inline
from sweeps.spec import load_cases, load_spec
from sweeps.tasks.detection.analysis import estimate_ratio
from sweeps.tasks.detection.nab import PROFILES, TALLIES, summarise_tally, tally_alarms
from tests.support.paths import SHARED

CHECKOUT = SHARED / "data" / "nab"
needs_nab = pytest.mark.skipif(not CHECKOUT.exists(), reason="needs NAB's data")


def compute_reference_score(alarms, windows, start, false_alarm, miss):
    def compute_sigmoid(y):
        return -1 if y > 3 else 2 / (1 + math.exp(5 * y)) - 1

    total, alarms = 0, [row for row in alarms if row >= start]
    for first, last in windows:
        rewards = [
            compute_sigmoid(-(last - i + 1) / (last - first + 1)) / compute_sigmoid(-1)
            for i in alarms
            if first <= i <= last
        ]
        total += max(rewards, default=-miss) if last >= start else 0
    for row in alarms:
        if not any(first <= row <= last for first, last in windows):
            past = [(row - last) / max(last - first, 1) for first, last in windows if last < row]
            total += false_alarm * (compute_sigmoid(past[-1]) if past else -1)
    return total


@settings(derandomize=True, database=None)
@given(st.sets(st.integers(0, 99)), st.sets(st.integers(0, 100), max_size=8), st.integers(0, 99))
def test_the_cost_is_the_perfect_score_minus_the_reference_score(alarms, edges, start):
    windows = np.array(sorted(edges)[: len(edges) // 2 * 2], int).reshape(-1, 2) - [0, 1]
    tally = tally_alarms(np.array(sorted(alarms), int), windows, start)
    for profile in PROFILES.values():
        total = compute_reference_score(alarms, windows.tolist(), start, *profile[1:])
        assert profile.compute_cost(tally).sum() == pytest.approx(tally["n_windows"].sum() - total)


def test_precision_recall_and_delay():
    tally = tally_alarms(np.array([1, 7, 14, 15, 50]), np.array([[10, 19], [30, 39]]), 5)
    metrics = summarise_tally({name: counts.sum() for name, counts in tally.items()})
    assert (metrics["precision"], metrics["recall"], metrics["delay"]) == (0.5, 0.5, 4)


def test_an_interval_over_files_has_about_its_nominal_coverage():
    rng, n_covered = np.random.default_rng(0), 0
    for _ in range(1000):
        n_windows = rng.integers(0, 5, (1, 12))
        costs = 2 * rng.binomial(n_windows, 0.15) + 0.11 * rng.poisson(3, (1, 12))
        interval = estimate_ratio(costs, 2 * n_windows, is_seeded=False).compute_interval()
        n_covered += interval.low <= (0.6 + 0.33) / 4 <= interval.high
    assert 920 < n_covered < 980


@needs_nab
def test_numentas_stored_alarms_get_their_published_scores():
    stored, total = pd.read_csv(CHECKOUT / "numenta_alarms.csv"), dict.fromkeys(TALLIES, 0)
    for series in load_cases(load_spec("nab", overrides={"root": CHECKOUT})):
        alarms = np.sort(stored[stored.iloc[:, 0] == f"{series.name}.csv"].iloc[:, 1])
        for name, counts in tally_alarms(alarms, series.windows, series.score_from).items():
            total[name] += counts.sum()
    metrics = summarise_tally(total)
    assert [round(metrics[name], 3) for name in PROFILES] == [70.101, 63.209, 74.320]


@needs_nab
def test_the_default_detector_scores_at_least_75(tmp_path):
    winner, range_rule, _ = run_inline(
        "nab", tmp_path, root=CHECKOUT, search={}, trials=1
    ).verdict.models
    assert winner.detection["nab"] >= 75
    assert range_rule.detection["nab"] == pytest.approx(50.83, abs=0.5)
