"""Specs as users write them."""

import json

import pytest
import yaml

from sweeps.spec import BUILT_IN, Range, load_cases, load_spec, resolve_spec
from sweeps.spec.writing import write_spec


def resolve_keys(spec, *overrides):
    loaded = load_spec(spec, overrides=overrides)
    return resolve_spec(loaded, load_cases(loaded))


def test_default_search_is_the_papers_parameters():
    spec = resolve_keys({"datasets": ["sine"], "steps": 20_000})
    assert set(spec.search) == {
        "alpha",
        "n_ar",
        "permanence_increment",
        "permanence_decrement",
        "punishment",
        "update_method",
    }
    assert {"last_value", "paper", "lookup"} <= {rival.name for rival in spec.compare}


def test_default_search_leaves_out_what_is_fixed_or_cannot_matter():
    spec = resolve_keys({"datasets": ["sine"], "steps": 5000, "fixed": {"n_ar": 12}})
    assert set(spec.search) == {
        "punishment",
        "permanence_increment",
        "permanence_decrement",
        "update_method",
    }


@pytest.mark.parametrize("name", sorted(BUILT_IN))
def test_built_in_specs_resolve(name, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "labels").mkdir()
    times = [f"2024-01-01 {row // 60:02}:{row % 60:02}:00" for row in range(1000)]
    rows = "".join(f"{time},{row % 7}\n" for row, time in enumerate(times))
    (tmp_path / "data" / "a.csv").write_text(f"timestamp,value\n{rows}")
    windows = json.dumps({"a.csv": [[times[500], times[550]]]})
    (tmp_path / "labels" / "combined_windows.json").write_text(windows)
    monkeypatch.chdir(tmp_path)  # As a checkout of NAB is laid out.
    spec = resolve_keys(name)
    assert spec.name == name
    assert spec.count_trials(spec.main) >= 1


def test_set_reaches_into_mappings_and_lists():
    spec = load_spec(
        "alpha",
        overrides=[
            "search.alpha.step=0.5",
            "fixed.shares.change=2",
            "fixed.permanence_increment=1e-2",
            "datasets.0=logistic",
            "confirm.seeds=4",
        ],
    )
    assert spec.search["alpha"] == Range(low=0, high=1, step=0.5)
    assert spec.fixed == {"shares.change": 2.0, "permanence_increment": 0.01}
    assert (spec.datasets[0].label, spec.confirm.seeds) == ("logistic", 4)


def test_set_on_a_data_file_takes_its_dataset_keys(tmp_path):
    (tmp_path / "load 2024.csv").touch()
    spec = load_spec(
        tmp_path / "load 2024.csv", overrides=["column=no", "test_from=90", "trials=7"]
    )
    assert (spec.name, spec.trials) == ("load 2024", 7)
    assert (spec.datasets[0].column, spec.datasets[0].test_from) == ("no", 90)


def test_yaml_saved_on_windows_reads_the_same_with_paths_relative_to_it(tmp_path):
    text = "datasets:\n  - {path: load.csv}\nsearch:\n  n_ar: [9, 10]\n"
    (tmp_path / "a.yaml").write_text(text)
    clean = load_spec(tmp_path / "a.yaml")
    assert clean.datasets[0].path == tmp_path / "load.csv"
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "a.yaml").write_text(text, encoding=encoding, newline="\r\n")
        assert load_spec(tmp_path / "a.yaml") == clean


def test_a_compared_lstm_is_tuned_and_offered_the_same_fields():
    spec = resolve_keys(
        {
            "datasets": ["sine"],
            "steps": 2000,
            "search": {"shares.change": [0, 0.5, 2], "n_ar": [9, 10]},
            "compare": ["lstm"],
        }
    )
    main, lstm = spec.searches
    assert spec.count_trials(lstm) == spec.count_trials(main)
    assert lstm.search["shares.change"] == [0, 1]
    assert "learning_rate" in lstm.search


def test_an_own_search_of_a_file_gets_the_regression_unless_it_names_a_decoder(tmp_path):
    (tmp_path / "load.csv").write_text("kw\n" + "".join(f"{i * 7 % 11}\n" for i in range(200)))
    explicit = ["search.n_ar=[9, 10]"]
    fixed = resolve_keys(tmp_path / "load.csv", *explicit).fixed
    assert fixed == {"decoder": "regression", "linear_part": True}
    assert resolve_keys(tmp_path / "load.csv", *explicit, "fixed.decoder=vote").fixed == {
        "decoder": "vote"
    }


def test_a_preset_lies_under_fixed_and_search_and_reaches_rivals_but_the_paper():
    rivals = [{"name": "other"}, {"name": "own", "preset": "synapse_update"}, "lstm"]
    spec = resolve_keys({"datasets": ["sine"], "steps": 500, "preset": "nupic", "compare": rivals})
    assert "punishment" not in spec.search
    assert spec.build_config(spec.main, {"punishment": 0.1}) == {
        "horizon": 1,
        "decode_from": "active",
        "fed_back_cells_learn": True,
        "punishment": 0.1,
    }
    presets = {rival.name: rival.preset for rival in spec.compare if rival.preset}
    assert presets == {"other": "nupic", "own": "synapse_update", "paper": "double_layer"}
    repeated = resolve_keys(yaml.safe_load(write_spec(spec)))
    assert repeated.model_dump(exclude={"requested"}) == spec.model_dump(exclude={"requested"})


def test_files_start_from_the_preset_that_suits_them(tmp_path):
    (tmp_path / "load.csv").write_text("kw\n" + "".join(f"{i * 7 % 11}\n" for i in range(200)))
    assert resolve_keys(tmp_path / "load.csv").preset == "nupic"
    assert resolve_keys({"datasets": ["sine"], "steps": 500}).preset == "double_layer"


def test_letter_case_does_not_matter_in_choices():
    def expand_keys(case):
        return {
            "datasets": [case("sine"), {"path": "a.csv", "decimal": case("comma")}],
            **{key: case(value) for key, value in [("model", "cla"), ("preset", "nupic")]},
            **{key: case(value) for key, value in [("sampler", "tpe"), ("score_on", "all")]},
            "fixed": {"decoder": case("vote")},
            "search": {"update_method": [case("a"), case("c")]},
            "compare": [case("lookup"), {"model": case("lstm")}],
        }

    spec = load_spec(expand_keys(str.lower))
    assert spec == load_spec(expand_keys(str.upper))
    assert spec.search == {"update_method": ["A", "C"]}


@pytest.mark.parametrize("datasets", ["a.csv", ["a.csv"], ["a.csv", {"series": "sine"}]])
@pytest.mark.parametrize("key", ["column", "datasets.0.column"])
def test_set_reaches_a_file_that_is_given_by_its_path_alone(datasets, key):
    assert load_spec({"datasets": datasets}, overrides=[f"{key}=kw"]).datasets[0].column == "kw"
