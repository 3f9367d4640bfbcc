"""The configs on a parameter's curve, and the seeds and rows on which they are measured."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from sweeps.errors import UserError
from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.record import Entry, Record, Trial
from sweeps.record.verdict import format_value
from sweeps.spec import Range, Spec


class CurveConfig(NamedTuple):
    """A trial's config with one value of the curve's parameter.

    Attributes:
        searched_params: The trial's searched parameters, with that value.
        entry: The full config, without evaluations.
        is_in_search_space: False for a reference value that the spec does not search.
    """

    searched_params: dict[str, Any]
    entry: Entry
    is_in_search_space: bool


def list_curve_configs(record: Record, trial: Trial) -> list[CurveConfig]:
    """Returns the distinct models on the curve through `trial`, or [] if there is no curve.

    Numeric values come first, in ascending order. Values such as `auto` follow.
    """
    spec, parameter = record.manifest.spec, record.manifest.spec.curve_parameter
    if not (parameter and spec.confirm.alpha_levels and parameter.name in trial.params):
        return []
    name, dimension = parameter.name, spec.main.dimensions[parameter.name]
    if spec.sampler == "grid" and (spec.is_small_grid or len(spec.main.dimensions) == 1):
        values = list(dict.fromkeys(other.proposal[name] for other in record.list_trials()))
    else:
        values = _list_spaced_values(dimension, spec.confirm.alpha_levels, parameter.off)
        if isinstance(dimension, Range) and spec.model_definition.is_integer(
            name, dimension.low, dimension.step
        ):
            values = [round(value) for value in values]
    configs: dict[tuple[str, float, float], CurveConfig] = {}
    identities: set[str] = set()
    for value in [trial.params[name], *values, *([] if parameter.off is None else [parameter.off])]:
        searched_params = trial.params | {name: value}
        with contextlib.suppress(UserError):  # The value may be illegal with the other parameters.
            params = spec.build_params(spec.main, searched_params)
            entry = Entry(
                name=f"{name}={format_value(value)}", model=spec.model, params=params, keys=[]
            )
            sort_key = (
                (value, 0, 0)
                if isinstance(value, str)
                else ("", *parameter.get_equivalent_range(params))
            )
            identity = record.manifest.identify_config(spec.model, params)
            if sort_key not in configs and identity not in identities:
                identities.add(identity)
                is_searched = value in dimension
                configs[sort_key] = CurveConfig(searched_params, entry, is_searched)
    return [configs[key] for key in sorted(configs)] if len(configs) > 1 else []


def list_curve_seeds(spec: Spec) -> list[int]:
    """Returns the seeds on which the curve is measured."""
    if spec.sampler == "grid" and len(spec.main.dimensions) == 1 and not spec.is_small_grid:
        # The grid ran every value on these seeds, and the curve's intervals are simultaneous.
        return derive_stage_seeds(spec.seed, "search", max(spec.seeds, spec.confirm.seeds))
    return derive_stage_seeds(spec.seed, "measurement", spec.confirm.seeds)


def _list_spaced_values(
    dimension: Range | Sequence[Any], count: int, off: float | None
) -> list[Any]:
    """Returns up to `count` evenly spaced numbers of `dimension` below `off`, and its strings."""
    if not isinstance(dimension, Range):
        strings = [value for value in dimension if isinstance(value, str)]
        numbers = sorted(x for x in dimension if isinstance(x, int | float) and x != off)
        indices = [n * len(numbers) // count for n in range(count)] if numbers else []
        return [*(numbers[index] for index in indices), *strings]
    low, high = dimension.low, dimension.high
    interval_count = count if high == off else max(count - 1, 1)
    fractions = [index / interval_count for index in range(count)]
    values = [
        low * (high / low) ** x if dimension.log else low + x * (high - low) for x in fractions
    ]
    return [_round_to_range(dimension, value) for value in values]


def _round_to_range(dimension: Range, value: float) -> float:
    """Returns the nearest value that a trial could have."""
    if not dimension.step:
        return min(max(float(f"{value:.4g}"), dimension.low), dimension.high)
    index = min(max(round((value - dimension.low) / dimension.step), 0), dimension.size - 1)
    return round(dimension.low + index * dimension.step, 12)
