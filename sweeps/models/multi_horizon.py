"""Direct multi-horizon forecasting with a model that has a single horizon."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, Self

import numpy as np

import cla
from cla.io.archives import array_to_stream, read_archive, serialise_model, write_archive

_ARCHIVE_KIND = "saved model of several steps"


class MultiHorizonForecaster:
    """Runs one forecaster for each horizon. Counts and anomaly scores are those of the first."""

    def __init__(self, forecasters: Sequence[Any]) -> None:
        self._forecasters = forecasters

    def trace(self, rows: cla.Rows) -> cla.Trace:
        """Runs each forecaster on `rows`, with the `known` inputs of its own horizon."""
        traces = []
        for index, forecaster in enumerate(self._forecasters):
            known = {name: column[:, index] for name, column in rows.known.items()}
            traces.append(forecaster.trace(replace(rows, known=known) if known else rows))
        return traces[0]._replace(forecasts=np.column_stack([trace.forecasts for trace in traces]))

    def size(self) -> dict[str, int]:
        """Returns the sum of the forecasters' sizes."""
        sizes = [forecaster.size() for forecaster in self._forecasters]
        return {name: sum(size.get(name, 0) for size in sizes) for name in sizes[0]}

    def save(self, file: BinaryIO) -> None:
        """Writes an archive that contains each forecaster's saved state."""
        arrays = {str(i): serialise_model(model) for i, model in enumerate(self._forecasters)}
        write_archive(file, _ARCHIVE_KIND, {}, arrays, is_compressed=False)

    @classmethod
    def load(
        cls, file: BinaryIO, load_forecaster: Callable[[BinaryIO], Any], horizon_count: int
    ) -> Self:
        """Reads the archive that `save` wrote."""
        with read_archive(file, _ARCHIVE_KIND) as archive:
            states = [archive.arrays[str(index)] for index in range(horizon_count)]
            return cls([load_forecaster(array_to_stream(state)) for state in states])
