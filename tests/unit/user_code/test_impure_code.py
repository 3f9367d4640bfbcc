"""A sweep refuses user code that reads ahead, keeps state or is random, and accepts the rest."""

import numpy as np
import pandas as pd
import pytest

import sweeps
from sweeps.api import run_inline
from sweeps.exports.building import export
from sweeps.record import Record
from sweeps.record.winner import require_winner
from tests.support.searches import sweep  # noqa: F401
from tests.support.user_code import make_spec, write_random_walk, write_source

CENTERED_MEAN = """
import pandas as pd

class Model:
    def __init__(self, *, window: int = 1):
        self.window = window

    def trace(self, rows):
        return pd.Series(rows.values).rolling(self.window, center=True, min_periods=1).mean()
"""
# Neither end of the list of modes reads ahead, so only the finalist's own check can find it.
LOOK_AHEAD_IN_ONE_MODE = """
import numpy as np

class Model:
    def __init__(self, *, mode: int = 0):
        self.mode = mode

    def trace(self, rows):
        forecasts = rows.values + self.mode / 100
        if self.mode == 1:
            forecasts[{start}:-1] = rows.values[{start} + 1:]
        return forecasts
"""
TABLE = """
{setup}

class Model:
    table = {{}}

    def __init__(self, *, rate: float = 1.0):
        self.previous = None

    def step(self, value):
        {table}[self.previous] = value
        self.previous = value
        return {table}.get(value, value)
"""
STEP = """
import functools, random, threading
import numpy as np
{setup}

class Model:
    def __init__(self, *, {keywords}rate: float = 1.0):
        self.rate = rate
        {initialization}

    def step(self, value):
        return {output}
"""


def format_step_model(output, setup="", keywords="", initialization=""):
    return STEP.format(output=output, setup=setup, keywords=keywords, initialization=initialization)


def test_rare_look_ahead_is_found_in_a_model_that_raises_on_one_row(run_sweep, tmp_path):
    source = """
        import numpy as np

        class Model:
            def trace(self, rows):
                future = np.r_[rows.values[2:], 0, 0]
                return np.where(future > 500, future, rows.values)
    """
    frame = pd.read_csv(path := write_random_walk(tmp_path / "walk.csv"))
    frame.loc[150, "x"] = 1000
    frame.to_csv(path, index=False)
    with pytest.raises(sweeps.UserError, match="has look-ahead bias"):
        run_sweep(source, datasets=[str(path)])


def test_a_centered_rolling_mean_is_refused_before_the_search(run_sweep, tmp_path):
    data = write_random_walk(tmp_path / "walk.csv")
    with pytest.raises(sweeps.UserError, match=r"has look-ahead bias.*window=9"):
        run_sweep(CENTERED_MEAN, datasets=[str(data)], search={"window": {"low": 1, "high": 9}})
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("role", ["model", "rival"])
def test_a_finalist_that_reads_ahead_late_in_the_series_leaves_no_winner(role, tmp_path):
    path = write_source(tmp_path / "model.py", LOOK_AHEAD_IN_ONE_MODE.format(start=1100))
    model_spec = {"model": f"{path}:Model", "search": {"mode": [0, 1, 2]}}
    keys = model_spec if role == "model" else {"model": "last_value", "compare": [model_spec]}
    spec = make_spec(**keys, steps=1500, trials=3)
    record = run_inline(spec, tmp_path / "runs")
    assert record.verdict is None
    for read_winner in (require_winner, export):
        with pytest.raises(
            sweeps.SweepError, match=r"no winner: Model has look-ahead bias.*mode=1"
        ):
            read_winner(record)
    assert run_inline(spec, tmp_path / "runs").outcome == record.outcome
    if role == "rival":
        assert require_winner(run_inline(spec | {"compare": [], "trials": None}, tmp_path / "runs"))


