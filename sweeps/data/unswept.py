"""The series of a grouped file that a sweep stores for its MLflow model but does not evaluate."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import cla

if TYPE_CHECKING:
    from sweeps.data.parsed import ParsedSeries


@dataclass(frozen=True, eq=False)
class UnsweptSeries:
    """Series that are too short, constant, or beyond the limit on a sweep's series.

    Attributes:
        row_counts: The length of each series, by name.
        rows: All series, concatenated in that order.
        utc: The instants of `rows`, if the file has a time zone or offsets.
    """

    row_counts: Mapping[str, int]
    rows: cla.Rows
    utc: np.ndarray | None = None

    @classmethod
    def from_series(cls, all_series: Sequence[ParsedSeries]) -> Self | None:
        """Concatenates series of one file, or returns None if `all_series` is empty."""
        if not (parts := [series.rows for series in all_series]):
            return None
        rows = cla.Rows(
            np.concatenate([part.values for part in parts]),
            None if parts[0].times is None else np.concatenate([part.times for part in parts]),
            {key: np.concatenate([part.inputs[key] for part in parts]) for key in parts[0].inputs},
        )
        timelines = [series.timeline for series in all_series if series.timeline]
        utc = timelines[0].concatenate_with(*timelines[1:]).utc if timelines else None
        return cls({str(series.name): len(series.rows) for series in all_series}, rows, utc)

    @classmethod
    def from_archive(cls, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Self | None:
        """Returns the series in an archive that `Series.save` wrote, or None if it has none."""
        if not header.get("unswept"):
            return None
        inputs = {name: arrays[f"unswept_input_{i}"] for i, name in enumerate(header["inputs"])}
        rows = cla.Rows(arrays["unswept_values"], arrays.get("unswept_times"), inputs)
        return cls(dict(header["unswept"]), rows, arrays.get("unswept_utc"))

    def to_archive(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns the header entries and the arrays that `from_archive` reads."""
        arrays = {f"unswept_input_{i}": array for i, array in enumerate(self.rows.inputs.values())}
        arrays["unswept_values"] = self.rows.values
        if self.rows.times is not None:
            arrays["unswept_times"] = self.rows.times
        if self.utc is not None:
            arrays["unswept_utc"] = self.utc
        return {"unswept": list(self.row_counts.items())}, arrays

    def iterate_series(self) -> Iterator[tuple[str, cla.Rows, np.ndarray | None]]:
        """Yields the name, the rows and the `utc` of each series."""
        offsets = itertools.pairwise(itertools.accumulate(self.row_counts.values(), initial=0))
        for name, (start, stop) in zip(self.row_counts, offsets, strict=True):
            yield name, self.rows[start:stop], None if self.utc is None else self.utc[start:stop]
