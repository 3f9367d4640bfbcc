"""Writes a format's samples: `python -m tests.formats.samples DIRECTORY`, under that release.

It uses only documented names, so that any release can run it. With each stored file it records that
release's next results, which every later release must reproduce.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import cla
import sweeps
from sweeps.predict import Deployment

SEEN_ROW_COUNT = 200
_STEPS = np.arange(260)
LOAD = pd.DataFrame(
    {
        "at": pd.Timestamp("2024-03-01") + pd.to_timedelta(_STEPS, unit="h"),
        "kw": np.where(_STEPS % 67 == 66, np.nan, 20 + _STEPS % 6 * 3 + _STEPS**2 % 7 / 8),
    }
)
COUNTS = ("case_1", "case_2", "case_3", "bursts", "fallbacks", "clips")
SMALL = {
    "n_columns": 70,
    "n_active_columns": 8,
    "resolutions.value": 20,
    "chunk_length": 5,
    "n_column_synapses": 6,
    "cells_per_column": 3,
    "matching_threshold": 3,
    "second_layer_start": 30,
}
_TWO_LAYERS = SMALL | {"n_ar": 4, "n_new_synapses": 7, "alpha": 0.25, "update_method": "C"}
MODELS = {
    "classifier": _TWO_LAYERS | {"max_segments": 90},
    "predictive": _TWO_LAYERS | {"decode_from": "predictive", "horizon": 3, "boost_strength": 2},
    "vote": _TWO_LAYERS | {"decoder": "vote", "pooler": "conventional", "horizon": 2},
    "regression": _TWO_LAYERS | {"decoder": "regression", "drift_rate": 0.1},
    "local": _TWO_LAYERS | {"decoder": "local", "max_segments_per_cell": 1},
    "linear": _TWO_LAYERS
    | {"decoder": "regression", "linear_part": True, "linear_lags": 2, "horizon": 2},
    "columns": SMALL | {"temporal_memory": False},
}
_BRIEF = {
    "seeds": 1,
    "compare": ["last_value"],
    "confirm": {"finalists": 1, "selection_seeds": 1, "seeds": 1, "alpha_levels": 1},
}
# Each is what `sweeps.run` was given, with the trials that it first ran. Much is left to defaults.
SWEEPS = {
    "defaults": ({"datasets": ["logistic"], "steps": 120, "fixed": SMALL}, _BRIEF, 2),
    "file": (LOAD[:120], _BRIEF, 2),
    "quickstart": ("quickstart", _BRIEF | {"steps": 120, "fixed": SMALL | {"n_ar": 4}}, 2),
}
STATES = {
    "lstm": {"units": 2, "window": 2},
    "last_value": {},
    "seasonal": {},
    "seasonal_median": {},
    "lookup": {"buckets": 20},
    "autoregression": {"lags": 3},
}


def run_sweep(name, directory, extra_trial_count=0):
    spec, keys, n_trials = SWEEPS[name]
    return sweeps.run(spec, name=name, dir=directory, trials=n_trials + extra_trial_count, **keys)


def summarise_result(result):
    trials = [[trial.params, trial.score] for trial in result.record.list_trials()]
    return {"trials": trials, "scores": {m.name: m.score.estimate for m in result.verdict.models}}


def continue_predictor(model):
    trace = model.trace(cla.Rows(LOAD.kw[SEEN_ROW_COUNT:], LOAD["at"][SEEN_ROW_COUNT:]))
    return [trace.forecasts.tolist(), *(trace.counts[name].tolist() for name in COUNTS)]


def forecast_rows(deployment, rows):
    [piece] = deployment.advance(deployment.read(rows))
    return piece.forecast.tolist()


def write_samples(directory):
    for part in ("models", "states", "sweeps"):
        (directory / part).mkdir(parents=True)
    expected = {"models": {}, "states": {}, "sweeps": {}}
    seen = cla.Rows(LOAD.kw[:SEEN_ROW_COUNT], LOAD["at"][:SEEN_ROW_COUNT])
    for name, params in MODELS.items():
        model = cla.Predictor(cla.Params(**params), seed=5, calibration=cla.Calibration.fit(seen))
        model.trace(seen)
        model.save(directory / "models" / f"{name}.npz")
        expected["models"][name] = continue_predictor(model)
    with tempfile.TemporaryDirectory() as scratch, sweeps.embedded_ray():
        for name in SWEEPS:
            first = run_sweep(name, scratch)
            ignored = shutil.ignore_patterns("*.lock", "*-journal")
            shutil.copytree(first.record.directory, directory / "sweeps" / name, ignore=ignored)
            (directory / "sweeps" / f"{name}.json").write_text(json.dumps(first.export()))
            expected["sweeps"][name] = summarise_result(
                run_sweep(name, scratch, extra_trial_count=2)
            )
    export = json.loads((directory / "sweeps" / "file.json").read_text())
    for model, params in STATES.items():
        config = export | {"model": model, "params": params | {"horizon": 2}}
        (directory / "states" / f"{model}.json").write_text(json.dumps(config))
        deployment = Deployment(config)
        forecast_rows(deployment, LOAD[:SEEN_ROW_COUNT])
        deployment.save(directory / "states" / f"{model}.npz")
        expected["states"][model] = forecast_rows(deployment, LOAD[SEEN_ROW_COUNT:])
    (directory / "sequels.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
