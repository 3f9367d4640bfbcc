"""Finds series options without effect. Misleading ones are rejected, and the rest reported."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cla
from cla.params.base import MAX_STEPS
from sweeps.data.series import Series
from sweeps.data.synthetic_spec import SyntheticDatasetSpec
from sweeps.errors import UserError
from sweeps.formatting import format_list
from sweeps.spec import ModelSpec
from sweeps.spec.checks import list_valid_corners
from sweeps.tasks.series.record import get_source_label
from sweeps.tasks.series.spec import SeriesSpec


def find_ineffective_parameters(
    spec: SeriesSpec, model_spec: ModelSpec, step_count: int
) -> dict[str, str]:
    """Maps each parameter that changes no config of a search to the reason."""
    configs = _parse_corners(spec, model_spec)
    first, *others = (params.get_inactive_parameters(step_count) for params in configs)
    return {name: reason for name, reason in first.items() if all(name in x for x in others)}


def validate_options(spec: SeriesSpec, all_series: Sequence[Series]) -> None:
    """Rejects options that can have no effect. Defaults pass, since a dry run spells them out."""
    step_count = min(series.test_from for series in all_series)
    for model_spec in [spec.main, *spec.compare]:
        if model_spec.model == "cla" and not model_spec.from_winner:
            _validate_layers(spec, model_spec, step_count)
        fields = spec.get_model_definition(model_spec.model).params.model_fields
        for name in fields.keys() & {"input_min", "input_max"}:
            default = fields[name].default
            if name in model_spec.dimensions or model_spec.fixed.get(name, default) != default:
                raise UserError(
                    f"{name} has no effect in a sweep, where the range comes from each dataset: "
                    "from `low` and `high` of a generated series, or a file's warm-up rows"
                )
    for key, scope in spec.inapplicable_keys.items():
        if getattr(spec, key) != SeriesSpec.model_fields[key].default:
            raise UserError(f"{key} applies to {scope}")


def _validate_layers(spec: SeriesSpec, model_spec: ModelSpec, step_count: int) -> None:
    """Rejects parameters of a CLA layer that never starts."""
    named = model_spec.fixed | model_spec.dimensions
    for name, reason in find_ineffective_parameters(spec, model_spec, step_count).items():
        if name.startswith("upper.") and name in named:
            raise UserError(f"{name} can have no effect: {reason}")
    for params in list_valid_corners(spec, model_spec) if "n_layers" in named else ():
        layers = cla.Params.model_validate(params).layers()
        if (start := layers[-1][1]) >= step_count:
            raise UserError(
                f"layer {len(layers)} would start after {start:,} steps, but a series ends after "
                f"{step_count:,}; lower n_layers or second_layer_start"
            )


def list_notices(
    loaded_spec: SeriesSpec, spec: SeriesSpec, all_series: Sequence[Series]
) -> Iterator[str]:
    """Yields a notice for each option without effect, and for each late second layer."""
    for key, reason in _find_unused_options(loaded_spec, spec, all_series):
        yield f"{key} has no effect here: {reason}."
    for model_spec in [spec.main, *spec.compare]:
        for params in () if model_spec.from_winner else list_valid_corners(spec, model_spec):
            name, model = model_spec.name, model_spec.model
            if notice := describe_late_start(spec, name, model, params, all_series):
                yield notice
                break


def describe_late_start(
    spec: SeriesSpec, name: str, model: str, params: Mapping[str, Any], datasets: Sequence[Any]
) -> str | None:
    """Returns a sentence if a config's studied parameter is inactive on scored rows.

    For the CLA that is α, when the second layer starts after the first scored row or never.

    Args:
        spec: The resolved spec.
        name: What the sentence calls the config.
        model: The config's model.
        params: The config.
        datasets: Series or stored datasets, with `name`, `score_from` and `test_from`.
    """
    definition = spec.get_model_definition(model)
    if (curve := definition.curve_parameter) is None:
        return None
    config = definition.parse(params)

    @functools.cache
    def is_inactive(n_steps: int) -> bool:
        return curve.name in config.get_inactive_parameters(n_steps)

    if config.to_flat_dict()[curve.name] == curve.off or is_inactive(MAX_STEPS):
        return None
    # With `score_on: all` the start is scored on purpose, so only the last half counts.
    late = [
        dataset
        for dataset in datasets
        if is_inactive(max(dataset.score_from, dataset.test_from // 2) + 1)
    ]
    if never := [dataset.name for dataset in late if is_inactive(dataset.test_from)]:
        return (
            f"{name} has {curve.off_name} on all searched rows of {format_list(never)}, so "
            f"{curve.symbol} has no effect there. Lower second_layer_start, or use more rows."
        )
    if late:
        return (
            f"{name} has {curve.off_name} on the first scored rows of "
            f"{format_list([dataset.name for dataset in late])}, so the score does not show the "
            f"full effect of {curve.symbol}. Lower second_layer_start, or use more rows."
        )
    return None


def _find_unused_options(
    loaded_spec: SeriesSpec, spec: SeriesSpec, all_series: Sequence[Series]
) -> Iterator[tuple[str, str]]:
    step_count = max(series.n_rows for series in all_series)
    resolved = {model_spec.name: model_spec for model_spec in [*spec.compare, spec.main]}
    for model_spec in [loaded_spec.main, *loaded_spec.compare]:
        if model_spec.from_winner or model_spec.name not in resolved:
            continue
        ineffective = find_ineffective_parameters(spec, resolved[model_spec.name], step_count)
        model = spec.get_model_definition(model_spec.model)
        defaults = model.params().to_flat_dict()
        prefix = "fixed" if model_spec.name == spec.name else f"{model_spec.name}'s fixed"
        for name, value in model_spec.fixed.items():
            if name in ineffective and value != defaults.get(name):
                yield f"{prefix}.{name}", ineffective[name]
            elif name.startswith("shares.") and not model.has_fields:
                yield f"{prefix}.{name}", f"{model_spec.model} reads the value alone"

    inputs = {get_source_label(series): series.rows.inputs.keys() for series in all_series}
    used_fields: set[str] = set()
    for model_spec in resolved.values():
        used_fields.update(*(params.used_fields for params in _parse_corners(spec, model_spec)))
        if spec.get_model_definition(model_spec.model).reads_all_inputs:
            used_fields.update(*inputs.values())
    for source in spec.datasets:
        for name in sorted(inputs[source.label] - used_fields):
            yield f"The input {name!r}", f"no model has shares.{name} above 0"
        if (
            isinstance(source, SyntheticDatasetSpec)
            and source.noise_seed
            and not (source.noise_width or source.order == "random")
        ):
            yield "noise_seed", f"{source.label} has no noise"


def _parse_corners(spec: SeriesSpec, model_spec: ModelSpec) -> list[cla.ModelParams]:
    model = spec.get_model_definition(model_spec.model)
    return [model.parse(params) for params in list_valid_corners(spec, model_spec)]
