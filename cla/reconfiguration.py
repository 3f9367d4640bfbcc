"""Continues a trained CLA with other rates, thresholds, alpha or update method."""

import io
from collections.abc import Collection, Mapping
from typing import Any

from cla.io.archives import array_to_stream, read_archive, serialise_model, write_archive
from cla.params import Params
from cla.params.stack import StackParams
from cla.predictor import _KIND, Predictor

ADJUSTABLE_PARAMS = frozenset(
    {
        *("alpha", "fed_back_cells_learn", "drift_rate", "empty_forecast"),
        *("column_initial_permanence", "column_connected_permanence"),
        *("column_increment", "column_decrement", "boost_strength", "boost_period"),
        *("n_ar", "matching_threshold", "n_new_synapses"),
        *("initial_permanence", "connected_permanence"),
        *("permanence_increment", "permanence_decrement", "punishment"),
        *("update_method", "delta_a", "delta_b"),
        *("classifier_rate", "classifier_tolerance", "bucket_value_rate", "regression_rate"),
        *("linear_memory", "linear_ridge"),
    }
)
"""The parameters that determine neither the shape nor the meaning of learned arrays."""


def reconfigure_predictor(predictor: Predictor, params: Params) -> Predictor:
    """Returns a copy of `predictor` that keeps what it has learned and continues under `params`.

    Raises:
        ValueError: The change is structural: the learned state does not fit `params`.
    """
    adjustable = ADJUSTABLE_PARAMS | {f"upper.{name}" for name in ADJUSTABLE_PARAMS}
    check_changes(predictor.params.to_flat_dict(), params.to_flat_dict(), adjustable)
    # Loading derives every index and prediction from the parameters and the learned arrays.
    with read_archive(array_to_stream(serialise_model(predictor)), _KIND) as archive:
        settings = archive.header["settings"] | {"params": params.to_flat_dict()}
    _check_layers(predictor.params, params, step_count=int(archive.arrays["step"]))
    file = io.BytesIO()
    write_archive(file, _KIND, {"settings": settings}, archive.arrays, is_compressed=False)
    file.seek(0)
    return Predictor.load(file)


def check_changes(
    old: Mapping[str, Any], new: Mapping[str, Any], adjustable: Collection[str]
) -> None:
    """Raises a ValueError if two flat configs differ in a key that is not in `adjustable`."""
    for name in sorted(old.keys() | new.keys()):
        if name not in adjustable and old.get(name) != new.get(name):
            raise ValueError(
                f"{name} cannot change from {old.get(name)!r} to {new.get(name)!r} in a trained "
                "model: it is structural"
            )


def _check_layers(old: Params, new: Params, *, step_count: int) -> None:
    """Rejects the values of adjustable parameters that add or remove learned state."""
    old_layers, new_layers = (
        [layer for layer, _ in params.layers(step_count)] for params in (old, new)
    )
    if len(old_layers) != len(new_layers):
        raise ValueError(
            f"alpha cannot change to or from 1 after {step_count:,} steps: the number of running "
            f"layers would change from {len(old_layers)} to {len(new_layers)}, which is structural"
        )
    if _list_adaptive_levels(old) != _list_adaptive_levels(new):
        raise ValueError(
            "alpha cannot change to or from 'auto' in a trained model: it is structural"
        )
    for old_layer, new_layer in zip(old_layers, new_layers, strict=True):
        if bool(old_layer.boost_strength) != bool(new_layer.boost_strength):
            raise ValueError(
                f"boost_strength cannot change from {old_layer.boost_strength} to "
                f"{new_layer.boost_strength} in a trained model: to or from 0 is structural"
            )


def _list_adaptive_levels(params: StackParams) -> list[int]:
    return [level for level, (layer, _) in enumerate(params.layers()) if layer.alpha == "auto"]
