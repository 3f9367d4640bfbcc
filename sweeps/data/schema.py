"""The schema inferred from a file, stored so that later files of the series are parsed alike."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Spacing(BaseModel):
    """The typical interval between consecutive rows: `count` times `unit`."""

    model_config = ConfigDict(frozen=True)

    count: int
    unit: Literal["microsecond", "weekday", "month", "month_end"]


class InferredSchema(BaseModel):
    """The format of a series' file. The field names are stored keys.

    Unlike a source's options, these fields are only defaults: they resolve what is ambiguous in a
    later file, which may have a single row.

    Attributes:
        columns: The names of all columns in order, for a later file without a header.
        column: The forecast column.
        time_columns: The timestamp columns.
        categories: The names of the categorical inputs.
        separator: The cell separator of a text file with several columns.
        decimal: The decimal mark, if the numbers determined it.
        date_order: The order of day and month, if it affected any date.
        time_format: The format of numeric timestamps.
        periods_per_day: The number of periods in a day, if a column numbered them.
        spacing: The typical interval between rows.
    """

    model_config = ConfigDict(frozen=True)

    columns: tuple[str, ...] = ()
    column: str | None = None
    time_columns: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    time_format: str | None = None
    periods_per_day: int | None = None
    spacing: Spacing | None = None

    @property
    def has_counter(self) -> bool:
        """Whether the time column is a counter, which orders rows but gives no timestamps."""
        return bool(self.time_columns) and not (self.time_format or self.spacing)
