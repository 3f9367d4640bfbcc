"""The reference regression and local decoders."""

import math
from collections import defaultdict


class ReferenceRegression:
    def __init__(self, params, calibration):
        self.params = params
        self.span = calibration.high - calibration.low
        self.middle = (calibration.high + calibration.low) / 2
        self.offsets, self.slopes = defaultdict(float), defaultdict(float)
        self.past = []

    def decode_cells(self, cells, value, time, inputs):
        """Returns the forecast, or NaN for none. `cells` is empty if the value is missing."""
        self.past.append((cells, value))
        if len(self.past) > self.params.horizon and not math.isnan(value):
            origin_cells, old_value = self.past[-1 - self.params.horizon]
            error = (value - self.compute_forecast(origin_cells, old_value)) / self.span
            x = (old_value - self.middle) / self.span
            for cell in origin_cells:
                self.offsets[cell] += self.params.regression_rate * error / (1 + x * x)
                self.slopes[cell] += self.params.regression_rate * error * x / (1 + x * x)
        return self.compute_forecast(cells, value)

    def compute_forecast(self, cells, value):
        x = (value - self.middle) / self.span
        changes = [self.offsets[cell] + self.slopes[cell] * x for cell in cells]
        return value + self.span * sum(changes) / len(cells) if cells else math.nan


class ReferenceLocal:
    def __init__(self, params, calibration):
        self.params = params
        self.span = calibration.high - calibration.low
        self.lines = {}
        self.past = []

    def decode_cells(self, cells, value, time, inputs):
        self.past.append((cells, value))
        if len(self.past) > self.params.horizon and not math.isnan(value):
            origin_cells, old_value = self.past[-1 - self.params.horizon]
            for cell in origin_cells:
                new = {"n": 0, "centre": old_value, "offset": 0, "slope": 0, "error": 0}
                line = self.lines.setdefault(cell, new)
                line["n"] += 1
                x = self.compute_distance(line, old_value)
                error = value - old_value - self.predict_change(line, old_value)
                line["error"] += max(0.1, 1 / line["n"]) * (abs(error) - line["error"])
                rate = max(self.params.regression_rate, 1 / line["n"])
                line["offset"] += rate * error / (1 + x * x)
                line["slope"] += rate * error * x / (1 + x * x)
        lines = [self.lines[cell] for cell in cells if cell in self.lines]
        weights = [(line["error"] / self.span + 1e-9) ** -4 for line in lines]
        total = sum(
            w * self.predict_change(line, value) for w, line in zip(weights, lines, strict=True)
        )
        return value + total / sum(weights) if lines else math.nan

    def compute_distance(self, line, value):
        buckets = (value - line["centre"]) / self.span * (self.params.resolutions["value"] - 1)
        return sorted([-self.params.chunk_length, buckets / 2, self.params.chunk_length])[1]

    def predict_change(self, line, value):
        return line["offset"] + line["slope"] * self.compute_distance(line, value)
