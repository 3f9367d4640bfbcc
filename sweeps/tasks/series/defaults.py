"""Applies a series model's default search and parameters."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from sweeps.data.series import Series
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.models import SeriesModel
from sweeps.models.base import FileSweep
from sweeps.models.fields import build_field_switches
from sweeps.spec import ModelSpec
from sweeps.spec.checks import list_ends, validate_parameters
from sweeps.spec.parsing import parse_search
from sweeps.tasks.series.spec import SeriesSpec
from sweeps.tasks.series.unused_options import find_ineffective_parameters


def resolve_model(
    spec: SeriesSpec, model_spec: ModelSpec, all_series: Sequence[Series], main: ModelSpec | None
) -> ModelSpec:
    """Returns the sweep's own search resolved, or a rival if `main` is that resolved search."""
    model = spec.get_model_definition(model_spec.model)
    is_sampled = model_spec.search == "default" and spec.get_sampler_name(model_spec) != "grid"
    if main:
        model_spec = _offer_fields(model, main, model_spec)
    is_default = model_spec.search == "default"
    if is_default or not main:
        named = spec.get_fixed_params(model_spec) | model_spec.dimensions
        files = FileSweep(all_series, spec.objective, len(spec.horizons), named, not is_default)
        # A rival that takes the sweep's fields searches no others.
        has_own_fields = spec.has_only_files and not (main and model.select_fields({}) is not None)
        defaults = model.get_defaults(files if has_own_fields else None)
        update = {"fixed": _omit_keys(defaults.fixed, named) | model_spec.fixed}
        if is_default:
            update["search"] = parse_search(_omit_keys(defaults.search, [*named, *defaults.fixed]))
        model_spec = validate_parameters(spec, model_spec.model_copy(update=update))
    _validate_fields(model_spec, all_series)
    step_count = max(series.test_from for series in all_series)
    ineffective = find_ineffective_parameters(spec, model_spec, step_count)
    for name in model_spec.dimensions:
        if name in ineffective and not is_default:
            raise UserError(f"searching {name} cannot change any result: {ineffective[name]}")
    search = _omit_keys(model_spec.dimensions, ineffective)
    starts = model_spec.start_from
    if is_sampled and search and not starts:
        starts = [
            {key: start[key] for key in start if key in search} for start in model.default_starts
        ]
    return model_spec.model_copy(update={"search": search, "start_from": starts})


def _offer_fields(model: SeriesModel, main: ModelSpec, rival: ModelSpec) -> ModelSpec:
    """Gives a searched rival the input fields of the swept model, unless it names its own."""
    if not rival.search or model.select_fields(rival.fixed | rival.dimensions) != {}:
        return rival
    search = model.get_defaults().search if rival.search == "default" else rival.dimensions
    switches = build_field_switches(model.select_fields(main.dimensions) or {})
    search = parse_search(_omit_keys(search, rival.fixed) | switches)
    fixed = (model.select_fields(main.fixed) or {}) | rival.fixed
    return rival.model_copy(update={"fixed": fixed, "search": search})


def _validate_fields(model_spec: ModelSpec, all_series: Sequence[Series]) -> None:
    """Raises a UserError for an input field that some dataset does not have."""
    fixed = {name: [value] for name, value in model_spec.fixed.items()}
    for name, values in (fixed | model_spec.dimensions).items():
        table, _, field = name.partition(".")
        if table in ("shares", "resolutions") and field and any(list_ends(values)):
            for series in all_series:
                if field not in (fields := series.calibration.fields):
                    error = create_unknown_name_error("input field", field, fields)
                    raise UserError(f"{name} does not suit dataset {series.name!r}: {error}")


def _omit_keys(params: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if name not in names}
