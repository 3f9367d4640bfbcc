"""Loads a sweep's series: synthetic benchmarks, or a user's own data."""

import functools
from typing import TYPE_CHECKING, Any

from sweeps.data.sources import DATA_SUFFIXES, DataFile, Source, parse_source
from sweeps.data.synthetic_spec import SyntheticDatasetSpec
from sweeps.errors import UserError

if TYPE_CHECKING:
    from sweeps.data.schema import InferredSchema
    from sweeps.data.series import Series

__all__ = [
    "DATA_SUFFIXES",
    "DataFile",
    "Source",
    "SyntheticDatasetSpec",
    "load_series",
    "load_source",
    "parse_source",
]


def load_series(source: Source, **options: Any) -> Series:
    """Calls `load_source` for a source with exactly one series, and returns that series."""
    [series] = load_source(source, **options)
    return series


def load_source(
    source: Source,
    *,
    steps: int,
    horizon: int,
    score_all: bool = False,
    data: Any = None,
    previous_schema: InferredSchema | None = None,
) -> list[Series]:
    """Generates or reads the series of `source`, and splits each in time.

    Args:
        source: The dataset to load.
        steps: The length of a generated series. A file is always read whole.
        horizon: The longest forecast horizon, in rows.
        score_all: Whether to score a benchmark from its start instead of on its last half.
        data: A DataFrame, Series or array, for a `DataFile` that has no path.
        previous_schema: The schema that a sweep stored for this file. It takes precedence over
            inference.

    Raises:
        UserError: The data cannot be read, is ambiguous, or cannot be scored.
    """
    # Imported here so that checking a spec loads neither numpy nor pandas.
    if isinstance(source, SyntheticDatasetSpec):
        from sweeps.data.generated import generate_series

        return [generate_series(source, steps=steps, horizon=horizon, score_all=score_all)]

    from sweeps.data.labels import create_labelled_series
    from sweeps.data.reading import read_dataset
    from sweeps.data.split import create_benchmark, find_test_from, split_dataset

    if previous_schema and source.time_column is None:
        source = source.replace(time_column=previous_schema.time_columns or False)
    if source.labels and not source.labels_file:
        source = source.replace(inputs=(*source.inputs, source.labels))
    read = functools.partial(read_dataset, source, data, previous_schema=previous_schema)
    try:
        if source.labels:
            return [create_labelled_series(read(), source)]
        if source.as_benchmark:
            return [create_benchmark(read(), source, horizon=horizon, score_all=score_all)]
        dataset = read(count_visible_rows=functools.partial(find_test_from, source))
        return split_dataset(dataset, source, horizon, is_new=previous_schema is None)
    except UserError as error:
        if "--set" not in str(error):
            raise
        raise UserError(f"{error}\n(In a spec, that key goes in the dataset's entry.)") from None
