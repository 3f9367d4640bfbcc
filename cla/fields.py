"""The input fields: the signal that each reads from a row, and its division into buckets."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cla.calibration import Calibration
from cla.calibration.seasons import CYCLE_MICROSECONDS, get_timestamps
from cla.column_parsing import NO_TIME, ColumnParser, parse_time
from cla.params import Params
from cla.rows import Rows

# The kernels receive a row as these signals, followed by one per input column. They compute CHANGE
# and ROW themselves. CLOCK is in microseconds since 1970. The signal of a known input is its value
# at the first target. After those, each known input has its current value and its value at every
# target.
VALUE, CHANGE, ROW, CLOCK, FIRST_COLUMN = range(5)

VALUE_PARSER = ColumnParser("value")

_DEFAULT_RESOLUTION = 100
_MIN_CHUNKS_IN_CYCLE = 4


class Field(NamedTuple):
    """The encoding of one signal as bits.

    Attributes:
        signal: The index of the signal.
        low: The value of the first bucket.
        span: The distance from `low` to the last bucket, or a periodic field's cycle length.
        n_buckets: The resolution.
        stride: The offset in bits between the chunks of adjacent buckets. The chunks of categories
            do not overlap.
        is_periodic: Whether the last bucket is adjacent to the first.
    """

    signal: int
    low: float
    span: float
    n_buckets: int
    stride: int = 1
    is_periodic: bool = False

    def count_bits(self, chunk_length: int) -> int:
        """Returns the length of its bit string."""
        if self.is_periodic:
            return self.n_buckets * self.stride
        return (self.n_buckets - 1) * self.stride + chunk_length


class FieldReader:
    """Converts rows to the kernels' signals.

    Attributes:
        fields: The enabled fields, in the order of `params.used_fields`.
        n_signals: The number of signals in a row.
        known: For each enabled known input, the index of the first of its additional signals.
        needs_context: Whether any field needs a row's time or input columns.
    """

    def __init__(self, params: Params, calibration: Calibration) -> None:
        for name in params.used_fields:
            if name not in calibration.fields:
                raise ValueError(
                    f"shares.{name} is {params.shares[name]} but the series has no such field; "
                    f"it has {', '.join(calibration.fields)}"
                )
        self._columns = [name for name in params.used_fields if name in calibration.columns]
        self._calendar = [name for name in params.used_fields if name in CYCLE_MICROSECONDS]
        if params.has_linear_part:
            self._calendar += [s.field for s in calibration.seasons if s.field != "period"]
        self._parsers = list(
            enumerate(map(calibration.create_column_parser, self._columns), FIRST_COLUMN)
        )
        self.fields = [self._create_field(name, params, calibration) for name in params.used_fields]
        self._n_steps = len(params.horizons)
        self.n_signals, self.known = FIRST_COLUMN + len(self._columns), {}
        for name in (name for name in self._columns if name in calibration.known):
            self.known[name] = self.n_signals
            self.n_signals += 1 + self._n_steps
        self.needs_context = bool(self._columns or self._calendar)

    def _create_field(self, name: str, params: Params, calibration: Calibration) -> Field:
        n_buckets = params.resolutions.get(name, _DEFAULT_RESOLUTION)
        if name == "period" or name in CYCLE_MICROSECONDS:
            signal = ROW if name == "period" else CLOCK
            cycle = CYCLE_MICROSECONDS.get(name) or calibration.period or 1
            stride = math.ceil(_MIN_CHUNKS_IN_CYCLE * params.chunk_length / n_buckets)
            return Field(signal, 0, cycle, n_buckets, stride, is_periodic=True)
        if name in self._columns:
            signal = FIRST_COLUMN + self._columns.index(name)
        else:
            signal = VALUE if name == "value" else CHANGE
        if name in calibration.categories:
            n_labels = len(calibration.categories[name])
            return Field(signal, 0, max(n_labels, 1), n_labels + 1, params.chunk_length)
        low, high = calibration.get_range(name)
        return Field(signal, low, high - low, n_buckets)

    def read_rows(self, rows: Rows) -> np.ndarray:
        """Returns the signals of `rows`, as float64[row, signal]."""
        signals = np.zeros((len(rows), self.n_signals))
        signals[:, VALUE] = VALUE_PARSER.parse_array(rows.values)
        if self._calendar:
            signals[:, CLOCK] = get_timestamps(rows, self._calendar[0])
        for signal, parser in self._parsers:
            signals[:, signal] = parser.parse_array(parser.get_entry(rows.inputs))
            if parser.name in self.known:
                self._read_known(signals, signal, parser, rows.known)
        return signals

    def read_context(
        self,
        signals: np.ndarray,
        time: Any,
        inputs: Mapping[str, Any] | None,
        known: Mapping[str, Any] | None,
    ) -> None:
        """Writes one row's time and inputs into `signals`, without the overhead of `Rows`."""
        if self._calendar:
            if (timestamp := parse_time(time)) == NO_TIME:
                raise ValueError(f"the model follows {self._calendar[0]}, so time must be given")
            signals[CLOCK] = float(timestamp)
        for signal, parser in self._parsers:
            signals[signal] = parser.parse_value(parser.get_entry(inputs))
            if parser.name in self.known:
                self._read_known(signals[None], signal, parser, known)

    def _read_known(
        self,
        signals: np.ndarray,
        signal: int,
        parser: ColumnParser,
        known: Mapping[str, Any] | None,
    ) -> None:
        entries, first = np.asarray(parser.get_entry(known, "known")), self.known[parser.name]
        if entries.size != len(signals) * self._n_steps:
            raise ValueError(
                f"known {parser.name} has {entries.size} values but must have one per forecast "
                f"({len(signals) * self._n_steps})"
            )
        at_targets = parser.parse_array(entries.reshape(len(signals), self._n_steps))
        signals[:, first] = signals[:, signal]
        signals[:, first + 1 : first + 1 + self._n_steps] = at_targets
        signals[:, signal] = at_targets[:, 0]
