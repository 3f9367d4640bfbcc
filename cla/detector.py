"""Online anomaly detection."""

from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cla.anomaly.alarms import NO_ALARM, DetectorState, score_rows
from cla.anomaly.burst_rate import BurstRateSignal
from cla.anomaly.calibration import DetectorCalibration
from cla.calibration.seasons import MAX_PERIOD, get_timestamps
from cla.fields import VALUE_PARSER
from cla.io.archives import File, array_to_stream, read_archive, serialise_model, write_archive
from cla.io.exports import build_detector_options, read_configs
from cla.io.state_dict import StateDictReader, flatten_dict
from cla.params.detector import MIN_WARM_UP, SIGNALS, WARM_UP, DetectorParams
from cla.predictor import Predictor
from cla.rows import Detection, Rows

_KIND = "saved detector"
_MAX_WARM_UP = 10**6
_SIGNAL_NAMES = np.array([*SIGNALS, ""])  # `NO_ALARM` (-1) indexes the empty string.


class DetectionRow(NamedTuple):
    """One row of a `Detection`."""

    score: float
    alarm: bool
    signal: str


class Detector:
    """Scores each row causally, and raises one alarm per incident.

    Results do not depend on how the rows are split into calls, or on saving and loading.

    Args:
        warm_up: The number of initial values that are used for calibration. They score 0.
        warm_up_rows: If given, `warm_up` is the number of values in this many initial rows, and at
            least 20. A sweep defines its warm-up in this way.
        period: The number of rows in a cycle. By default a day, or else detected in the warm-up.
        **params: Fields of `cla.DetectorParams`, such as `threshold`.

    Example:
        >>> detection = Detector(warm_up=100).run([1, 2, 3] * 100 + [9])
        >>> detection.alarms.nonzero()[0].tolist(), str(detection.signals[-1])
        ([300], 'range')
    """

    def __init__(
        self,
        *,
        warm_up: int = WARM_UP,
        warm_up_rows: int | None = None,
        period: int | None = None,
        **params: Any,
    ) -> None:
        warm_up = warm_up if warm_up_rows is None else warm_up_rows
        for name, value, low, high in [
            (
                "warm_up" if warm_up_rows is None else "warm_up_rows",
                warm_up,
                MIN_WARM_UP,
                _MAX_WARM_UP,
            ),
            ("period", 2 if period is None else period, 2, MAX_PERIOD),
        ]:
            if not (isinstance(value, int | np.integer) and low <= value <= high):
                raise ValueError(
                    f"{name} is {value!r} but must be an integer from {low} to {high:,}"
                )
        self._params = DetectorParams.model_validate(params)
        self._warm_up, self._period = int(warm_up), period and int(period)
        self._warm_up_rows = warm_up_rows and int(warm_up_rows)
        self._calibration: DetectorCalibration | None = None
        # Values, timestamps and row indices, buffered until the warm-up is complete.
        self._buffered: list[tuple[np.ndarray, ...]] = []
        self._n_rows = self._n_values = 0
        self._has_times: bool | None = None
        self._last = (-1, -1, 0)  # The row index, position and timestamp of the last value.

    @classmethod
    def from_config(
        cls, path: str | PathLike[str], *, dataset: str | None = None, **options: Any
    ) -> Self:
        """Builds an untrained detector from the best config of an export.

        Args:
            path: The export.
            dataset: The dataset whose warm-up and period apply. By default, the median warm-up.
            **options: Replace the exported keywords.
        """
        config = read_configs(path)[0]
        if config["model"] != "detector":
            raise ValueError(f"model in {path} is {config['model']!r} but must be 'detector'")
        return cls(**build_detector_options(config, dataset, options))

    @property
    def params(self) -> DetectorParams:
        """The detector's parameters."""
        return self._params

    @property
    def n_warm_up_left(self) -> int:
        """The number of further values needed before an alarm is possible."""
        return max(self._warm_up - self._n_values, 0)

    def step(self, value: float, *, time: Any = None) -> DetectionRow:
        """Reads one row. A missing value is NaN."""
        detection = self.run(
            [VALUE_PARSER.parse_value(value)], times=None if time is None else [time]
        )
        return DetectionRow(*(column.item() for column in detection))

    def run(self, values: ArrayLike, *, times: ArrayLike | None = None) -> Detection:
        """Reads many rows, as `step` does. Either all of a series' rows have times, or none."""
        return self.trace(Rows(values, times))  # type: ignore[arg-type]

    def trace(self, rows: Rows) -> Detection:
        """Reads many rows."""
        values = VALUE_PARSER.parse_array(rows.values)
        scores, causes = np.where(np.isnan(values), np.nan, 0), np.full(len(rows), NO_ALARM)
        present = np.flatnonzero(~np.isnan(values))
        if len(present):
            timestamps = self._get_timestamps(rows[present] if len(present) < len(rows) else rows)
        if self._warm_up_rows and self._n_rows < self._warm_up_rows:
            missing_count = int(np.isnan(values[: self._warm_up_rows - self._n_rows]).sum())
            self._warm_up = max(self._warm_up - missing_count, MIN_WARM_UP)
        if len(present):
            detection = self._process_values(values[present], timestamps, self._n_rows + present)
            scores[present], causes[present] = (column[-len(present) :] for column in detection)
        self._n_rows += len(rows)
        return Detection(scores, causes != NO_ALARM, _SIGNAL_NAMES[causes])

    def discard_trailing_missing(self) -> None:
        """Undoes the rows without a value that were read after the last value."""
        last_index = int(self._buffered[-1][2][-1]) if self._buffered else self._last[0]
        self._n_rows = last_index + 1

    def _get_timestamps(self, rows: Rows) -> np.ndarray:
        has_times = rows.times is not None
        if self._has_times not in (None, has_times):
            raise ValueError(
                f"times is {'given' if has_times else 'absent'}, unlike in earlier calls"
            )
        timestamps = (
            get_timestamps(rows, "the clock") if has_times else np.zeros(len(rows), np.int64)
        )
        self._has_times = has_times
        return timestamps

    def _process_values(self, *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns scores and causes whose last entries belong to the values in `columns`."""
        self._n_values += (n_new := len(columns[0]))
        if self._calibration is None:
            self._buffered.append(columns)
            if self.n_warm_up_left:
                return np.zeros(n_new), np.full(n_new, NO_ALARM)
            columns = tuple(map(np.concatenate, zip(*self._buffered, strict=True)))
            self._buffered = []
            self._initialise_state(
                self._fit_calibration(*(column[: self._warm_up] for column in columns))
            )
            self._last = (int(columns[2][0]) - 1, -1, int(columns[1][0]))
        return self._score_values(*columns)

    def _fit_calibration(
        self, values: np.ndarray, timestamps: np.ndarray, row_indices: np.ndarray
    ) -> DetectorCalibration:
        if self._has_times:
            return DetectorCalibration.fit(
                Rows(values, timestamps.view("datetime64[us]")), self._period
            )
        # Missing rows keep their positions, up to a limit, so that a cycle can be detected.
        positions = np.cumsum(np.diff(row_indices, prepend=row_indices[0]).clip(max=self._warm_up))
        padded = np.full(min(positions[-1] + 1, 10 * self._warm_up), np.nan)
        padded[positions[positions < len(padded)]] = values[positions < len(padded)]
        return DetectorCalibration.fit(Rows(padded), self._period)

    def _initialise_state(self, calibration: DetectorCalibration) -> None:
        params, self._calibration = self._params, calibration
        self._state = DetectorState(
            params, self._warm_up, calibration.season.n_slots if calibration.season else 0
        )
        self._burst_signal = BurstRateSignal(params.cla_rows) if params.cla_weight else None

    def _score_values(
        self, values: np.ndarray, timestamps: np.ndarray, row_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self._calibration
        calibration, (row_index, position, time) = self._calibration, self._last
        steps = np.maximum(
            np.diff(row_indices, prepend=row_index),
            calibration.count_steps(np.append(time, timestamps)),
        )
        positions, values = position + np.cumsum(steps), calibration.scale_values(values)
        self._last = (int(row_indices[-1]), int(positions[-1]), int(timestamps[-1]))
        bursts = (
            self._burst_signal.measure_rows(positions, values)
            if self._burst_signal
            else values * np.nan
        )
        scores, causes = np.empty(len(values)), np.empty(len(values), np.int64)
        slots = calibration.count_slots(timestamps, positions)
        score_rows(self._state, positions, slots, values, bursts, scores, causes)
        return scores, causes

    def size(self) -> dict[str, int]:
        """Returns the numbers of `synapses` and `segments` in the detector's CLA."""
        burst_signal = self._calibration and self._burst_signal
        return burst_signal.model.size() if burst_signal else {"synapses": 0, "segments": 0}

    def save(self, file: File) -> None:
        """Writes its whole state to a path or a binary file, as .npz."""
        header = {
            "options": {"warm_up": self._warm_up, "period": self._period}
            | self._params.to_flat_dict(),
            "warm_up_rows": self._warm_up_rows,
            "setting": self._calibration and self._calibration.model_dump(mode="json"),
            "progress": [self._n_rows, self._n_values, self._has_times, *self._last],
        }
        state_dict: dict[str, Any] = {}
        if self._buffered:
            columns = map(np.concatenate, zip(*self._buffered, strict=True))
            state_dict["waiting"] = dict(zip(("values", "clock", "numbers"), columns, strict=True))
        if self._calibration:
            state_dict["watch"] = self._state.get_state_dict()
            if burst_signal := self._burst_signal:
                state_dict["surprise"] = burst_signal.blocks.get_state_dict() | {
                    "last_block": burst_signal.last_block,
                    "model": serialise_model(burst_signal.model),
                }
        write_archive(file, _KIND, header, flatten_dict(state_dict))

    @classmethod
    def load(cls, file: File) -> Self:
        """Reads a saved detector, which continues exactly as the original would.

        Raises:
            ValueError: The file is not a saved detector, is corrupt, or has a newer format.
        """
        with read_archive(file, _KIND) as archive:
            header, arrays, saved = archive.header, archive.arrays, StateDictReader(archive.arrays)
            detector = cls(**header["options"])
            detector._warm_up_rows = header.get("warm_up_rows")
            detector._n_rows, detector._n_values, detector._has_times, *last = header["progress"]
            detector._last = (int(last[0]), int(last[1]), int(last[2]))
            if header["setting"]:
                detector._initialise_state(DetectorCalibration.model_validate(header["setting"]))
                detector._state.load_state_dict(saved["watch"])
                if burst_signal := detector._burst_signal:
                    burst_signal.blocks.load_state_dict(saved["surprise"])
                    burst_signal.last_block = int(saved["surprise"].read_integers("last_block", ()))
                    burst_signal.model = Predictor.load(array_to_stream(arrays["surprise.model"]))
            elif detector._n_values:
                shape = (detector._n_values,)
                buffered = saved["waiting"]
                timestamps = arrays["waiting.clock"].astype(np.int64).reshape(shape)
                detector._buffered = [
                    (
                        buffered.read_floats("values", shape),
                        timestamps,
                        buffered.read_integers("numbers", shape),
                    )
                ]
        return detector
