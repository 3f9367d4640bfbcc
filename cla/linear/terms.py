"""The linear part's regression terms: recent changes, levels, inputs and seasonal profiles.

Each term is a difference, so a series may trend without bound, and zero weights forecast the last
value.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cla.calibration import Calibration
from cla.calibration.seasons import Season
from cla.fields import CLOCK
from cla.io.state_dict import StateDictReader
from cla.jit.decorators import inline_kernel, kernel
from cla.jit.state import Float64s, Float64Table, Int64s, Int64Table, State, zeros
from cla.kernels.encoder import Encoder
from cla.linear.known import KNOWN_PENALTIES, KnownInputs, compute_known_terms
from cla.linear.limits import ReadingRanges, observe_reading
from cla.linear.recursion import RecursiveForecaster, extend_path, read_path
from cla.linear.running_stats import (
    CHANGES,
    COUNT,
    DRIFT,
    FAST,
    FILTERED,
    MEDIUM,
    SLOW,
    flush_to_zero,
    update_stats,
)
from cla.linear.slots import Slots, advance_slot, compute_interquartile_mean, find_slot, push_front
from cla.params import Params

# A season's profiles: the last cycle, the median of four, and a longer mean relative to the level.
_LAST, _MEDIAN, _LEVELLED, _N_PROFILES = range(4)
_N_MEDIAN_CYCLES = 4
_N_RESIDUAL_LAGS = 4

# Each term's relative L2 penalty, in the order in which `compute_terms` writes the terms.
_LEVEL_PENALTIES = (1.0, 0.1, 1.0, 1.0, 1.0, 1.0)
_INPUT_PENALTIES = (1.0, 2.0, 2.0, 1.0)
_SEASON_PENALTIES = (3.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 3.0, 4.0, 5.0, 2.0, 2.0, 2.0, 2.0)
_NESTING_PENALTIES = (2.0, 2.0)
_PATH_PENALTY = 0.01
_N_CORE_LAGS = 2


class Terms(State):
    """The current row's terms, and the statistics that they are computed from.

    Attributes:
        horizon_ratios: [step], its horizon divided by the largest horizon of its band.
        anchor: The row's value, or the previous value if it is a spike. Forecasts are relative to
            it.
        terms: [step, term], with one row per horizon.
        penalties: [term].
        n_written: The number of terms written for the current row.
        n_core: The number of leading terms, which are all that a short series can fit.
        n_unseasonal: The number of terms before the seasonal terms.
        naive: [step, :], the last value, each season's profiles and the path, minus the anchor.
        value: The running statistics of the series.
        input_fields: [input], the encoder's fields that are numeric columns.
        inputs: [input, :], their running statistics.
        input_terms: The indices of the terms of input columns, past and known.
        residuals: [season * 3 + profile, :], the running statistics of the series minus a profile.
        levels: [season], the series' mean over about one cycle; 0 for a season with one slot.
        values_by_slot: [slot, cycle].
        deviations_by_slot: [slot, cycle], the values minus the level.
        residuals_by_slot: [slot], the latest residual of the next longer season.
        profiles: [slot, profile], derived from `values_by_slot` and `deviations_by_slot`.
        current_profiles: [profile], scratch space; its value in the row's slot, or NaN if unusable.
        is_stale: Whether `profiles` must be recomputed, as after loading.
        targets: [season, step], the slot of each target.
    """

    _saved_fields = (
        "value",
        "inputs",
        "input_ranges",
        "residuals",
        "levels",
        "values_by_slot",
        "deviations_by_slot",
        "residuals_by_slot",
    )

    horizons: Int64s
    horizon_ratios: Float64s
    anchor: float
    terms: Float64Table
    penalties: Float64s
    n_written: int
    n_core: int
    n_unseasonal: int
    naive: Float64Table
    value: Float64s
    input_fields: Int64s
    inputs: Float64Table
    input_ranges: ReadingRanges
    input_terms: Int64s
    slots: Slots
    residuals: Float64Table
    levels: Float64s
    values_by_slot: Float64Table
    deviations_by_slot: Float64Table
    residuals_by_slot: Float64s
    profiles: Float64Table
    current_profiles: Float64s
    is_stale: bool
    targets: Int64Table
    known: KnownInputs
    recursion: RecursiveForecaster
    scratch: Float64s

    def __init__(self, params: Params, calibration: Calibration, known: Mapping[str, int]) -> None:
        self.horizons, n_steps = np.array(params.horizons), len(params.horizons)
        band_horizons = [params.horizons[band[-1]] for band in params.bands for _ in band]
        self.horizon_ratios = self.horizons / np.array(band_horizons)
        # A single slot still gives robust levels: medians of the latest values.
        seasons = sorted(calibration.seasons, key=lambda season: season.period)
        seasons = seasons or [Season(n_slots=1)]
        numeric = set(calibration.columns) - set(calibration.categories)
        self.input_fields = np.flatnonzero([name in numeric for name in params.used_fields])
        n_inputs = len(self.input_fields)
        lags = range(1, params.linear_lags + 1)
        self.recursion = RecursiveForecaster(params, [season.period for season in seasons])
        path = [_PATH_PENALTY] if self.recursion.n_steps else []
        unseasonal = [*_LEVEL_PENALTIES, *path, *lags, *_INPUT_PENALTIES * n_inputs]
        longer = (_SEASON_PENALTIES + _NESTING_PENALTIES) * (len(seasons) - 1)
        self.known = KnownInputs(params, calibration, known, seasons[0].n_slots)
        known_penalties = KNOWN_PENALTIES * len(self.known.signals)
        self.penalties = np.array([*unseasonal, *_SEASON_PENALTIES, *longer, *known_penalties])
        self.terms = zeros((n_steps, len(self.penalties)), np.float64)
        self.n_core = len(_LEVEL_PENALTIES) + len(path) + min(_N_CORE_LAGS, len(lags))
        self.n_unseasonal = len(unseasonal)
        self.naive = np.zeros((n_steps, 1 + _N_PROFILES * len(seasons) + len(path)))
        self.value = np.zeros(CHANGES + len(lags))
        self.inputs = np.zeros((n_inputs, CHANGES + 2))
        self.input_ranges = ReadingRanges(n_inputs, is_enabled=calibration.limits_inputs)
        self.input_terms = np.r_[
            len(unseasonal) - len(_INPUT_PENALTIES) * n_inputs : len(unseasonal),
            len(self.penalties) - len(known_penalties) : len(self.penalties),
        ]
        self.slots = Slots(seasons)
        self.residuals = np.zeros((_N_PROFILES * len(seasons), CHANGES + _N_RESIDUAL_LAGS))
        self.levels = np.zeros(len(seasons))
        self.values_by_slot = self.slots.make_table(_N_MEDIAN_CYCLES)
        self.deviations_by_slot = self.slots.make_table(params.linear_cycles)
        self.residuals_by_slot = np.zeros(len(self.values_by_slot))
        self.profiles = self.slots.make_table(_N_PROFILES)
        self.current_profiles = np.zeros(_N_PROFILES)
        self.targets = np.zeros((len(seasons), n_steps), np.int64)
        self.scratch = np.zeros(max(_N_MEDIAN_CYCLES, params.linear_cycles))

    def get_state_dict(self) -> dict[str, Any]:
        return super().get_state_dict() | {
            name: part.get_state_dict() for name, part in self._get_optional_parts().items()
        }

    def load_state_dict(self, saved: StateDictReader) -> None:
        super().load_state_dict(saved)
        self.is_stale = True
        for name, part in self._get_optional_parts().items():
            part.load_state_dict(saved[name])

    def _get_optional_parts(self) -> dict[str, State]:
        """Returns the optional nested states that are in use, by name."""
        uses = {"known": len(self.known.signals), "recursion": self.recursion.n_steps}
        return {name: getattr(self, name) for name, is_used in uses.items() if is_used}


@kernel
def compute_terms(
    terms: Terms, encoder: Encoder, step: int, value: float, signals: np.ndarray
) -> None:
    """Adds a row that has a value, and sets the anchor, the terms and the naive forecasts."""
    if terms.is_stale:
        for slot in range(len(terms.profiles)):
            _recompute_profiles(terms, slot)
        terms.is_stale = False
    stats = terms.value
    terms.anchor = anchor = update_stats(stats, value, True)
    for naive in terms.naive:
        naive[0] = value - anchor
    terms.n_written = 0
    _append_term(terms, 1.0)
    _append_term(terms, value - anchor)
    _append_term(terms, stats[DRIFT])
    # A trend's effect is proportional to the horizon.
    for column, ratio in enumerate(terms.horizon_ratios):
        terms.terms[column, 0] *= ratio
        terms.terms[column, 2] *= ratio
    for level in range(FAST, SLOW + 1):
        _append_term(terms, stats[level] - anchor)
    if terms.recursion.n_steps:
        extend_path(
            terms.recursion,
            anchor,
            find_slot(terms.slots, len(terms.levels) - 1, step, signals[CLOCK]),
        )
        for column, horizon in enumerate(terms.horizons):
            change = flush_to_zero(read_path(terms.recursion, horizon) - anchor)
            terms.terms[column, terms.n_written] = terms.naive[column, -1] = change
        terms.n_written += 1
    for change in stats[CHANGES:]:
        _append_term(terms, change)

    for position, field in enumerate(terms.input_fields):
        stats, reading = terms.inputs[position], signals[encoder.signals[field]]
        reading = (reading - encoder.lows[field]) / encoder.spans[field]
        reading = observe_reading(terms.input_ranges, position, reading)
        if not math.isnan(reading):
            # A jump in an input, such as a holiday flag, is information and not a spike.
            update_stats(stats, reading, False)
        _append_term(terms, stats[CHANGES])
        _append_term(terms, stats[CHANGES + 1])
        _append_term(terms, stats[FILTERED] - stats[FAST])
        _append_term(terms, stats[FILTERED] - stats[SLOW])

    shorter_slot = 0
    for season in range(len(terms.levels)):
        slot = find_slot(terms.slots, season, step, signals[CLOCK])
        for column, horizon in enumerate(terms.horizons):
            terms.targets[season, column] = advance_slot(terms.slots, season, slot, horizon)
        residual = _compute_season_terms(terms, season, slot, value)
        if season:
            # Yesterday's deviation from the weekly profile, at this hour and at the target's.
            _append_term(terms, terms.residuals_by_slot[shorter_slot])
            terms.residuals_by_slot[shorter_slot] = residual
            for column, target in enumerate(terms.targets[season - 1]):
                terms.terms[column, terms.n_written] = flush_to_zero(
                    terms.residuals_by_slot[target]
                )
            terms.n_written += 1
        else:
            compute_known_terms(terms.known, signals, slot, terms.targets[0], terms.terms)
        shorter_slot = slot


@inline_kernel
def are_inputs_limited(terms: Terms) -> bool:
    """Returns whether any input has been far outside its range, so that `TermLimits` apply."""
    return terms.input_ranges.is_exceeded or terms.known.ranges.is_exceeded


@inline_kernel
def _compute_season_terms(terms: Terms, season: int, slot: int, value: float) -> float:
    """Writes a season's terms, stores `value` in `slot`, and returns the last residual."""
    anchor, targets, first = terms.anchor, terms.targets[season], terms.n_written
    n_averaged = min(terms.value[COUNT], terms.slots.periods[season])
    if terms.slots.periods[season] > 1:
        terms.levels[season] += (anchor - terms.levels[season]) / n_averaged
    for profile in range(_N_PROFILES):
        current = _read_profile(terms, season, profile, slot)
        is_missing = math.isnan(current + _read_profile(terms, season, profile, targets[0]))
        terms.current_profiles[profile] = math.nan if is_missing else current
        stats = terms.residuals[_N_PROFILES * season + profile]
        terms.n_written += 1
        _append_term(terms, update_stats(stats, value - (anchor if is_missing else current), True))
    for change in stats[CHANGES:]:
        _append_term(terms, change)
    _append_term(terms, stats[FAST])
    _append_term(terms, stats[MEDIUM])
    terms.n_written += 2
    # Horizons that share weights need terms with the same meaning. So with several horizons, this
    # row is stored first, and a target whole cycles ahead reads it from its slot. A single horizon
    # gets it through the residual instead.
    if len(targets) == 1:
        _write_target_terms(terms, season, first)
    push_front(terms.values_by_slot[slot], value)
    push_front(terms.deviations_by_slot[slot], value - terms.levels[season])
    _recompute_profiles(terms, slot)
    if len(targets) > 1:
        _write_target_terms(terms, season, first)
    for column, target in enumerate(targets):
        for profile in range(_N_PROFILES):
            forecast = _read_profile(terms, season, profile, target)
            forecast = value if math.isnan(forecast) else forecast
            terms.naive[column, 1 + _N_PROFILES * season + profile] = forecast - anchor
    return stats[FILTERED]


