"""The parts for real series agree with the reference implementation after every step."""

import numpy as np
import pytest

import cla
from tests.integration.cla.test_reference import compare_with_reference
from tests.support.networks import draw_params, draw_rows


@pytest.mark.parametrize("seed", range(8))
def test_linear_part(seed):
    rng, rows = np.random.default_rng(seed), draw_rows(seed)
    rows.values[[60, 130, 131]] = 40
    rows.inputs["heat"][[120, 150, 151, 152]] = 1e6
    rows.inputs["heat"][[110, 170]] = -400
    if seed % 2:
        rows.values[:] = abs(rows.values)
    params = draw_params(
        seed,
        decoder="regression",
        linear_part=True,
        linear_lags=[1, 3, 16][seed % 3],
        linear_cycles=int(rng.choice([1, 6, 16])),
        linear_memory=float(rng.choice([20, 150])),
        linear_ridge=float(rng.choice([0.5, 4])),
        linear_roots=seed % 4,
        shares={"heat": seed % 3, "shift": 0.5},
    )
    calibration = cla.Calibration.fit(rows[:100], period=5)
    assert len(calibration.seasons) == 3
    seasons = calibration.seasons[: seed // 2]
    compare_with_reference(params, seed, rows, calibration.model_copy(update={"seasons": seasons}))


@pytest.mark.parametrize("decoder", ["classifier", "vote", "regression", "local"])
def test_drifting_range(decoder):
    rows = draw_rows(2)
    rows.values[:] += np.arange(len(rows)) / 50
    compare_with_reference(draw_params(2, decoder=decoder, drift_rate=0.1), 2, rows)
