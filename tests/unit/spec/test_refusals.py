"""Bad input is refused before anything starts, with a message that names the cause."""

import pytest

import sweeps

SINE = {"datasets": ["sine"], "steps": 2000}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trails": 3}, "unknown key 'trails'; did you mean 'trials'"),
        ({"alpha": 0.5}, "use fixed.alpha or search.alpha"),
        ({"fixed": {"alhpa": 0.5}}, "did you mean 'alpha'"),
        ({"search": {"n_ar": {"low": 8, "hihg": 9}}}, "did you mean 'high'"),
        ({"search": {"n_ar": {"low": 8}}}, "search.n_ar.high is missing"),
        ({"confirm": {"seed": 3}}, "did you mean 'seeds'"),
        ({"datasets": ["sinne"]}, "did you mean 'sine'"),
        ({"datasets": []}, "needs `datasets`"),
        ({"datasets": ["sine", "sine"]}, "more than one dataset is called 'sine'"),
        ({"datasets": ["absent.csv"]}, "absent.csv"),
        ({"preset": "nupik"}, "did you mean 'nupic'"),
        ({"preset": "nupic", "model": "lstm"}, "unknown lstm preset 'nupic'"),
        ({"model": "lsmt"}, "did you mean 'lstm'"),
        ({"compare": ["lastvalue"]}, "did you mean 'last_value'"),
        ({"compare": [{"name": "last_value", "model": "cla"}]}, "name of another model"),
        ({"sampler": "bayes"}, "unknown sampler 'bayes'"),
        ({"trials": 0}, "trials is 0 but must be greater than or equal to 1"),
        ({"name": "../elsewhere"}, "name is '../elsewhere'"),
        ({"name": "/elsewhere"}, "name is '/elsewhere'"),
        ({"name": "two\nlines"}, "a name has at most 100 characters"),
        ({"fixed": {"alpha": 1.5}}, "alpha is 1.5 but must be less than or equal to 1"),
        ({"fixed": {"n_columns": 20}}, r"n_active_columns is 40 but must not exceed n_columns"),
        ({"fixed": {"horizon": 2}}, "at the top of the spec"),
        ({"fixed": {"shares.time_of_day": 1}}, "does not suit dataset 'sine'"),
        ({"search": {"n_ar": {"low": 12, "high": 9}}}, "low is 12 but must not exceed high"),
        ({"search": {"n_ar": {"low": 8, "high": 99}}}, "n_ar is 99"),
        ({"search": {"n_ar": {"low": 8, "high": 12, "step": 0.5}}}, "whole number"),
        ({"search": {"n_ar": 12}}, "belongs under `fixed`"),
        ({"search": {"n_ar": []}}, "must be a list of values"),
        ({"search": {"update_method": ["A", "D"]}}, "update_method is 'D'"),
        ({"search": {"delta_a": {"low": 0, "high": 1, "log": True}}}, "above 0 on a log scale"),
        ({"search": {"delta_a": [0.1, 0.2]}}, "it applies only if update_method is A or C"),
        ({"search": {"alpha": [0.5, 1]}}, "before the second layer starts"),
        ({"search": {"n_ar": [9, 10]}, "fixed": {"n_ar": 9}}, "n_ar is both fixed and searched"),
        (
            {"sampler": "grid", "search": {"permanence_increment": {"low": 0.1, "high": 0.2}}},
            "a grid needs a `step`",
        ),
        ({"fixed": {"n_columns": 2**24, "cells_per_column": 64}}, "GB of memory"),
        ({"fixed": {"input_min": -5}}, "input_min has no effect in a sweep"),
        ({"search": {"input_max": [1, 2]}}, "input_max has no effect in a sweep"),
        ({"datasets": [[1.0, 2, 4] * 20]}, "steps applies to generated series alone"),
        ({"datasets": [[1.0, 2, 4] * 20], "steps": None, "score_on": "all"}, "score_on applies"),
        ({"lookahead": 128}, "with 100 trials the sampler tpe would never see enough results"),
        ({"fixed": {"boost_period": 10**30}}, "boost_period is 1000.* must be less"),
        ({"search": {"delta_a": {"low": 0, "high": 1, "step": 1e-320}}}, "too fine to count"),
        ({"search": {"n_ar": range(10**15)}}, "has over 50,000 values"),
        (
            {"sampler": "grid", "search": {"punishment": {"low": 0, "high": 1, "step": 1e-6}}},
            "the grid has 1,000,001 cells",
        ),
    ],
)
def test_bad_spec_is_refused_and_nothing_is_stored(keys, message, tmp_path):
    with pytest.raises(sweeps.UserError, match=message):
        sweeps.run(SINE | keys, dir=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets: [sine]\ntrials: 3\ntrials: 4\n", "'trials' is given twice"),
        ("datasets: [sine\n", "not valid YAML"),
        ("", "must hold spec keys"),
        ("trials: !!int many", "not valid YAML"),
        ("datasets: [{path: a.csv, test_from: 2024-02-30}]", "test_from is '2024-02-30'"),
        ("datasets: " + "[" * 3000 + "]" * 3000, "limit of 20 levels"),
        ("datasets: &a [*a]", "limit of 20 levels"),
        ("".join(f"k{n}: &k{n} [{f'*k{n - 1}' if n else 1}]\n" for n in range(30)), "20 levels"),
        (
            "".join(f"k{n}: &k{n} [{(f'*k{n - 1},' if n else '1,') * 10}]\n" for n in range(10)),
            "limit of 50,000 values",
        ),
        ("#" * 1_000_001, "limit of 1,000,000 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_yaml_is_refused(text, message, tmp_path):
    (tmp_path / "spec.yaml").write_text(text)
    (tmp_path / "a.csv").write_text("day,kw\n2024-02-28,1\n2024-02-29,2\n")
    with pytest.raises(sweeps.UserError, match=message):
        sweeps.run(tmp_path / "spec.yaml", dir=tmp_path)


def test_a_directory_that_is_not_a_sweep_is_left_alone(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "cat.jpg").write_text("cat")
    with pytest.raises(sweeps.UserError, match="is not a sweep"):
        sweeps.run(SINE, name="photos", dir=tmp_path)
    assert [path.name for path in (tmp_path / "photos").iterdir()] == ["cat.jpg"]
