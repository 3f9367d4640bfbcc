"""The reference linear part, in lists and NumPy's solver."""

import math
from collections import defaultdict

import numpy as np

from cla.calibration.seasons import Season
from tests.support.reference.encoder import CYCLES


def update_average(average, value, count, rate):
    return average + (value - average) * max(rate, 1 / count)


def compute_interquartile_mean(values):
    trim = (len(values) + 1) // 4
    return np.mean(sorted(values)[trim : len(values) - trim]) if values else math.nan


class RunningStats:
    def __init__(self, skips_spikes=True):
        self.skips_spikes = skips_spikes
        self.raw_values, self.cleaned_values, self.spread, self.drift, self.levels = (
            [],
            [0],
            0,
            0,
            [0, 0, 0],
        )

    def add_value(self, raw):
        self.cleaned_values = self.cleaned_values if self.raw_values else [raw]
        self.raw_values.append(raw)
        count, before, clean = len(self.raw_values), self.cleaned_values[-1], raw
        jump = abs(raw - before)
        if self.skips_spikes and count > 8 and jump > 10 * self.spread:
            clean, jump = sorted([before, *self.raw_values[-2:]])[1], 10 * self.spread or jump
        self.cleaned_values.append(clean)
        self.spread = update_average(self.spread, jump, count, 0.01)
        self.drift = update_average(self.drift, clean - before, count, 0.1)
        rates = (0.25, 0.04, 0.005)
        self.levels = [
            update_average(a, clean, count, r) for a, r in zip(self.levels, rates, strict=True)
        ]
        return clean

    def list_changes(self, n):
        return [*np.diff(self.cleaned_values)[::-1], *[0] * n][:n]


class ReferenceInputRange:
    """Clips one input's readings, which are scaled so that its calibrated range is [0, 1]."""

    def __init__(self):
        self.readings, self.was_outlier, self.is_exceeded = [], False, False

    def clip_reading(self, reading):
        """Returns the reading to use, or NaN, and whether `reading` is an outlier."""
        if math.isnan(reading) or len(set(self.readings)) < 2:
            return reading, False
        low, high = min(0, *self.readings), max(1, *self.readings)
        distance = max(reading - max(self.readings), min(self.readings) - reading)
        is_outlier = distance > 500 * (high - low)
        if is_outlier and not self.was_outlier:
            return math.nan, True
        return np.clip(reading, low - 5 * (high - low), high + 5 * (high - low)), is_outlier

    def observe_reading(self, reading):
        if len(self.readings) >= 30:
            low, high = min(self.readings), max(self.readings)
            self.is_exceeded |= reading < 2 * low - high or reading > 2 * high - low
        reading, self.was_outlier = self.clip_reading(reading)
        if not math.isnan(reading):
            self.readings.append(reading)
        return reading


class ReferenceSeason:
    def __init__(self, season, params):
        self.season, self.params, self.level = season, params, 0
        self.values, self.deviations = defaultdict(list), defaultdict(list)
        self.residual_stats = [RunningStats(), RunningStats(), RunningStats()]
        self.longer_residuals = defaultdict(float)

    def compute_profiles(self, slot):
        slot %= self.season.period
        levelled = self.level + compute_interquartile_mean(
            self.deviations[slot][-self.params.linear_cycles :]
        )
        return (
            compute_interquartile_mean(self.values[slot][-1:]),
            compute_interquartile_mean(self.values[slot][-4:]),
            levelled,
        )

    def compute_terms(self, step, time, value, anchor, count):
        """Returns (term, penalty) pairs and the naive forecasts. No slot is closed here."""
        season = self.season
        if season.field != "period":
            clock = int(np.datetime64(time, "us").astype(int)) - season.origin
            step = round(clock / CYCLES[season.field] * season.n_slots)
        self.slot, self.target = step % season.period, (step + self.params.horizon) % season.period
        if season.period > 1:
            self.level += (anchor - self.level) / min(count, season.period)
        terms = []
        pairs = zip(
            self.compute_profiles(self.slot), self.compute_profiles(self.target), strict=True
        )
        for (current, at_target), stats, penalty in zip(
            pairs, self.residual_stats, (3, 1, 1), strict=True
        ):
            if math.isnan(current + at_target):
                current = at_target = anchor
            residual = stats.add_value(value - current)
            terms += [(at_target + residual - anchor, penalty), (residual, 1)]
        terms += zip(stats.list_changes(4), range(2, 6), strict=True)
        terms += [(level, 2) for level in stats.levels[:2]]
        terms += [
            (np.nan_to_num(self.compute_profiles(self.target + s)[2] - at_target), 2)
            for s in (-1, 1)
        ]
        self.values[self.slot].append(value)
        self.deviations[self.slot].append(value - self.level)
        return terms, np.nan_to_num(self.compute_profiles(self.target), nan=value)


