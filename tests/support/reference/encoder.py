"""The reference encoder: a row becomes a set of on-bits for each field."""

import math

import numpy as np

DAY = 24 * 3600 * 10**6
CYCLES = {"time_of_day": DAY, "time_of_week": 7 * DAY, "time_of_year": 365.2425 * DAY}


def find_nearest_bucket(reading, low, high, n_buckets):
    fraction = (reading - low) / (high - low)
    return math.floor(min(max(fraction, 0), 1) * (n_buckets - 1) + 0.5)


def compute_drift(params, calibration, shift, last_value, value):
    """Returns how far the value's range moves on this row."""
    centre = (calibration.low + calibration.high) / 2 + shift
    offset = 0 if math.isnan(last_value) else sorted([centre, last_value, value])[1] - centre
    return params.drift_rate * offset


class ReferenceField:
    """One field. Its bits are numbered from 0."""

    def __init__(self, name, params, calibration):
        self.name, self.calibration, self.width = name, calibration, params.chunk_length
        self.n_buckets = params.resolutions.get(name, 100)
        self.cycle = calibration.period if name == "period" else CYCLES.get(name)
        self.labels = calibration.categories.get(name)
        self.is_periodic = self.cycle is not None
        if self.is_periodic:
            self.stride = math.ceil(4 * self.width / self.n_buckets)
            self.n_bits = self.n_buckets * self.stride
        elif self.labels is not None:
            self.n_bits = (len(self.labels) + 1) * self.width
        else:
            self.n_bits = self.n_buckets + self.width - 1

    def encode_row(self, value, change, step, time, inputs):
        """Returns the on-bits, and whether the reading was out of range."""
        if self.is_periodic:
            position = step if self.name == "period" else int(np.datetime64(time, "us").astype(int))
            bucket = math.floor(position % self.cycle / self.cycle * self.n_buckets + 0.5)
            return self.list_chunk_bits(bucket * self.stride), False
        reading = {"value": value, "change": change, **inputs}[self.name]
        if self.labels is not None:
            code = self.labels.index(reading) if reading in self.labels else len(self.labels)
            return (self.list_chunk_bits(code * self.width) if reading else set()), False
        if math.isnan(reading):
            return set(), False
        low, high = self.calibration.get_range(self.name)
        bucket = find_nearest_bucket(reading, low, high, self.n_buckets)
        return self.list_chunk_bits(bucket), not low <= reading <= high

    def list_chunk_bits(self, first):
        return {(first + i) % self.n_bits for i in range(self.width)}