def test_a_failed_check_is_the_same_on_any_number_of_workers_and_blocks_an_extension(
    sweep,  # noqa: F811
    tmp_path,
):
    table = "(Model.table if self.rate == 2 else {})"
    text = TABLE.format(setup="", table=table).replace(
        "self.previous = None", "self.previous, self.rate = None, rate"
    )
    spec = make_spec(
        write_source(tmp_path / "model.py", text),
        datasets=["logistic"],
        steps=200,
        search={"rate": [1, 2, 3]},
        trials=3,
        confirm={"finalists": 3},
    )
    first, second = (sweep(spec, f"runs{count}", workers=count) for count in (1, 5))
    assert "outlives an evaluation" in first.outcome.check_failure
    assert first.outcome == second.outcome
    with pytest.raises(sweeps.UserError, match="cannot be extended: Model keeps state"):
        sweep(spec, "runs1", trials=4)
    assert Record(first.directory).outcome == first.outcome


@pytest.mark.parametrize(
    "source",
    [
        TABLE.format(setup="", table="self.table"),
        TABLE.format(setup="TABLE = {}", table="TABLE"),
        TABLE.format(
            setup="import functools\nget_table = functools.cache(dict)", table="get_table()"
        ),
        format_step_model("value * SHARED.setdefault('rate', self.rate)", setup="SHARED = {}"),
        format_step_model("value + RANDOM.normal()", setup="RANDOM = np.random.default_rng(0)"),
    ],
    ids=["class attribute", "global", "cache", "first config", "module-level generator"],
)
def test_state_that_outlives_an_evaluation_is_refused(source, run_sweep, tmp_path):
    data = write_random_walk(tmp_path / "walk.csv")
    with pytest.raises(sweeps.UserError, match="keeps state that outlives an evaluation"):
        run_sweep(source, datasets=[str(data)], search={"rate": [0.5, 1.0]})


def test_state_in_a_library_that_is_never_imported_again_is_refused(run_sweep, monkeypatch):
    monkeypatch.setattr(np, "user_table", {}, raising=False)
    with pytest.raises(sweeps.UserError, match=r"(?i)keep all state on the instance"):
        run_sweep(
            TABLE.format(setup="import numpy", table="numpy.user_table"),
            datasets=["logistic"],
            steps=200,
        )


def test_a_scripts_class_attribute_is_refused_and_the_original_class_is_unchanged(run_sweep):
    class Model:
        def step(self, value):
            type(self).total = getattr(self, "total", 0) + value
            return self.total

    step = Model.step
    with pytest.raises(sweeps.UserError, match="keeps state that outlives an evaluation"):
        run_sweep(Model)
    assert not hasattr(Model, "total")
    assert Model.step is step


@pytest.mark.parametrize(
    "source",
    [
        format_step_model("value + np.random.normal()"),
        format_step_model("value + random.random()", keywords="seed, "),
        format_step_model("value + OFFSET", setup="OFFSET = np.random.normal()"),
    ],
    ids=["no seed", "unused seed", "at import"],
)
def test_unseeded_randomness_is_refused_and_the_message_names_seed(source, run_sweep):
    with pytest.raises(sweeps.UserError, match=r"is not deterministic.*`seed`"):
        run_sweep(source)


def test_instances_for_several_horizons_cannot_pass_later_rows_to_each_other(run_sweep):
    source = """
        class Model:
            def __init__(self, *, horizon):
                self.horizon, self.index = horizon, 0
                Model.values = []

            def step(self, value):
                self.index += 1
                if self.horizon == 1:
                    Model.values.append(value)
                return Model.values[min(self.index + 1, len(Model.values) - 1)]
    """
    with pytest.raises(sweeps.UserError, match="has look-ahead bias"):
        run_sweep(source, horizon="1..2")


def test_a_detector_that_confirms_rare_spikes_by_the_next_row_is_refused(run_sweep, tmp_path):
    values, labels = np.random.default_rng(0).normal(size=900), np.zeros(900, int)
    values[[333, 555, 850]], labels[[333, 555, 850]] = 30, 1
    pd.DataFrame({"x": values, "label": labels}).to_csv(tmp_path / "spikes.csv", index=False)
    source = """
        import numpy as np

        class Model:
            def trace(self, rows):
                return np.append(-np.diff(rows.values) > 20, False)
    """
    dataset = {"path": str(tmp_path / "spikes.csv"), "column": "x", "labels": "label"}
    with pytest.raises(sweeps.UserError, match="has look-ahead bias"):
        run_sweep(source, datasets=[dataset])


