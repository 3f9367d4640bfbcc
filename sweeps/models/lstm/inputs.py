"""Encodes the CLA's input fields as the LSTM's features, scaled to about [-1, 1]."""

from collections.abc import Sequence

import numpy as np

from cla import Calibration, Rows
from cla.calibration.seasons import CYCLE_MICROSECONDS, get_timestamps

# One sine and cosine determine a phase, but a sharp daily profile is learned sooner from more.
_HARMONICS = np.arange(1, 5)
# An input column is linear up to half its calibrated range outside that range, which is [-1, 1].
_LINEAR_LIMIT = 2.0


class InputEncoder:
    """Encodes consecutive rows. A missing number is replaced by the last one known.

    Attributes:
        n_rows: Rows encoded so far.
        last_values: float64[n_fields + 1], the last known number of each field, then of the series.
    """

    def __init__(self, fields: Sequence[str], calibration: Calibration) -> None:
        for field in fields:
            if field not in calibration.fields:
                known = ", ".join(calibration.fields)
                raise ValueError(f"shares.{field} is above 0 but the series' fields are {known}")
        self._fields = fields
        self._calibration = calibration
        self.n_rows = 0
        self.last_values = np.full(len(fields) + 1, np.nan)

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return sum(map(self._count_features, self._fields))

    def encode_rows(self, rows: Rows) -> np.ndarray:
        """Returns float32[len(rows), n_features] for the next rows, which must not be empty."""
        filled_values = _fill_forward(rows.values, self.last_values[-1])
        numbers = {"value": rows.values, "change": rows.values - filled_values[:-1]}
        columns = []
        for index, field in enumerate(self._fields):
            if field == "period" or field in CYCLE_MICROSECONDS:
                angles = 2 * np.pi * np.outer(self._compute_phases(field, rows), _HARMONICS)
                columns += [np.sin(angles), np.cos(angles)]
            elif field in self._calibration.categories:
                codes = self._parse_input(rows, field)
                n_labels = len(self._calibration.categories[field])
                columns.append(codes[:, None] == (np.arange(n_labels) if n_labels else [-1]))
            else:
                raw_values = numbers[field] if field in numbers else self._parse_input(rows, field)
                filled = _fill_forward(raw_values, self.last_values[index])[1:]
                self.last_values[index] = filled[-1]
                centre, radius = get_centre_and_radius(self._calibration, field)
                scaled = np.nan_to_num((filled - centre) / radius)
                is_limited = field not in numbers and self._calibration.limits_inputs
                columns.append(_saturate_input(scaled) if is_limited else scaled)
        self.last_values[-1] = filled_values[-1]
        self.n_rows += len(rows)
        return np.column_stack(columns).astype(np.float32)

    def _parse_input(self, rows: Rows, field: str) -> np.ndarray:
        column = self._calibration.create_column_parser(field)
        is_known = field in self._calibration.known
        return column.parse_array(
            column.get_entry(rows.known, "known") if is_known else column.get_entry(rows.inputs)
        )

    def _count_features(self, field: str) -> int:
        if field == "period" or field in CYCLE_MICROSECONDS:
            return 2 * len(_HARMONICS)
        return len(self._calibration.categories.get(field, ())) or 1

    def _compute_phases(self, field: str, rows: Rows) -> np.ndarray:
        if field == "period":
            period = self._calibration.seasons[0].period
            return (self.n_rows + np.arange(len(rows))) % period / period
        length = CYCLE_MICROSECONDS[field]
        return get_timestamps(rows, field) % length / length


def get_centre_and_radius(calibration: Calibration, field: str) -> tuple[float, float]:
    """Returns the centre and half the width of a numeric field's range."""
    low, high = calibration.get_range(field)
    return (low + high) / 2, (high - low) / 2


def _saturate_input(scaled: np.ndarray) -> np.ndarray:
    """Compresses magnitudes above `_LINEAR_LIMIT` smoothly, to at most 1 more than that."""
    excess = np.maximum(np.abs(scaled) - _LINEAR_LIMIT, 0)
    return scaled.clip(-_LINEAR_LIMIT, _LINEAR_LIMIT) + np.sign(scaled) * excess / (1 + excess)


def _fill_forward(numbers: np.ndarray, initial_value: float) -> np.ndarray:
    """Returns `initial_value`, then the numbers with each gap filled from the last finite one."""
    joined = np.concatenate([[initial_value], numbers])
    return joined[np.maximum.accumulate(np.isfinite(joined) * np.arange(len(joined)))]
