"""Every parameter and key that is declared changes something; where it cannot, the user is told."""

import numpy as np
import pandas as pd
import pytest

import cla
import sweeps
from sweeps import api, models
from sweeps.api import run_inline
from sweeps.data import DataFile, SyntheticDatasetSpec, load_series
from sweeps.search.progress import Progress
from sweeps.spec import Confirm, ModelSpec, load_cases, load_spec
from sweeps.tasks.series.spec import SeriesSpec
from tests.formats.samples import SMALL

NOISE = np.random.default_rng(0).random(700)
VALUES = np.where(np.arange(700) % 97, np.arange(700) % 12 / 14 + NOISE / 9, np.nan)
ROWS = cla.Rows(VALUES, None, {"load": NOISE[::-1]})
TWO_LAYERS = SMALL | {"n_ar": 4, "n_new_synapses": 7, "alpha": 0.25, "update_method": "C"}
CONTEXTS = {
    "cla": [
        TWO_LAYERS | {"pooler": "conventional", "boost_strength": 5},
        TWO_LAYERS | {"decoder": "regression", "linear_part": True},
        TWO_LAYERS | {"decoder": "vote", "alpha": 1},
        TWO_LAYERS | {"decoder": "local", "update_method": "conventional"},
        TWO_LAYERS | {"temporal_memory": False},
        TWO_LAYERS | {"n_layers": 3, "update_method": "B", "upper.update_method": "A"},
        TWO_LAYERS | {"n_layers": 1},
    ],
    "lstm": [{"units": 2, "window": 2}, {"units": 2, "window": 2, "batch_size": 8}],
}
# The naive models read the value alone, and a spec says so.
PARAMETERS = [
    (model, name)
    for model, kind in models.MODELS.items()
    for name in kind.params.model_fields
    if (kind.has_fields or name != "shares") and (model, name) != ("last_value", "horizon")
    if kind.task != "detect"
    if name not in ("input_min", "input_max")
]


def other_values(schema, value):
    if schema["title"] == "Upper":
        return [{"n_ar": 2}]
    if isinstance(value, dict):
        return [value | {"value": 7, "change": 7}, value | {"load": 7}]
    if isinstance(value, bool) or "enum" in schema:
        return [other for other in schema.get("enum", [False, True]) if other != value]
    kind = type(value) if isinstance(value, float) else int
    return [kind(other) for other in {value * 2, value / 2, 1, 3, 8} - {value}] if value else [1, 3]


def compute_forecasts(model, params):
    columns = {"ranges": {"load": (0, 1)}}
    calibration = cla.Calibration.from_range(0, 1, period=12).model_copy(update=columns)
    return (
        models.MODELS[model]
        .build(params, seed=0, calibration=calibration)
        .trace(ROWS)
        .forecasts.tobytes()
    )


@pytest.mark.parametrize(("model", "name"), PARAMETERS)
def test_a_parameter_changes_forecasts_somewhere_and_never_where_it_is_called_inert(model, name):
    schema = models.MODELS[model].params.model_json_schema()["properties"][name]
    has_effect = False
    for context in CONTEXTS.get(model, [{}]):
        params, baseline = models.MODELS[model].parse(context), compute_forecasts(model, context)
        is_inert = name in params.get_inactive_parameters(len(ROWS))
        for value in other_values(schema, getattr(params, name)):
            changed = {k: v for k, v in context.items() if not k.startswith(f"{name}.")}
            try:
                models.MODELS[model].parse(changed := changed | {name: value})
            except sweeps.UserError:
                continue
            if is_inert:
                assert compute_forecasts(model, changed) == baseline
            elif not has_effect:
                has_effect = compute_forecasts(model, changed) != baseline
    assert has_effect


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (key, name)
        for key, kind in models.MODELS.items()
        if kind.task == "detect"
        for name in kind.default_search
    ],
)
def test_a_detectors_parameter_changes_its_findings(model, name):
    kind, rows = (
        models.MODELS[model],
        cla.Rows(VALUES + (np.arange(700) % 50 == 0) * np.arange(700) / 300),
    )
    calibration, space = (
        cla.Calibration.from_range(0, 1, period=12),
        kind.get_defaults().search[name],
    )
    low, high = (
        np.hstack(kind.build({name: end}, seed=0, calibration=calibration).trace(rows)[:2]).tolist()
        for end in (space["low"], space["high"])
    )
    assert repr(low) != repr(high)