def test_look_ahead_is_found_where_changes_are_tiny_relative_to_the_level(run_sweep, tmp_path):
    values = 1e9 + np.random.default_rng(0).normal(size=2000).cumsum()
    pd.DataFrame({"x": values}).to_csv(tmp_path / "counter.csv", index=False)
    record = run_sweep(
        LOOK_AHEAD_IN_ONE_MODE.format(start=0),
        datasets=[str(tmp_path / "counter.csv")],
        search={"mode": [0, 1, 2]},
    )
    assert "has look-ahead bias" in record.outcome.check_failure


def test_a_model_that_raises_on_short_chunks_is_still_checked_for_look_ahead(run_sweep):
    source = """
        import numpy as np

        class Model:
            def trace(self, rows):
                return np.convolve(rows.values, np.ones(5) / 5, mode="same")
    """
    with pytest.raises(sweeps.UserError, match="has look-ahead bias"):
        run_sweep(source)


@pytest.mark.parametrize(
    "loss",
    [
        "abs(truth - forecast) * np.random.uniform(size=len(truth))",
        "abs(truth - forecast) / SHARED.setdefault('scale', truth.std())",
    ],
    ids=["random", "stateful"],
)
def test_an_impure_loss_is_refused(loss, run_sweep, tmp_path):
    text = f"import numpy as np\nSHARED = {{}}\ndef loss(truth, forecast): return {loss}\n"
    path = write_source(tmp_path / "loss.py", text)
    with pytest.raises(sweeps.UserError, match="returns different values for the same"):
        run_sweep("last_value", objective=f"{path}:loss")


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        (
            format_step_model(
                "value + np.random.normal()",
                keywords="seed, horizon, ",
                initialization="np.random.seed(seed)",
            ),
            {"horizon": "1..2"},
        ),
        (format_step_model("root(value)", setup="root = functools.cache(np.cbrt)"), {}),
        (format_step_model("value * (1 + 1e-15 * random.random())"), {}),
        (
            format_step_model(
                "value", setup="assert not np.user_registry\nnp.user_registry.append(1)"
            ),
            {},
        ),
        (
            """
            from concurrent.futures import ThreadPoolExecutor
            import numpy as np

            class Model:
                total = np.float32(0)

                def trace(self, rows):
                    with ThreadPoolExecutor(2) as executor:
                        sums = executor.submit(np.cumsum, rows.values, 0, "f4").result()
                    sums += self.total
                    self.total = sums[-1]
                    return rows.values + sums / 1000
            """,
            {},
        ),
    ],
    ids=["seeded global generator", "pure cache", "rounding", "single import", "threads, float32"],
)
def test_a_pure_model_is_accepted(source, keys, run_sweep, monkeypatch):
    monkeypatch.setattr(np, "user_registry", [], raising=False)
    assert require_winner(run_sweep(source, **keys))


def test_a_step_that_updates_a_0d_array_scores_as_one_that_returns_floats(run_sweep):
    source = """
        import numpy as np

        class Model:
            def __init__(self, *, converts: bool = False):
                self.level, self.converts = np.array(0.0), converts

            def step(self, value):
                self.level += 0.9 * (value - self.level)
                return float(self.level) if self.converts else self.level
    """
    first, second = run_sweep(source, search={"converts": [False, True]}).list_trials()
    assert first.score == second.score


def test_a_loss_may_reuse_its_output_buffer(run_sweep, tmp_path):
    source = """
        import numpy as np

        BUFFER = np.empty(1000)

        def loss(truth, forecast):
            return np.abs(truth - forecast, out=BUFFER[: len(truth)])
    """
    objective = f"{write_source(tmp_path / 'loss.py', source)}:loss"
    model = format_step_model("value + 1")
    actual, expected = run_sweep(model, objective=objective), run_sweep(model, name="mae")
    assert actual.list_trials()[0].score == expected.list_trials()[0].score > 1
