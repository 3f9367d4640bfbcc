"""The result of parsing a user's data: a list of series."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

import cla
from sweeps.data.schema import InferredSchema
from sweeps.data.sources import DataFile
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError
from sweeps.formatting import quote_value


@dataclass(frozen=True)
class ParsedSeries:
    """One series of a user's data.

    Attributes:
        name: The series' `group_by` cells, or None if the data is not grouped.
        origin: The name of the series in messages.
        rows: The rows in time order.
        timeline: The rows' times with their zone, or None.
        schema: The inferred schema, which all series of a dataset share.
        known: The names of the inputs that are known ahead.
        lines: Each row's line or row number in the source.
        row_noun: The term for a row in messages: `line` or `row`.
        previous_time: The time of the preceding row, if `rows` continue a series.
    """

    name: str | None
    origin: str
    rows: cla.Rows
    timeline: Timeline | None
    schema: InferredSchema
    known: tuple[str, ...]
    lines: pd.Index
    row_noun: str = "row"
    previous_time: Timeline | None = None

    def __getitem__(self, span: slice) -> Self:
        timeline = None if self.timeline is None else self.timeline[span]
        return replace(self, rows=self.rows[span], timeline=timeline, lines=self.lines[span])

    def format_location(self, row: int) -> str:
        """Returns the origin and line number of the row at index `row`, for a message."""
        return f"{self.origin}, {self.row_noun} {self.lines[row]}"

    def count_to_last_value(self) -> int:
        """Returns the row count, excluding trailing rows without a value."""
        has_value = ~np.isnan(self.rows.values)
        return len(has_value) - int(has_value[::-1].argmax()) if has_value.any() else 0

    def check_known_inputs(self, stop: int) -> None:
        """Raises `UserError` if a numeric `known` input is missing in a row before `stop`."""
        for name in set(self.known) - set(self.schema.categories):
            if (is_blank := np.isnan(self.rows.inputs[name][:stop])).any():
                raise UserError(
                    f"{self.format_location(int(is_blank.argmax()))}: {quote_value(name)} is known "
                    "ahead, but has no value there. Fill it in, with 0 for none"
                )


@dataclass(frozen=True)
class ParsedDataset:
    """A user's data after parsing.

    Attributes:
        origin: The name of the data in messages.
        series: At least one series, in order of first appearance.
        options: The source with every inferred option set explicitly.
        notes: Messages for the user about what was skipped or reordered.
    """

    origin: str
    series: list[ParsedSeries]
    options: DataFile
    notes: list[str]