@pytest.mark.parametrize("model", models.MODELS)
def test_every_whole_number_has_an_upper_bound(model):
    kind = models.MODELS[model]
    for name in (name for name in kind.params.model_fields if kind.is_integer(name, 0, None)):
        value = {"resolutions": {"value": 10**30}, "upper": {"n_ar": 10**30}}.get(name, 10**30)
        with pytest.raises(sweeps.UserError, match=f"{name}.* must (be less than|not exceed)"):
            models.MODELS[model].parse({name: value})


BASE = {
    "datasets": ["logistic", "sine"],
    "steps": 150,
    "fixed": SMALL | {"n_ar": 4},
    "search": {"alpha": {"low": 0, "high": 1}, "permanence_increment": {"low": 0.05, "high": 0.5}},
    "trials": 16,
    "seeds": 1,
    "compare": [{"name": "rival", "fixed": {"n_columns": 70}}],
    "confirm": {"finalists": 2, "selection_seeds": 1, "seeds": 1, "alpha_levels": 1},
}
# tests/system/cluster has `timeout`, and tests/anomaly the keys of labelled files.
CHANGES = {
    "name": "other",
    "datasets": ["sine"],
    "steps": 160,
    "horizon": 2,
    "score_on": "all",
    "model": {"model": "lookup", "fixed": {}, "search": {}},
    "preset": "nupic",
    "fixed": SMALL | {"n_ar": 5},
    "search": {"delta_a": [0.1], "update_method": ["A", "B"]},
    "objective": "rmse",
    "limits": {"synapses": 1},
    "start_from": [{"alpha": 0.5}],
    "sampler": "qmc",
    "trials": 17,
    "seeds": 2,
    "seed": 1,
    "prune": False,
    "lookahead": 0,
    "compare": [],
    "confirm": False,
    **{f"confirm.{key}": 3 for key in Confirm.model_fields},
    "confirm.curve": "permanence_increment",
    "compare.0.name": "other",
    "compare.0.model": {"compare.0.model": "lookup", "compare.0.fixed": {}},
    "compare.0.preset": "nupic",
    "compare.0.fixed": {"n_columns": 80},
    "compare.0.search": {"n_ar": [3]},
    "compare.0.start_from": {
        "compare.0.search": {"n_ar": {"low": 1, "high": 19}},
        "compare.0.start_from": [{"n_ar": 2}],
    },
    "compare.0.from_winner": True,
}


def run_and_collect(directory, **keys):
    record = run_inline(BASE, directory, **keys)
    trials = [(trial.params, trial.state, trial.rung_scores) for trial in record.list_trials()]
    rivals = [
        trial.params
        for search in record.manifest.spec.searches
        for trial in record.list_trials(search.name)
    ]
    return record.directory.name, trials, rivals, record.confirmation, record.verdict


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return run_and_collect(tmp_path_factory.mktemp("usual"))


@pytest.mark.parametrize(
    "key",
    [
        *(
            key
            for key, field in SeriesSpec.model_fields.items()
            if field.description and key not in ("timeout", "task", "root", "folds", "fold")
        ),
        *(f"confirm.{key}" for key in Confirm.model_fields),
        *(f"compare.0.{key}" for key, field in ModelSpec.model_fields.items() if field.description),
    ],
)
def test_a_specs_key_changes_the_findings(key, baseline, tmp_path):
    keys = CHANGES[key] if key.endswith(("model", ".start_from")) else {key: CHANGES[key]}
    if key.endswith(".start_from"):
        baseline = run_and_collect(tmp_path / "usual", **keys | {key: []})
    assert run_and_collect(tmp_path, **keys) != baseline


