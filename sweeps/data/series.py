"""A series prepared for evaluation: its rows, its split in time and its calibration."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import cla
from cla.io.archives import File, read_archive, write_archive
from sweeps.data.schema import InferredSchema
from sweeps.data.unswept import UnsweptSeries
from sweeps.errors import reraise_as_user_error

_KIND = "stored series"


@dataclass(frozen=True, eq=False)
class Series:
    """One dataset of a sweep.

    Attributes:
        name: The dataset's name in results.
        rows: The model's input, in time order.
        truth: The values that forecasts are scored against: the clean signal, or `rows.values`.
        score_from: The index of the first target that is scored during the search.
        test_from: The index of the first held-out target; `len(rows)` when nothing is held out.
        calibration: The statistics available to a model in advance, from the warm-up rows only.
        summary: A description for the user of how the data was parsed.
        conventions: The inferred schema of a user's data; None for a generated series.
        windows: int64[window, 2], the first and last row of each labelled anomaly, or None.
        member: The series' name within a grouped file.
        unswept: On the first series of a grouped file, the file's series that are not swept.
        utc: The rows' UTC times, if the data has a time zone or offsets.
        zone: The name of that time zone.
    """

    name: str
    rows: cla.Rows
    truth: NDArray[np.float64]
    score_from: int
    test_from: int
    calibration: cla.Calibration
    summary: str
    conventions: InferredSchema | None = None
    windows: NDArray[np.int64] | None = None
    member: str | None = None
    unswept: UnsweptSeries | None = None
    utc: NDArray[np.datetime64] | None = None
    zone: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Omits `unswept` and `utc`, which only the MLflow model uses, from workers' copies."""
        return vars(self) | {"unswept": None, "utc": None}

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.rows)

    def get_overlapping_windows(self, start: int, stop: int) -> NDArray[np.int64]:
        """Returns the windows that overlap rows `start` to `stop` (exclusive), unclipped."""
        windows = np.empty((0, 2), np.int64) if self.windows is None else self.windows
        return windows[(windows[:, 1] >= start) & (windows[:, 0] < stop) & (start < stop)]

    @cached_property
    def digest(self) -> str:
        """A hash of the rows, the truth and the split, independent of the file's format."""
        content = hashlib.sha256(
            json.dumps([self.score_from, self.test_from, list(self.rows.inputs)]).encode()
        )
        for name, array in self._get_arrays().items():
            content.update(f"{name} {array.dtype.str} {len(array)}".encode())
            content.update(np.ascontiguousarray(array).view(np.uint8).data)
        return content.hexdigest()

    def save(self, path: File) -> None:
        """Writes the series as an npz file without pickles."""
        header = {
            "name": self.name,
            "score_from": self.score_from,
            "test_from": self.test_from,
            "calibration": self.calibration.model_dump(mode="json"),
            "summary": self.summary,
            "conventions": self.conventions and self.conventions.model_dump(mode="json"),
            "member": self.member,
            "zone": self.zone,
            "inputs": list(self.rows.inputs),
        }
        entries, arrays = self.unswept.to_archive() if self.unswept else ({}, {})
        if self.utc is not None:
            arrays["utc"] = self.utc
        write_archive(
            path, _KIND, header | entries, self._get_arrays() | arrays, is_compressed=False
        )

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Reads a file that `save` wrote.

        Raises:
            UserError: The file is corrupt, or a newer version wrote it.
        """
        with reraise_as_user_error(), read_archive(path, _KIND) as archive:
            header, arrays = archive.header, archive.arrays
            inputs = {name: arrays[f"input_{i}"] for i, name in enumerate(header["inputs"])}
            rows = cla.Rows(arrays["values"], arrays.get("times"), inputs)
            return cls(
                name=header["name"],
                rows=rows,
                truth=arrays.get("truth", rows.values),
                score_from=header["score_from"],
                test_from=header["test_from"],
                calibration=cla.Calibration.model_validate(header["calibration"]),
                summary=header["summary"],
                conventions=header["conventions"] and InferredSchema(**header["conventions"]),
                windows=arrays.get("windows"),
                member=header.get("member"),
                unswept=UnsweptSeries.from_archive(header, arrays),
                utc=arrays.get("utc"),
                zone=header.get("zone"),
            )

    def _get_arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {"values": self.rows.values}
        if self.rows.times is not None:
            arrays["times"] = self.rows.times
        if self.windows is not None:
            arrays["windows"] = self.windows
        # Compared by content, since a copy sent to a worker may no longer share the array.
        if not np.array_equal(self.truth, self.rows.values, equal_nan=True):
            arrays["truth"] = self.truth
        # Keyed by index, because a column name may be invalid as a zip entry name.
        return arrays | {f"input_{i}": array for i, array in enumerate(self.rows.inputs.values())}
