"""The kernels agree with the reference implementation after every step."""

from collections import Counter
from itertools import product

import pytest

import cla
from tests.support.networks import draw_params, draw_rows, get_row_context
from tests.support.reference.model import ReferenceCLA

UNIT_RANGE = cla.Calibration.from_range(0, 1)


def read_synapses(synapses, n_owners):
    owned = [{} for _ in range(n_owners)]
    for owner, source, permanence in zip(*(array.tolist() for array in synapses), strict=True):
        owned[owner][source] = round(permanence * 10**6)
    return owned


def compare_cells(layer, reference):
    assert layer.active_cells.tolist() == sorted(reference.active)
    assert layer.predictive_cells.tolist() == sorted(reference.predictive)
    assert layer.fed_back_cells.tolist() == sorted(reference.fed_back)


def compare_with_reference(params, seed, rows, calibration=UNIT_RANGE):
    """Runs both models, and returns the count of each rule that was applied."""
    model = cla.Predictor(params, seed=seed, calibration=calibration)
    reference = ReferenceCLA(params, seed, calibration)
    for row, value in enumerate(rows.values.tolist()):
        trace = model.trace(rows[row : row + 1])
        forecast, anomaly_score, counts = reference.step(value, **get_row_context(rows, row))
        for level, layer in enumerate(model.inspect(synapses=False)):
            compare_cells(layer, reference.memories[level])
            memory = model._network.layers[level].memory
            assert memory.winners[: memory.n_winners].tolist() == sorted(
                reference.memories[level].winners
            )
        assert Counter({name: count[0] for name, count in trace.counts.items()}) == counts
        assert model.anomaly_score == pytest.approx(anomaly_score, nan_ok=True)
        # The regression's sums are taken in another order.
        tolerance = 1e-7 if params.decoder in ("regression", "local") else 0
        assert trace.forecasts[0] == pytest.approx(forecast, abs=tolerance, nan_ok=True)
    for layer, memory, pooler in zip(
        model.inspect(), reference.memories, reference.poolers, strict=True
    ):
        assert layer.segments.tolist() == [segment.cell for segment in memory.segments]
        expected = [segment.synapses for segment in memory.segments]
        assert read_synapses(layer.synapses, len(expected)) == expected
        if pooler is not reference.poolers[0]:
            assert read_synapses(layer.column_synapses, len(pooler.synapses)) == pooler.synapses
    return reference.events


NAMES = ("pooler", "update_method", "decoder", "alpha")
CHOICES = product(
    ["simple", "conventional"],
    ["conventional", "A", "B", "C"],
    ["classifier", "vote", "regression", "local"],
    [1, 0.25],
)


@pytest.mark.parametrize(("seed", "choice"), list(enumerate(CHOICES)), ids=str)
def test_every_variant(seed, choice):
    compare_with_reference(
        draw_params(seed, **dict(zip(NAMES, choice, strict=True))), seed, draw_rows(seed)
    )


def test_random_networks_cover_every_rule():
    events = Counter()
    for seed in range(100, 124):
        events += compare_with_reference(draw_params(seed), seed, draw_rows(seed))
    rules = {"match", "method A", "method B", "dead synapse", "rewiring", "feedback"}
    rules |= {"punishment", "exemption", "auto", "shedding"}
    assert events.keys() == rules | {"full segment", "full cell", "full layer"}


@pytest.mark.parametrize("seed", range(4))
def test_four_layers_with_adaptive_parameters(seed):
    params = draw_params(seed, alpha="auto", n_layers=4, adaptive_synapses=True, upper={})
    assert compare_with_reference(params, seed, draw_rows(seed, 400))["auto"]


@pytest.mark.parametrize("decoder", ["classifier", "vote", "regression", "local"])
def test_columns_alone(decoder):
    compare_with_reference(draw_params(1, temporal_memory=False, decoder=decoder), 1, draw_rows(1))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "shares",
    [
        {"change": 1, "period": 0.5, "shift": 0.3},
        {"time_of_day": 2, "time_of_week": 0.25, "time_of_year": 0.01, "heat": 1},
    ],
    ids="+".join,
)
def test_several_fields(shares, seed):
    rows = draw_rows(seed)
    params = draw_params(seed, shares=shares, resolutions={"time_of_day": 8, "change": 12})
    compare_with_reference(params, seed, rows, cla.Calibration.fit(rows[:100], period=7))


@pytest.mark.parametrize("cells_per_column", [4, 64])
def test_full_rows_and_whole_masks(cells_per_column):
    params = cla.Params(
        n_columns=192,
        n_column_synapses=32,
        cells_per_column=cells_per_column,
        initial_permanence=0.41,
        update_method="C",
        alpha=0.25,
        second_layer_start=20,
    )
    compare_with_reference(params, -3, draw_rows(3, 60))


def test_long_index_lists():
    """Few cells with many segments each, so that a cell's list outgrows one vector search."""
    params = draw_params(0, n_columns=24, cells_per_column=2, alpha=1).model_copy(
        update={
            "matching_threshold": 32,
            "initial_permanence": 0.21,
            "max_segments": 1500,
            "max_segments_per_cell": 128,
        }
    )
    assert compare_with_reference(params, 0, draw_rows(0, 320))["full layer"]