def load_outcome(entry):
    try:
        series, *_ = load_cases(load_spec({"datasets": [entry], "steps": 50}))
    except sweeps.UserError as error:
        return str(error)
    return series.name, series.digest, series.calibration, "without effect" in series.summary


OPTIONS = {
    "series": "sine",
    "name": "other",
    "low": -2,
    "high": 2,
    "noise": 0.5,
    "noise_seed": 1,
    "terms": 3,
    "r": 3.7,
    "delay": 20,
    "between": ["saw", "sine"],
    "every": 7,
    "order": "random",
    "as_benchmark": True,
    "labels": "site",
    "path": "absent.csv",
    "column": "site",
    "time_column": False,
    "inputs": ["site"],
    "known": ["site"],
    "group_by": "site",
    "where": {"site": "a"},
    "period": 5,
    "test_from": 30,
    "header_line": 2,
    "separator": "tab",
    "encoding": "utf-16",
    "sheet": 2,
    "decimal": "comma",
    "missing": [1.5],
    "date_order": "dmy",
    "time_format": "excel",
    "periods_per_day": 24,
    "time_zone": "Asia/Tokyo",
}


@pytest.mark.parametrize("kind", [SyntheticDatasetSpec, DataFile])
def test_a_datasets_key_changes_the_series_or_is_pointed_out(kind, tmp_path):
    times = pd.date_range("2024-01-09", periods=120, freq="D").strftime("%m/%d/%Y %H:%MZ")
    frame = pd.DataFrame({"time": times, "site": [*"ab"] * 60, "kw": np.arange(120) % 7 + 0.5})
    frame.to_csv(tmp_path / "load.csv", index=False)
    entry = (
        {"series": "noisy_sine"}
        if kind is SyntheticDatasetSpec
        else {"path": tmp_path / "load.csv"}
    )
    for key in kind.model_fields:
        assert load_outcome(entry | {key: OPTIONS[key]}) != load_outcome(entry), key


def test_an_option_for_another_kind_of_data_is_pointed_out():
    source = DataFile(separator="tab", time_zone="Asia/Tokyo", period=7)
    summary = load_series(source, steps=0, horizon=1, data=NOISE).summary
    assert "options without effect on this data: separator, time_zone\n" in summary


@pytest.mark.parametrize(
    ("keys", "notice"),
    [
        ({}, None),
        (
            {"fixed.delta_a": 0.2},
            "fixed.delta_a has no effect here: it applies only if update_method is A or C",
        ),
        ({"compare.0.fixed.alpha": 0.5}, "rival's fixed.alpha has no effect here"),
        ({"datasets": ["sine"], "prune": True}, "prune has no effect"),
        ({"datasets.0.noise_seed": 4}, "noise_seed has no effect"),
        ({"model": "lookup", "fixed": {}, "search": {}, "seeds": 2}, "seeds has no effect"),
        ({"model": "lookup", "fixed": {"shares.change": 1}, "search": {}}, "reads the value alone"),
        ({"sampler": "grid", "search": {"alpha": [0, 1]}}, "trials above 2 has no effect"),
        ({"search": {"delta_b": [0.1], "update_method": ["B"]}}, "alpha_levels has no effect"),
    ],
)
def test_a_setting_that_others_leave_idle_is_pointed_out(keys, notice, tmp_path, capsys):
    api.prepare_sweep(BASE, tmp_path, Progress(), overrides=keys)
    messages = capsys.readouterr().err
    assert notice in messages if notice else "no effect" not in messages


def test_an_input_that_no_model_reads_is_pointed_out(tmp_path, capsys):
    frame = pd.DataFrame({"kw": NOISE, "temp": NOISE[::-1]})
    dataset = {"data": frame, "column": "kw", "inputs": ["temp"]}
    api.prepare_sweep({"datasets": [dataset], "search": {"n_ar": [9, 10]}}, tmp_path, Progress())
    assert "The input 'temp' has no effect here" in capsys.readouterr().err
