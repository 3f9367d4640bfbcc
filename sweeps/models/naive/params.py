"""Parameters of the naive baselines."""

from cla.calibration.seasons import MAX_PERIOD
from cla.params import ModelParams, parameter

_COARSENING_FACTOR = 4


class SeasonalParams(ModelParams):
    """Parameters of the seasonal baselines."""

    period: int | None = parameter(
        None, "Rows in a cycle; by default the series' main one.", ge=1, le=100 * MAX_PERIOD
    )


class LookupParams(ModelParams):
    """Parameters of the lookup baseline."""

    buckets: int = parameter(401, "Buckets of the finest table.", ge=2, le=2000)

    @property
    def table_sizes(self) -> list[int]:
        """The bucket count of each table, finest first."""
        sizes = [self.buckets]
        while sizes[-1] >= _COARSENING_FACTOR**2:
            sizes.append(sizes[-1] // _COARSENING_FACTOR)
        return sizes

    def estimate_memory_bytes(self, n_steps: int) -> int:
        n_entries = sum(size**2 for size in self.table_sizes)
        return 16 * n_entries + (8 + 12 * len(self.table_sizes)) * self.max_horizon


class AutoregressionParams(ModelParams):
    """Parameters of the autoregressive baseline."""

    lags: int = parameter(16, "How many of the latest values it weighs.", ge=1, le=1000)

    def estimate_memory_bytes(self, n_steps: int) -> int:
        return 8 * (self.lags + 2) * (2 * self.lags + self.max_horizon)
