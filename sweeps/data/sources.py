"""The entries of a spec's `datasets`. Avoids slow imports, so that validation fails quickly."""

import codecs
import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from cla.io.files import is_regular_file
from cla.params.base import CaselessChoices, match_case
from cla.validation_errors import format_validation_error
from sweeps.data.synthetic_spec import GENERATED_SERIES, SyntheticDatasetSpec
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.formatting import quote_value

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
PARQUET_SUFFIXES = (".parquet", ".pq")
EXCEL_SUFFIXES = (".xlsx", ".xlsm")
DATA_SUFFIXES = (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, *EXCEL_SUFFIXES, ".npy")

COUNTER = "counter"
"""The time format of numbers that order the rows but are not timestamps."""
_NAMED_TIME_FORMATS = (
    *("epoch_s", "epoch_ms", "epoch_us", "epoch_ns", "excel", "year", "year_week", COUNTER),
)

Position = Annotated[StrictInt, Field(ge=1)]


class DataFile(CaselessChoices):
    """A user's own series: a file, or data in memory when there is no path."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: Path | None = Field(
        None, description="The file, relative to the spec; or a glob of files."
    )
    name: str | None = Field(None, min_length=1, description="Its name in results.")
    column: str | Position | None = Field(
        None,
        description="The column to forecast, by name or by position from 1. By default the only "
        "measurement.",
    )
    time_column: str | Position | Literal[False] | tuple[str | Position, ...] | None = Field(
        None,
        description="The column of timestamps, a list of columns that hold their parts, "
        "or `false` to take the rows in the file's order.",
    )
    inputs: tuple[str | Position, ...] = Field(
        (), description="Other columns, of numbers or categories, that a model may read."
    )
    known: tuple[str | Position, ...] = Field(
        (),
        description="Inputs that are known ahead, such as promotions. They are read at a "
        "forecast's target.",
    )
    group_by: tuple[str | Position, ...] = Field(
        (), description="The column, or columns, whose cells tell several stacked series apart."
    )
    where: dict[str, str] = Field(
        {},
        description="Keeps the rows with these cells, to pick one of several stacked series: "
        "`{store: A}`.",
    )
    period: int | None = Field(None, ge=2, le=10**7, description="The length of a season in rows.")
    test_from: Position | str | None = Field(
        None,
        description="Where the held-out rows start: the number of rows before them, or an ISO "
        "time. By default after 80%.",
    )
    labels: str | None = Field(
        None,
        min_length=1,
        description="Its anomalies: NAB's kind of `.json` file, or a column of 0 and 1.",
    )
    as_benchmark: bool = Field(
        False,
        description="Treat it as a generated series: the papers' model, scored on the last half, "
        "with nothing held out.",
    )
    low: float | None = Field(
        None, ge=-1e100, le=1e100, description="With `as_benchmark`, the lower bound of the range."
    )
    high: float | None = Field(
        None, ge=-1e100, le=1e100, description="With `as_benchmark`, the upper bound of the range."
    )
    header_line: Annotated[StrictInt, Field(ge=0)] | None = Field(
        None, description="The line that holds the column names, from 1; 0 if there is none."
    )
    separator: Literal["comma", "semicolon", "tab", "pipe", "space", "none"] | None = Field(
        None,
        description="Between the cells of a text file: `comma`, `semicolon`, `tab`, `pipe`, "
        "`space`, or `none` for one column.",
    )
    encoding: str = Field("utf-8", description="A text file's encoding, such as `cp1252`.")
    sheet: str | Position | None = Field(
        None, description="A workbook's sheet, by name or by position from 1."
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark: `point` or `comma`."
    )
    missing: tuple[str, ...] = Field(
        (), description="Further cells that stand for a missing value, such as `-999`."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="`dmy`, `mdy` or `ymd`, for dates such as 01/02/03."
    )
    time_format: str | None = Field(
        None,
        description="A `strptime` format, or `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, "
        "`excel`, `year`, `year_week` or `counter` for times that are numbers.",
    )
    periods_per_day: int | None = Field(
        None,
        ge=2,
        le=1440,
        description="The last of the `time_column` numbers this many periods of a day, from 1.",
    )
    time_zone: str | None = Field(
        None,
        description="The local clock, such as `Europe/Berlin`, for times in UTC or with offsets.",
    )

    @property
    def label(self) -> str:
        """The dataset's name in results."""
        return self.name or (self.path.stem if self.path else "data")

    @property
    def labels_file(self) -> Path | None:
        """The path in `labels`, or None if `labels` is unset or names a column."""
        return Path(self.labels) if self.labels and self.labels.lower().endswith(".json") else None

    def replace(self, **options: Any) -> Self:
        """Returns a copy with `options` replaced, without validating them."""
        return self.model_copy(update=options)

    @model_validator(mode="after")
    def _check_benchmark_keys(self) -> Self:
        if self.as_benchmark and (self.inputs or self.test_from or self.labels):
            raise ValueError(
                "as_benchmark reads the value alone and holds nothing out, so it takes no "
                "inputs, test_from or labels"
            )
        if (self.known or self.group_by) and (self.as_benchmark or self.labels):
            raise ValueError("known and group_by go with neither as_benchmark nor labels")
        if not self.as_benchmark and (self.low, self.high) != (None, None):
            raise ValueError(
                "low and high need as_benchmark; otherwise the warm-up gives the range"
            )
        return self

    @field_validator("inputs", "known", "group_by", "missing", mode="before")
    @classmethod
    def _wrap_scalar_in_list(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    @field_validator("missing", mode="before")
    @classmethod
    def _stringify_missing_markers(cls, value: Any) -> Any:
        return [str(cell) for cell in value] if isinstance(value, list | tuple) else str(value)

    @field_validator("labels", mode="before")
    @classmethod
    def _stringify_path(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @field_validator("where", mode="before")
    @classmethod
    def _stringify_filter(cls, value: Any) -> Any:
        return {str(k): str(v) for k, v in value.items()} if isinstance(value, dict) else value

    @field_validator("test_from", mode="before")
    @classmethod
    def _stringify_date(cls, value: Any) -> Any:
        # YAML parses an unquoted date into an object, which a record cannot store as JSON.
        return value.isoformat() if isinstance(value, datetime.date) else value

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
            return codecs.lookup(value).name
        except LookupError, ValueError:
            raise ValueError("no text encoding has that name") from None

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, value: str | None) -> str | None:
        value = match_case(value, _NAMED_TIME_FORMATS)
        if value is not None and "%" not in value and value not in _NAMED_TIME_FORMATS:
            raise ValueError(f"it must be like %d.%m.%Y, or {', '.join(_NAMED_TIME_FORMATS)}")
        return value

    @field_validator("time_zone")
    @classmethod
    def _check_time_zone(cls, value: str | None) -> str | None:
        import zoneinfo

        try:
            return value if value is None else zoneinfo.ZoneInfo(value).key
        except KeyError, ValueError, OSError:
            raise ValueError("it must be an IANA name, such as Europe/Berlin") from None


Source = SyntheticDatasetSpec | DataFile


def parse_source(entry: str | Path | dict[str, Any] | Source, base_directory: Path) -> Source:
    """Validates one entry of `datasets`. No file is opened, and none has to exist yet.

    Args:
        entry: A generated series' name, a file's path, or a mapping with options.
        base_directory: The directory against which relative paths are resolved.

    Raises:
        UserError: The entry has an unknown name or key, or an invalid value.
    """
    if isinstance(entry, SyntheticDatasetSpec | DataFile):
        source = entry
    else:
        source = _validate_entry(normalize_entry(entry, base_directory))
    if isinstance(source, DataFile) and source.path is not None:
        source = source.replace(path=_resolve_path("path", source.path, base_directory))
    if isinstance(source, DataFile) and source.labels_file:
        labels = _resolve_path("labels", source.labels_file, base_directory)
        source = source.replace(labels=str(labels))
    return source


def _resolve_path(key: str, path: Path, base_directory: Path) -> Path:
    try:
        return (base_directory / path.expanduser()).resolve()
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{key} is {quote_value(path)}: {error}") from None


def normalize_entry(entry: Any, base_directory: Path) -> dict[str, Any]:
    """Returns an entry of `datasets` as a mapping."""
    is_name = isinstance(entry, str) and not Path(entry).suffix
    if is_name and not is_regular_file(_resolve_path("dataset", Path(entry), base_directory)):
        return {"series": entry}
    if isinstance(entry, str | Path):
        return {"path": entry}
    if not isinstance(entry, dict):
        raise UserError(f"a dataset is {entry!r} but must be a name, a path or a mapping")
    return entry


def _validate_entry(entry: dict[str, Any]) -> Source:
    source_class: type[Source] = SyntheticDatasetSpec if "series" in entry else DataFile
    for key in entry:
        if key not in source_class.model_fields:
            known_keys = sorted({"series", *source_class.model_fields})
            raise create_unknown_name_error("dataset key", str(key), known_keys)
    if "series" in entry and match_case(entry["series"], GENERATED_SERIES) not in GENERATED_SERIES:
        raise create_unknown_name_error("series", str(entry["series"]), GENERATED_SERIES)
    try:
        return source_class.model_validate(entry)
    except ValidationError as error:
        raise UserError(format_validation_error(error, "dataset.")) from None
