"""Each YAML value is read as it was written, or refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps import UserError
from sweeps.spec import load_cases, load_spec, resolve_spec
from sweeps.spec.loading import split_override
from sweeps.spec.writing import write_spec
from sweeps.spec.yaml_text import read_yaml, write_yaml

MODEL_SOURCE = """
class Model:
    def __init__(self, untyped=None, flag=False, typed_flag: bool | None = None, country="SE"):
        pass

    def step(self, value):
        return value
"""
USER_MODEL = "datasets: [sine]\nsteps: 100\nmodel: keywords.py:Model\n"


@pytest.fixture
def load_text(tmp_path):
    (tmp_path / "keywords.py").write_text(MODEL_SOURCE)

    def load_text(text, *overrides):
        (tmp_path / "spec.yaml").write_text(text)
        return load_spec(tmp_path / "spec.yaml", overrides=overrides)

    return load_text


@pytest.mark.parametrize("directive", ["", "%YAML 1.1\n---\n"])
def test_numbers_are_decimal(directive, load_text):
    spec = load_text(directive + "datasets: [sine]\nsteps: 1e5\nsearch: {n_ar: [08, 010]}")
    assert (spec.steps, spec.search) == (100_000, {"n_ar": [8, 10]})


@pytest.mark.parametrize("steps", ["1e5", "100_000", "1.0e+5"])
def test_set_accepts_integers_in_other_notations(steps, load_text):
    assert load_text("datasets: [sine]", f"steps={steps}").steps == 100_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("horizon: 1:12", "horizon is '1:12'.* 1..24"),
        ("horizon: true", "horizon is True"),
        ("trials: true", "trials is True but must be a number"),
        ("fixed: {alpha: yes}", "alpha is 'yes'"),
        ("fixed: {n_layers: yes}", "n_layers is True but must be a number"),
        ("search: {n_layers: [1, true]}", "1 and True, which compare equal"),
        ("search: {punishment: {low: false, high: 1}}", "low is False but must be a number"),
        ("fixed: {<<: {n_ar: 9}, alpha: 0, alpha: 1}", "'alpha' is given twice"),
    ],
)
def test_value_of_another_type_is_refused(line, message, load_text):
    with pytest.raises(UserError, match=message):
        load_text(f"datasets: [sine]\n{line}")


def test_yes_and_no_are_valid_for_boolean_keys(load_text):
    spec = load_text(
        "datasets: [{path: a.csv, time_column: no, as_benchmark: yes}]\n"
        "prune: no\nconfirm: No\n"
        "fixed: {alpha: 0.5, linear_part: yes, upper: {adaptive_synapses: on}}\n"
        "search: {fed_back_cells_learn: [no, yes], punishment: {low: 0.1, high: 1, log: yes}}\n"
        "compare: [{name: no, from_winner: yes, fixed: {temporal_memory: off}}]"
    )
    assert spec.datasets[0].time_column is False and spec.datasets[0].as_benchmark is True
    assert spec.prune is False and spec.confirm.seeds == 1
    assert spec.fixed["linear_part"] is spec.fixed["upper.adaptive_synapses"] is True
    assert spec.search["fed_back_cells_learn"] == [False, True] and spec.search["punishment"].log
    [rival] = spec.compare
    assert (rival.name, rival.from_winner, rival.fixed) == ("no", True, {"temporal_memory": False})


@pytest.mark.parametrize(
    ("keyword", "text", "expected"),
    [
        ("untyped", "1e-5", 1e-5),
        ("untyped", ".5e3", 500.0),
        ("untyped", "'1e-5'", "1e-5"),
        ("untyped", "'no'", "no"),
        ("untyped", "1:12", "1:12"),
        ("untyped", "2024-01-31", "2024-01-31"),
        ("flag", "yes", True),
        ("typed_flag", "no", False),
        ("country", "NO", "NO"),
    ],
)
def test_user_keyword_has_the_written_value(keyword, text, expected, load_text):
    in_file = load_text(f"{USER_MODEL}fixed:\n  {keyword}: {text}")
    in_option = load_text(USER_MODEL, f"fixed.{keyword}={text}")
    dry_run = load_text(write_spec(resolve_spec(in_file, load_cases(in_file))))
    for spec in (in_file, in_option, dry_run):
        assert (spec.fixed[keyword], type(spec.fixed[keyword])) == (expected, type(expected))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fixed: {untyped: no}", "untyped is no, .* Write false or 'no'"),
        ("search: {untyped: [1, true]}", "1 and True"),
        ("search: {untyped: [1, 1.0]}", "1 and 1.0"),
    ],
)
def test_ambiguous_value_of_untyped_keyword_is_refused(line, message, load_text):
    with pytest.raises(UserError, match=message):
        load_text(USER_MODEL + line)


@pytest.mark.parametrize("cell", ["010", "1.50", "1e5", "NO", "1_0", "12:30", "null", "true"])
def test_where_matches_the_written_text(cell, load_text, tmp_path):
    stores = ["8", "10", "1.5", "100000.0", "False", "None", cell]
    rows = (
        f"{store},{index * 100 + n % 7}" for index, store in enumerate(stores) for n in range(30)
    )
    (tmp_path / "a.csv").write_text("\n".join(["store,sales", *rows]))
    in_file = load_text(f"datasets: [{{path: a.csv, column: sales, where: {{store: {cell}}}}}]")
    in_option = load_text("datasets: [a.csv]", "column=sales", f"where={{store: {cell}}}")
    for spec in (in_file, in_option, load_text(write_spec(in_file))):
        [series] = load_cases(spec)
        assert series.rows.values.tolist() == [600 + n % 7 for n in range(30)]


def test_names_keep_their_text(load_text):
    spec = load_text(
        "name: 1.10\ndatasets: [{path: a.csv, name: 007, column: 010, inputs: [on, 2, 2.50], "
        "sheet: 2024-01-31, missing: [-999.00, NULL]}]"
    )
    [source] = spec.datasets
    assert (spec.name, source.name, source.column) == ("1.10", "007", "010")
    assert (source.inputs, source.sheet) == (("on", 2, "2.50"), "2024-01-31")
    assert source.missing == ("-999.00", "NULL")


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("missing=#VALUE", "#VALUE"),
        ("missing=-", "-"),
        ("inputs=Sensor #2", "Sensor #2"),
        ("inputs=[a, 010]", ["a", "010"]),
        ("datasets.0.column=[kW] avg", "[kW] avg"),
        ("column=2", 2),
        ("test_from=1e3", 1000),
        ("column=010", "010"),
        ("name=2024", "2024"),
        ("time_format=%d.%m", "%d.%m"),
        ("time_column=no", False),
        ("sheet=null", None),
        ("fixed.color=#fff", "#fff"),
        ("search.labels=[1, 2]", [1, 2]),
    ],
)
def test_set_keeps_text_that_resembles_yaml_syntax(option, expected):
    assert repr(split_override(option)[1]) == repr(expected)


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text("0123456789+-_.:eExo #", max_size=5)
    | st.sampled_from(["no", "On", "null", "~", "true", "2024-01-31", "=", "<<", ":0", "?a"])
    | st.text(max_size=5)
)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(fixed=st.dictionaries(st.sampled_from(["a", "no", "010"]), SCALARS | st.lists(SCALARS)))
def test_written_yaml_reads_back_with_equal_types(fixed):
    document = read_yaml(write_yaml({"fixed": fixed}).encode(), "the output")
    assert repr(document) == repr({"fixed": fixed})
    assert not any(
        isinstance(value, str) and type(value) is not str for value in document["fixed"].values()
    )