class ReferenceBlend:
    def __init__(self, params):
        self.params, self.examples, self.weights = params, [], None
        self.losses, self.typical, self.window = 0, 0, max(200, 25 * params.horizon)
        self.magnitudes, self.is_limited = 0, False

    def compute_forecast(self, terms, naive):
        fitted = [w @ terms[: len(w)] for w in self.weights] if self.weights else [0] * 7
        experts = np.array([*fitted, *naive])
        losses = self.losses + np.zeros(len(experts))
        power = int(4 * math.sqrt(min(len(self.examples), self.window) / self.params.horizon))
        expert_weights = (losses.min() / losses) ** power if losses.min() else losses == 0
        return np.average(experts, weights=expert_weights), experts

    def clip_input_terms(self, terms, is_input):
        limits = np.where(is_input & self.is_limited, 2 * self.magnitudes, np.inf)
        return np.clip(terms, -limits, limits)

    def learn_example(self, terms, is_input, penalties, n_unseasonal, experts, forecast, target):
        count, errors, error = len(self.examples) + 1, abs(target - experts), abs(target - forecast)
        clipped_error = error
        if count > 5:
            errors -= max(errors.min() - 3 * self.losses.min(), 0) if self.losses.min() else 0
            clipped_error = min(error, 5 * self.typical or error)
        self.losses = update_average(self.losses, errors, count, 1 / self.window)
        self.typical = update_average(self.typical, clipped_error, count, 0.01)
        self.examples.append((terms, target, 1 / max(error, self.typical, 0.01 / count)))
        is_extended = (abs(terms) * is_input > self.magnitudes).any()
        self.magnitudes = np.maximum(self.magnitudes, abs(terms) * is_input)
        if count % min(1 + count // 64, 16) and not (is_extended and self.is_limited):
            return
        x, y, weights = map(np.array, zip(*self.examples, strict=True))
        n_core, n = 6 + min(self.params.linear_lags, 2), len(terms)
        unexplained = self.losses.min() / self.losses[7] if self.losses[7] else 1
        fits = [(15, n_core, 3), (15, n_unseasonal, 1), (15, n, 1), (15, n, 30), (15, n, 500)]
        self.weights = []
        for factor, size, ridge in [*fits, (1, n, 5), (1, n, 100)]:
            decay = (1 - 1 / (factor * self.params.linear_memory)) ** np.arange(count)[::-1]
            weighted = x[:, :size].T * weights * decay
            gram = weighted @ x[:, :size]
            share = (
                ridge
                * self.params.horizon
                * self.params.linear_ridge
                * unexplained**2
                / decay.sum()
            )
            gram += np.diag(np.diag(gram) * (share * penalties[:size] + 1e-10) + 1e-30)
            prior_weight = (
                (0.5 if self.is_limited else 0) * unexplained / max(self.typical, 0.01 / count)
            )
            gram += np.diag(prior_weight * self.magnitudes[:size] ** 2)
            self.weights.append(np.linalg.solve(gram, weighted @ y))


class ReferenceLinearPart:
    def __init__(self, params, calibration):
        self.params, self.calibration, self.blend = params, calibration, ReferenceBlend(params)
        self.unit = max(abs(calibration.low), abs(calibration.high)) / 40
        self.low = self.apply_roots(calibration.low)
        self.span = self.apply_roots(calibration.high) - self.low
        seasons = sorted(calibration.seasons, key=lambda s: s.period) or [Season(n_slots=1)]
        self.seasons = [ReferenceSeason(season, params) for season in seasons]
        numeric = sorted(calibration.ranges.keys() - {"change"} & set(params.used_fields))
        self.value, self.inputs = (
            RunningStats(),
            {name: RunningStats(skips_spikes=False) for name in numeric},
        )
        self.input_ranges = {name: ReferenceInputRange() for name in numeric}
        self.slopes, self.sizes, self.product_sum, self.square_sum = defaultdict(float), 0, 0, 0
        self.past, self.floor = [], 0

    def apply_roots(self, value):
        if not self.params.linear_roots:
            return value
        return np.sign(value) * ((1 + abs(value) / self.unit) ** 0.5**self.params.linear_roots - 1)

    def invert_roots(self, value):
        if not self.params.linear_roots:
            return value
        return np.sign(value) * ((1 + abs(value)) ** 2**self.params.linear_roots - 1) * self.unit

    def compute_terms(self, value, time, inputs):
        stats = self.value
        anchor = stats.add_value(value)
        terms = [(1, 1), (value - anchor, 0.1), (stats.drift, 1)]
        terms += [(level - anchor, 1) for level in stats.levels]
        terms += [(c, 1 + lag) for lag, c in enumerate(stats.list_changes(self.params.linear_lags))]
        first_input_term = len(terms)
        for name, column in self.inputs.items():
            low, high = self.calibration.ranges[name]
            reading = self.input_ranges[name].observe_reading((inputs[name] - low) / (high - low))
            if not math.isnan(reading):
                column.add_value(reading)
            terms += zip(column.list_changes(2), (1, 2), strict=True)
            now, (fast, _, slow) = column.cleaned_values[-1], column.levels
            terms += [(now - fast, 2), (now - slow, 1)]
        self.blend.is_limited = any(bounds.is_exceeded for bounds in self.input_ranges.values())
        self.n_unseasonal, naive = len(terms), [value]
        for shorter, season in zip([None, *self.seasons], self.seasons, strict=False):
            season_terms, forecasts = season.compute_terms(
                len(self.past), time, value, anchor, len(stats.raw_values)
            )
            terms, naive = terms + season_terms, [*naive, *forecasts]
            if shorter:
                terms.append((shorter.longer_residuals[shorter.slot], 2))
                shorter.longer_residuals[shorter.slot] = season.residual_stats[2].cleaned_values[-1]
                terms.append((shorter.longer_residuals[shorter.target], 2))
        terms, self.penalties = np.array(terms).T
        self.is_input = np.isin(range(len(terms)), range(first_input_term, self.n_unseasonal))
        return anchor, terms * (abs(terms) > 1e-13), np.array(naive) - anchor

    def compute_correction(self, cells, scaled):
        return sum(np.sum(self.slopes[cell] * scaled) for cell in cells) / max(len(cells), 1)

    def compute_gain(self):
        n_rows = len(self.value.raw_values)
        ratio = self.product_sum / self.square_sum if self.square_sum else 0
        return np.clip(ratio * n_rows / (n_rows + 30 * self.params.horizon), 0, 1)

    def learn_example(
        self, position, anchor, terms, experts, blended, cells, scaled, raw_correction
    ):
        target = position - anchor
        self.blend.learn_example(
            terms, self.is_input, self.penalties, self.n_unseasonal, experts, blended, target
        )
        residual, typical = target - blended, self.blend.typical
        weight = 1 / max(abs(residual - self.compute_gain() * raw_correction), typical)
        self.product_sum = 0.999 * self.product_sum + weight * raw_correction * residual
        self.square_sum = 0.999 * self.square_sum + weight * raw_correction**2
        error = np.clip(
            residual - self.compute_correction(cells, scaled), -2 * typical, 2 * typical
        )
        for cell in cells:
            self.slopes[cell] += self.params.regression_rate * error * scaled / (scaled @ scaled)

    def decode_cells(self, cells, value, time, inputs):
        if math.isnan(value):
            self.past.append(None)
            return math.nan
        self.floor = -math.inf if value < 0 else self.floor
        position = (self.apply_roots(value) - self.low) / self.span
        if len(self.past) >= self.params.horizon and (due := self.past[-self.params.horizon]):
            self.learn_example(position, *due)
        anchor, true_terms, naive = self.compute_terms(position, time, inputs)
        terms = self.blend.clip_input_terms(true_terms, self.is_input)
        blended, experts = self.blend.compute_forecast(terms, naive)
        self.sizes = update_average(self.sizes, abs(terms), len(self.value.raw_values), 0.005)
        scaled = np.clip(terms / np.maximum(self.sizes, 1e-300), -8, 8)
        raw_correction = self.compute_correction(cells, scaled)
        self.past.append((anchor, true_terms, experts, blended, cells, scaled, raw_correction))
        position = anchor + blended + self.compute_gain() * raw_correction
        return max(self.invert_roots(self.low + self.span * position), self.floor)
