"""A trained CLA continues under other rates and thresholds, as the reference model does."""

import numpy as np
import pytest

import cla
from cla.reconfiguration import ADJUSTABLE_PARAMS, reconfigure_predictor
from tests.support.networks import draw_params, draw_rows, get_row_context
from tests.support.reference.feedback import ReferenceFeedback
from tests.support.reference.model import ReferenceCLA

CALIBRATION = cla.Calibration.from_range(0, 1)
CHANGE_INDEX = 70
SMALL = {"n_columns": 128, "second_layer_start": 10}


def reconfigure_reference(reference, params):
    reference.layers = ReferenceCLA(params, 0, CALIBRATION).layers
    reference.params = reference.decoder.params = params
    for layer, pooler, memory in zip(
        reference.layers, reference.poolers, reference.memories, strict=True
    ):
        pooler.params = memory.params = layer
    for layer, feedback in zip(reference.layers, reference.feedbacks, strict=False):
        feedback.threshold = ReferenceFeedback(layer, reference.events).threshold


@pytest.mark.parametrize("seed", range(4))
def test_new_params_apply_to_the_learned_state(seed):
    structure = {"decoder": "classifier", "alpha": 0.6, "boost_strength": 1, "n_layers": 2}
    params, rows = draw_params(seed, **structure), draw_rows(seed)
    changes = {
        "alpha": 0.25,
        "n_ar": 2 if params.n_ar == 1 else params.n_ar - 1,
        "connected_permanence": 0.35,
        "column_connected_permanence": 0.15,
        "permanence_increment": 0.17,
        "update_method": "C",
        "boost_strength": 2,
        "classifier_rate": 0.4,
    }
    new_params = cla.Params(**params.to_flat_dict() | changes)
    predictor = cla.Predictor(params, seed=seed, calibration=CALIBRATION)
    reference = ReferenceCLA(params, seed, CALIBRATION)
    # A missing value clears the predictions, which the reference would not recompute.
    rows.values[CHANGE_INDEX - 1] = np.nan
    before = predictor.trace(rows[:CHANGE_INDEX]).forecasts
    after = reconfigure_predictor(predictor, new_params).trace(rows[CHANGE_INDEX:]).forecasts
    expected = []
    for index, value in enumerate(rows.values.tolist()):
        if index == CHANGE_INDEX:
            reconfigure_reference(reference, new_params)
        expected.append(reference.step(value, **get_row_context(rows, index))[0])
    np.testing.assert_array_equal([*before, *after], expected)
    assert not np.array_equal(predictor.trace(rows[CHANGE_INDEX:]).forecasts, after, equal_nan=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ({}, {"cells_per_column": 8}, "cells_per_column cannot change from 4 to 8"),
        ({}, {"decoder": "vote"}, "decoder cannot change"),
        ({"alpha": 0.5}, {"alpha": 0.5, "upper.n_columns": 64}, "upper.n_columns cannot change"),
        ({}, {"alpha": 0.5}, "layers would change from 1 to 2"),
        ({"alpha": 0.5}, {}, "layers would change from 2 to 1"),
        ({"alpha": 0.5}, {"alpha": "auto"}, "to or from 'auto'"),
        ({}, {"boost_strength": 1}, "boost_strength cannot change"),
    ],
)
def test_structural_change_is_rejected(old, new, message):
    predictor = cla.Predictor(cla.Params(**SMALL | old))
    predictor.run(np.arange(20) % 5 / 5)
    with pytest.raises(ValueError, match=message):
        reconfigure_predictor(predictor, cla.Params(**SMALL | new))


def test_second_layer_can_be_added_before_it_starts():
    values, two_layers = np.arange(100) % 7 / 7, cla.Params(**SMALL, alpha=0.25)
    predictor, expected = cla.Predictor(cla.Params(**SMALL)), cla.Predictor(two_layers)
    predictor.run(values[:10])
    reconfigured = reconfigure_predictor(predictor, two_layers)
    np.testing.assert_array_equal(reconfigured.run(values[10:]), expected.run(values)[10:])
    assert reconfigured.size() == expected.size()


def test_adjustable_names_are_parameters():
    assert cla.Params.model_fields.keys() >= ADJUSTABLE_PARAMS
