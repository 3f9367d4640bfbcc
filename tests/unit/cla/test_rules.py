"""Each of the papers' rules, seen on a sequence short enough to follow by hand."""

import numpy as np
import pytest

import cla

# Far enough apart to share no candidate column.
A, B, C, D = 0.1, 0.35, 0.6, 0.85
# Ten buckets from B: B's columns overlap it, but lose to nearer ones.
NEAR_B = B + 10 * 1.02 / 400
GAP = np.nan


def build_model(**params):
    # 400 windows with five columns each, eight windows active, so that no selection is tied.
    return cla.Predictor(cla.Params(n_columns=2000, column_decrement=0, **params))


def run_sequence(model, *values):
    """Runs `values` after a gap, and returns the nonzero counts of the last one."""
    counts = model.trace(cla.Rows([GAP, *values])).counts
    return {name: n[-1] for name, n in counts.items() if n[-1] and name != "fallbacks"}


def train_model(*values, times=4, **params):
    model = build_model(**params)
    for _ in range(times):
        run_sequence(model, *values)
    return model


def get_permanences(model):
    stored = model._network.layers[0].memory.segments.synapses.permanences
    return set((stored[stored > 0] / 1e6).tolist())


def test_unpredicted_columns_burst():
    model = build_model()
    assert run_sequence(model, A) == {"bursts": 40}
    assert model._network.layers[0].memory.active.size == 160
    assert model.anomaly_score == 1


def test_a_new_segment_has_twenty_synapses():
    model = train_model(A, B, times=1)
    assert (
        np.count_nonzero(model._network.layers[0].memory.segments.synapses.permanences) == 40 * 20
    )
    assert get_permanences(model) == {0.21}


def test_a_transition_is_predicted_once_its_synapses_connect():
    assert run_sequence(train_model(A, B, times=3), A, B) == {"bursts": 40}
    model = train_model(A, B)
    assert get_permanences(model) == {0.51}
    assert run_sequence(model, A, B) == {"case_1": 40}
    assert model.anomaly_score == 0


def test_prediction_needs_more_than_n_ar_synapses():
    assert run_sequence(train_model(A, B, n_ar=19), A, B) == {"case_1": 40}
    assert run_sequence(train_model(A, B, n_ar=20), A, B) == {"bursts": 40}


@pytest.mark.parametrize(
    ("method", "after_case_2", "after_case_3"),
    [("conventional", 0.51, 0.51), ("A", 0.48, 0.51), ("B", 0.51, 0.58), ("C", 0.48, 0.58)],
)
def test_update_methods(method, after_case_2, after_case_3):
    for value, case, expected in [(C, "case_2", after_case_2), (NEAR_B, "case_3", after_case_3)]:
        model = train_model(A, B, update_method=method, delta_a=0.03, delta_b=0.07, punishment=0)
        assert run_sequence(model, A, value) == {case: 40, "bursts": 40}
        assert get_permanences(model) == {0.21, expected}


@pytest.mark.parametrize("value", [C, NEAR_B])
@pytest.mark.parametrize(("times", "before"), [(2, 0.31), (4, 0.51)])
def test_a_matching_segment_of_an_inactive_column_is_punished(value, times, before):
    model = train_model(A, B, times=times, punishment=0.02)
    assert get_permanences(model) == {before}
    run_sequence(model, A, value)
    assert get_permanences(model) == {0.21, round(before - 0.02, 2)}


def test_a_segment_below_the_matching_threshold_is_not_punished():
    model = train_model(A, B, times=1, punishment=0.02, matching_threshold=21)
    run_sequence(model, A, C)
    assert get_permanences(model) == {0.21}


@pytest.mark.parametrize(("learn", "after"), [(False, 0.51), (True, 0.61)])
def test_a_fed_back_cell_does_not_learn_even_past_the_ordinary_threshold(learn, after):
    model = train_model(A, B, alpha=0.25, second_layer_start=0, fed_back_cells_learn=learn)
    run_sequence(model, A)
    memory = model._network.layers[0].memory
    assert memory.n_predicting == 40
    memory.is_fed_back[:] = 1
    assert model.trace(cla.Rows([B])).counts["case_1"].tolist() == [40]
    assert get_permanences(model) == {after}


def test_no_transition_is_learned_across_a_gap():
    assert train_model(A, GAP, B)._network.layers[0].memory.segments.size == 0


def test_context_distinguishes_what_columns_cannot():
    values = np.tile([A, B, C, GAP, D, B, A, GAP], 60)
    with_memory = build_model().run(values)[-8:]
    assert (with_memory[1], with_memory[5]) == (C, A)
    columns_alone = build_model(temporal_memory=False).run(values)[-8:]
    assert (columns_alone[1], columns_alone[5]) != (C, A)


def test_feedback_predicts_early_and_causes_no_learning():
    # The first layer's synapses never connect by learning, but the second layer's are made to.
    model = train_model(A, B, times=2, alpha=0.25, second_layer_start=0, permanence_increment=0.01)
    second = model._network.layers[1].memory.segments.synapses
    second.connected_permanence = 1
    before = get_permanences(model)
    assert run_sequence(model, A, B)["case_1"] > 0
    assert before == {0.22}
    assert 0.22 in get_permanences(model)


@pytest.mark.parametrize("horizon", [1, 2, 3])
@pytest.mark.parametrize("decoder", ["classifier", "vote", "regression", "local"])
def test_forecasts_are_for_the_horizon(decoder, horizon):
    values = np.tile([A, B, C, D, GAP], 100)
    assert build_model(decoder=decoder, horizon=horizon).run(values)[-5] == pytest.approx(
        values[horizon], abs=0.003
    )


@pytest.mark.parametrize(
    ("rule", "expected"), [("last_value", [np.nan, A, A, B]), ("middle", [np.nan, 0.5, A, 0.5])]
)
@pytest.mark.parametrize("decoder", ["classifier", "vote", "regression", "local"])
def test_the_forecast_with_nothing_to_decode(decoder, rule, expected):
    trace = build_model(decoder=decoder, empty_forecast=rule).trace(cla.Rows([GAP, A, GAP, B]))
    np.testing.assert_array_equal(trace.forecasts, expected)
    assert trace.counts["fallbacks"].tolist() == [1, 1, 1, 1]


def test_clips_are_counted():
    trace = build_model().trace(cla.Rows([-0.02, -0.01, 0.5, 1.0, 1.02, 1e300]))
    assert trace.counts["clips"].tolist() == [1, 0, 0, 0, 1, 1]
