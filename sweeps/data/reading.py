"""Parses a user's data into time-ordered series, inferring each option that is not set."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import cla
from sweeps.data import groups
from sweeps.data.limits import check_size
from sweeps.data.parsed import ParsedDataset, ParsedSeries
from sweeps.data.read.categories import read_categories
from sweeps.data.read.numbers import read_numbers
from sweeps.data.read.numeric_times import NUMERIC_FORMATS
from sweeps.data.read.table import Table
from sweeps.data.schema import InferredSchema
from sweeps.data.sniff import ambiguity_checks
from sweeps.data.sniff.annotations import drop_labelled_rows
from sweeps.data.sniff.decimal import guess_decimal
from sweeps.data.sniff.kinds import classify_column
from sweeps.data.sniff.time_columns import guess_time_columns
from sweeps.data.sniff.time_formats import read_times
from sweeps.data.sniff.value_column import guess_value_column
from sweeps.data.sorting import sort_rows
from sweeps.data.sources import COUNTER, EXCEL_SUFFIXES, DataFile
from sweeps.data.spacing import find_spacing
from sweeps.data.tables import read_table
from sweeps.data.timeline import Timeline
from sweeps.errors import UserError
from sweeps.formatting import format_list, quote_value

RowCounter = Callable[[int, Timeline | None], int]


def read_dataset(
    source: DataFile,
    data: Any = None,
    *,
    previous_schema: InferredSchema | None = None,
    count_visible_rows: RowCounter = lambda row_count, _: row_count,
) -> ParsedDataset:
    """Reads a file or data in memory.

    Args:
        source: The file and its options.
        data: A DataFrame, Series or array, when the source has no path.
        previous_schema: The schema inferred from earlier data of the same series.
        count_visible_rows: Maps a series' row count and times to the number of rows that are not
            held out. Held-out values do not affect inference.

    Raises:
        UserError: The data cannot be read, or is ambiguous.
    """
    previous_schema = previous_schema or InferredSchema()
    table, options = read_table(source, data, previous_schema)
    _apply_stored_header(table, previous_schema)
    groups.apply_where_filter(table, source, previous_schema)
    check_size(table.origin, n_rows=len(table.frame))
    return _TableParser(table, source, options, previous_schema).parse_table(count_visible_rows)


class _TableParser:
    """Assigns roles to the columns of `table`, sorts its rows, and parses its cells.

    Args:
        source: The options that the user set.
        options: `source` with the inferred options so far. Each step adds its own.
    """

    def __init__(
        self, table: Table, source: DataFile, options: DataFile, previous_schema: InferredSchema
    ) -> None:
        self._table, self._options, self._previous_schema = table, options, previous_schema
        self._source = source.replace(inputs=(*source.inputs, *source.known))
        self._time_columns = self._find_time_columns()
        if table.preamble is not None:
            row_count = len(table.frame)
            drop_labelled_rows(table, self._time_columns)
            if len(table.frame) < row_count:  # Their labels may have affected the guess.
                self._time_columns = self._find_time_columns()
        self._group_columns = groups.find_group_columns(table, source)
        self._input_columns = {
            self._get_input_name(requested): table.find_column(requested)
            for requested in self._source.inputs
        }

    def parse_table(self, count_visible_rows: RowCounter) -> ParsedDataset:
        table = self._table
        timeline, spans = self._sort_rows()
        span = self._select_inference_rows(timeline, spans, count_visible_rows)
        sample = replace(table, frame=table.frame.iloc[span])
        sample_times = timeline[span] if timeline else None
        column = self._find_value_column(sample, sample_times)
        self._check_ambiguities(sample, sample_times, column)
        # One series of several may contain neither a decimal mark nor a rare label.
        schema = self._infer_schema(table if self._group_columns else sample, sample_times, column)
        self._options = self._options.replace(column=column, decimal=schema.decimal)
        self._note_unused_columns_and_options(timeline, column)

        rows = self._parse_rows(timeline, column, schema.categories)
        known = tuple(dict.fromkeys(map(self._get_input_name, self._source.known)))
        all_rows = ParsedSeries(
            None, table.origin, rows, timeline, schema, known, table.frame.index, table.row_noun
        )
        series = [all_rows]
        if self._group_columns:
            series = [
                replace(all_rows[span], name=n, origin=f"{table.origin}, series {quote_value(n)}")
                for n, span in spans.items()
            ]
        return ParsedDataset(table.origin, series, self._options, table.notes)

    def _find_time_columns(self) -> list[str]:
        table, source, requested = self._table, self._source, self._source.time_column
        if table.frame.empty:
            raise UserError(f"{table.origin} has no rows of data")
        if requested is None:
            keys = table.find_columns(source.group_by)
            longest = groups.select_longest_series(table, keys) if keys else table
            source = source.replace(inputs=(*source.inputs, *keys))
            return guess_time_columns(longest, source, self._previous_schema)
        if requested is False:
            return []
        return table.find_columns(requested if isinstance(requested, tuple) else [requested])

    def _get_input_name(self, requested: str | int) -> str:
        """Returns an input's name as written in the spec, which `shares` refers to."""
        if isinstance(requested, str):
            return requested
        if requested <= len(self._previous_schema.columns):
            return self._previous_schema.columns[requested - 1]
        return self._table.find_column(requested)

    def _sort_rows(self) -> tuple[Timeline | None, groups.Spans]:
        """Parses the times, and sorts the table by series and time."""
        table, names, times = self._table, self._time_columns, None
        self._options = self._options.replace(time_column=False)
        if names:
            times, self._options = read_times(table, names, self._options, self._previous_schema)
        timeline, spans, unordered_line = sort_rows(table, self._group_columns, times)
        if unordered_line and self._source.time_column is None:
            ambiguity_checks.check_sort_order(table, names, self._options, unordered_line)
        return timeline, spans

    def _select_inference_rows(
        self, timeline: Timeline | None, spans: groups.Spans, count_visible_rows: RowCounter
    ) -> slice:
        """Returns the rows of the longest series that are not held out."""
        span = max(spans.values(), key=lambda span: span.stop - span.start)
        try:
            row_count = count_visible_rows(span.stop - span.start, timeline and timeline[span])
        except UserError:
            if self._group_columns:  # A series that cannot be split is excluded later.
                return span
            raise
        return slice(span.start, span.start + row_count)

    def _find_value_column(self, sample: Table, times: Timeline | None) -> str:
        source = self._source
        reserved = [*self._time_columns, *self._input_columns.values(), *self._group_columns]
        if source.column is None:
            return guess_value_column(sample, source, self._previous_schema, reserved, times)
        if (column := sample.find_column(source.column)) in reserved:
            raise UserError(
                f"{sample.origin}: column {quote_value(column)} is also the time, an input or a "
                "group"
            )
        return column

    def _check_ambiguities(self, sample: Table, times: Timeline | None, column: str) -> None:
        source, time_columns = self._source, self._time_columns
        used_columns = [column, *self._input_columns.values(), *self._group_columns]
        is_time_inferred = source.time_column is None and not self._previous_schema.column
        if time_columns and source.header_line is None:
            ambiguity_checks.check_preamble(self._table, time_columns[0], column)
        if times:
            are_years = is_time_inferred and self._options.time_format == "year"
            ambiguity_checks.check_duplicate_times(
                sample, times, time_columns, used_columns, are_years=are_years
            )
        elif is_time_inferred and not time_columns:
            ambiguity_checks.check_row_direction(sample, used_columns)

    def _infer_schema(self, sample: Table, times: Timeline | None, column: str) -> InferredSchema:
        source, options, previous = self._source, self._options, self._previous_schema
        categories, numeric_columns = [], [column]
        for name, input_column in self._input_columns.items():
            if previous.column:
                is_categorical = name in previous.categories
            else:
                kind = classify_column(sample.frame[input_column], source.missing)
                is_categorical = kind not in ("number", "missing")
            if is_categorical:
                categories.append(name)
            else:
                numeric_columns.append(input_column)
        return InferredSchema(
            columns=tuple(sample.names),
            column=column,
            time_columns=tuple(self._time_columns),
            categories=tuple(categories),
            separator=sample.separator,
            decimal=source.decimal or guess_decimal(sample, numeric_columns, source, previous),
            date_order=options.date_order or previous.date_order,
            time_format=options.time_format if options.time_format in NUMERIC_FORMATS else None,
            periods_per_day=options.periods_per_day,
            spacing=find_spacing(times) if times else None,
        )

    def _parse_rows(
        self, timeline: Timeline | None, column: str, categories: tuple[str, ...]
    ) -> cla.Rows:
        inputs: dict[str, np.ndarray] = {}
        for name, input_column in self._input_columns.items():
            read_column = read_categories if name in categories else read_numbers
            inputs[name] = read_column(self._table, input_column, self._options)
        values = read_numbers(self._table, column, self._options)
        return cla.Rows(values, timeline.local if timeline else None, inputs)

    def _note_unused_columns_and_options(self, timeline: Timeline | None, column: str) -> None:
        """An unused option is no error, since `predict` may read another file format."""
        table, source = self._table, self._source
        used = [column, *self._time_columns, *self._input_columns.values(), *self._group_columns]
        if unused := [name for name in table.names if name not in used]:
            table.notes.append(f"columns not used: {format_list(unused)}")
        is_text = table.row_noun == "line"
        is_workbook = bool(source.path and source.path.suffix.lower() in EXCEL_SUFFIXES)
        applies = {
            **dict.fromkeys(["separator", "encoding"], is_text),
            "header_line": is_text or is_workbook,
            "sheet": is_workbook,
            "decimal": is_text or not table.frame.select_dtypes("str").empty,
            "date_order": timeline and not source.time_format,
            "time_format": timeline or source.time_format == COUNTER,
            "periods_per_day": timeline,
            "time_zone": timeline and timeline.utc is not None,
        }
        explicit_options = source.model_dump(exclude_defaults=True)
        if unused := [name for name in explicit_options if not applies.get(name, True)]:
            table.notes.append(f"options without effect on this data: {', '.join(unused)}")


def _apply_stored_header(table: Table, schema: InferredSchema) -> None:
    """Names the columns of a table without a header: all of `schema`'s, or those that it reads."""
    if schema.column and not table.has_header:
        for header in (schema.columns, (*schema.time_columns, schema.column), (schema.column,)):
            if len(header) == len(table.names):
                table.frame.columns = list(header)
                return
