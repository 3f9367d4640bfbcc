"""The stored files of format 2 and later, and the step that continues each of them.

`write_samples` runs these under a release, and the tests run the same steps under this version.
"""

import numpy as np

import cla
from tests.formats.samples import COUNTS, SMALL

SEEN_ROW_COUNT = 200
_BRIEF = {"seeds": 1, "confirm": {"finalists": 2, "selection_seeds": 1, "seeds": 2}}
_TWO_LAYERS = SMALL | {"n_ar": 4, "n_new_synapses": 7, "alpha": 0.25, "update_method": "C"}

# Each is written to NAME.yaml. `trials` is its first length, and the next run adds two.
SPECS = {
    "finished": {
        "datasets": ["logistic", {"series": "sine", "period": 12}],
        "steps": 200,
        "fixed": SMALL | {"n_ar": 4},
        "search": {"alpha": {"low": 0, "high": 1, "step": 0.25}, "update_method": ["A", "C"]},
        "compare": ["seasonal", {"name": "lags", "model": "linear"}],
        "trials": 4,
        **_BRIEF,
    },
    "interrupted": {
        "datasets": ["logistic", {"series": "sine", "period": 12}],
        "steps": 200,
        "fixed": SMALL,
        "search": {"n_ar": {"low": 3, "high": 6}, "punishment": {"low": 0.001, "high": 0.05}},
        "compare": [],
        "lookahead": 1,
        "trials": 12,
        **_BRIEF,
    },
    "file": {
        "datasets": [{"path": "load.csv", "column": "kw", "known": ["price"]}],
        "horizon": "1..3",
        "fixed": {"n_columns": 128, "n_active_columns": 10},
        "trials": 2,
        **_BRIEF,
    },
    "grouped": {
        "datasets": [{"path": "stores.csv", "column": "sold", "group_by": "store"}],
        "horizon": "1..2",
        "model": "linear",
        "compare": [],
        "trials": 2,
        **_BRIEF,
    },
    # An input that leaves its warm-up range, and a series whose held-out rows are constant.
    "holidays": {
        "datasets": [
            {"path": "holidays.csv", "column": "sold", "group_by": "store", "known": ["is_holiday"]}
        ],
        "model": "linear",
        "compare": [],
        "trials": 2,
        **_BRIEF,
    },
    "detector": {
        "datasets": [{"path": "sensors/*.csv", "column": "kw", "labels": "is_faulty"}],
        "folds": 3,
        "trials": 2,
    },
    "user_model": {
        "datasets": [{"path": "plain.csv"}],
        "model": "smooth.py:Smooth",
        "sampler": "cmaes",
        "compare": [],
        "lookahead": 1,
        "trials": 14,
        **_BRIEF,
    },
}

# The model and the parameters that replace those of the export of `file`.
OTHER_MODELS = {
    "lstm": {"units": 2, "window": 2, "horizon": 2},
    "linear": {"horizon": "1..3"},
    "last_value": {},
    "seasonal": {"horizon": "1..2"},
    "seasonal_median": {},
    "lookup": {"buckets": 20},
    "autoregression": {"lags": 3},
}

# The command without its data, the data file, and how many of its rows the state has seen.
STATES = {
    "file": (["predict", "exports/file.json"], "load.csv", SEEN_ROW_COUNT),
    "grouped": (["predict", "exports/grouped.json"], "stores.csv", 240),
    "user_model": (
        ["predict", "--model", "smooth.py:Smooth", "exports/user_model.json"],
        "plain.csv",
        SEEN_ROW_COUNT,
    ),
    **{
        model: (["predict", f"exports/{model}.json"], "load.csv", SEEN_ROW_COUNT)
        for model in OTHER_MODELS
    },
    "detect": (["detect", "--set", "column=kw"], "sensors/0.csv", 600),
    "detect_in_warm_up": (["detect", "--set", "column=kw"], "sensors/0.csv", 150),
    "detect_config": (
        ["detect", "--config", "exports/detector.json", "--set", "column=kw"],
        "sensors/1.csv",
        600,
    ),
}

PREDICTORS = {
    "classifier": _TWO_LAYERS | {"max_segments": 90},
    "vote": _TWO_LAYERS | {"decoder": "vote", "pooler": "conventional", "horizon": 2},
    "regression": _TWO_LAYERS | {"decoder": "regression", "drift_rate": 0.1},
    "local": _TWO_LAYERS | {"decoder": "local", "boost_strength": 2},
    "linear": _TWO_LAYERS | {"decoder": "regression", "linear_part": True, "horizon": "1..3"},
    "three_layers": _TWO_LAYERS | {"n_layers": 3},
    "adaptive": _TWO_LAYERS | {"alpha": "auto", "adaptive_synapses": True},
    "columns": SMALL | {"temporal_memory": False},
}

# How many rows of sensors/0.csv each saved detector has seen. The warm-up takes 400.
DETECTORS = {"in_warm_up": 150, "after_warm_up": 600}

TRAINABLE_CONFIG = {"datasets": ["logistic"], "steps": 300, "iterations": 2, "n_ar": 4, **SMALL}


def get_extension_arguments(name):
    """Returns the keys with which a stored sweep is run again."""
    return {} if name == "interrupted" else {"trials": SPECS[name]["trials"] + 2}


def summarize_sweep(record):
    """Returns a finished sweep's trials, its winner's parameters and each model's score."""
    return {
        "trials": [[trial.state, trial.params, trial.score] for trial in record.list_trials()],
        "winner": record.confirmation.measured[0].params,
        "scores": {model.name: model.score.estimate for model in record.verdict.models},
    }


def continue_predictor(predictor, frame):
    """Returns the forecasts and the counts for the rows that a saved predictor has not seen."""
    rest = frame[SEEN_ROW_COUNT:]
    trace = predictor.trace(cla.Rows(rest.kw, rest.time))
    return [trace.forecasts.tolist(), *(trace.counts[name].tolist() for name in COUNTS)]


def continue_detector(detector, frame, start):
    """Returns the scores and the alarms' indices for the rows from `start` on."""
    detections = detector.run(frame.kw[start:], times=frame.time[start:])
    return [detections.scores.tolist(), np.flatnonzero(detections.alarms).tolist()]
