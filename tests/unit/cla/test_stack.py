"""More than two layers, adaptive parameters, and inspection."""

import re

import matplotlib
import numpy as np
import pytest

import cla
from docs.reference import DOCS
from tests.support.networks import draw_params, draw_rows
from tests.unit.cla.test_rules import A, B, C, run_sequence, train_model


def test_each_layer_starts_once_the_one_below_has_run_as_long_and_has_its_own_parameters():
    upper = {"upper.n_columns": 64, "upper.n_active_columns": 9, "upper.cells_per_column": 2}
    model = cla.Predictor(cla.Params(alpha=0.25, n_layers=4, second_layer_start=10, **upper))
    counts = model.trace(cla.Rows([A, B, C] * 20)).counts
    assert [counts[f"layer_{n}.bursts"].nonzero()[0][0] for n in (2, 3, 4)] == [10, 20, 30]
    layers = model.inspect()
    assert [len(layer.active_columns) for layer in layers] == [40, 9, 9, 9]
    assert [layer.cells_per_column for layer in layers] == [4, 2, 2, 2]
    assert counts["fed_back"][-1] == len(layers[0].fed_back_cells)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"n_layers": 1}, {"alpha": 1}),
        ({"n_layers": 4, "upper": {"alpha": 1}}, {}),
        ({"n_layers": 3, "second_layer_start": 100}, {"second_layer_start": 100}),
        ({"upper": {"alpha": 0}}, {}),
    ],
)
def test_equivalent_stacks_have_equal_canonical_params(first, second):
    defaults = {"alpha": 0.25, "n_layers": 2, "upper": {}, "second_layer_start": 40}
    params, rows = (
        [draw_params(3, **defaults | variant) for variant in (first, second)],
        draw_rows(3),
    )
    assert params[0].get_canonical_params(len(rows)) == params[1].get_canonical_params(len(rows))
    np.testing.assert_equal(*(cla.Predictor(variant).trace(rows).forecasts for variant in params))


@pytest.mark.parametrize(
    ("upper", "message"),
    [({"decoder": "vote"}, "upper.decoder is no parameter"), ({"n_ar": 99}, "upper layers, n_ar")],
)
def test_a_wrong_upper_parameter_is_named(upper, message):
    with pytest.raises(ValueError, match=message):
        cla.Params(alpha=0.25, upper=upper)


def test_an_adaptive_segment_is_pruned_by_its_miss_rate():
    model = train_model(A, B, adaptive_synapses=True)
    run_sequence(model, A, B)  # A hit: its count is 2.
    run_sequence(
        model, A, C
    )  # A miss: its hit rate falls to 2/3, so 6 of its 20 synapses are pruned.
    assert set(np.bincount(model.inspect()[0].synapses.owners)[:40]) == {14}


def test_the_manuals_plots_are_drawn():
    matplotlib.use("agg")
    names = {}
    section = (DOCS / "algorithm.md").read_text().partition("## Looking inside")[2]
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], names)
    raster, histogram = map(names["plt"].figure, names["plt"].get_fignums()[-2:])
    names["plt"].close("all")
    assert raster.axes[0].collections
    n_synapses = len(names["model"].inspect()[0].synapses.permanences)
    assert sum(bar.get_height() for bar in histogram.axes[0].patches) == n_synapses