@kernel
def _write_target_terms(terms: Terms, season: int, first: int) -> None:
    """Writes the season's terms that depend on the target's slot. They start at index `first`."""
    for column, target in enumerate(terms.targets[season]):
        season_terms = terms.terms[column, first:]
        for profile in range(_N_PROFILES):
            current, at_target = (
                terms.current_profiles[profile],
                _read_profile(terms, season, profile, target),
            )
            at_target = (
                terms.anchor
                if math.isnan(current)
                else current
                if math.isnan(at_target)
                else at_target
            )
            residual = terms.residuals[_N_PROFILES * season + profile, FILTERED]
            season_terms[2 * profile] = flush_to_zero(at_target + residual - terms.anchor)
        # The target's adjacent slots smooth a noisy profile, and allow for a shifted schedule.
        for side in range(2):
            neighbour = advance_slot(terms.slots, season, target, 2 * side - 1)
            difference = _read_profile(terms, season, _LEVELLED, neighbour) - at_target
            season_terms[len(_SEASON_PENALTIES) - 2 + side] = flush_to_zero(difference)


@kernel
def _recompute_profiles(terms: Terms, slot: int) -> None:
    profiles = terms.profiles[slot]
    profiles[_LAST] = terms.values_by_slot[slot, 0]
    profiles[_MEDIAN] = compute_interquartile_mean(terms.values_by_slot[slot], terms.scratch)
    profiles[_LEVELLED] = compute_interquartile_mean(terms.deviations_by_slot[slot], terms.scratch)


@inline_kernel
def _read_profile(terms: Terms, season: int, profile: int, slot: int) -> float:
    stored = terms.profiles[slot, profile]
    return terms.levels[season] + stored if profile == _LEVELLED else stored


@inline_kernel
def _append_term(terms: Terms, term: float) -> None:
    """Appends a term that is the same for every horizon."""
    for column in range(len(terms.terms)):
        terms.terms[column, terms.n_written] = flush_to_zero(term)
    terms.n_written += 1
