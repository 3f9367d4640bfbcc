"""The CLA signal: the fraction of columns that burst in a CLA that reads block means."""

import numpy as np

from cla.anomaly.blocks import Blocks, add_to_block
from cla.calibration import Calibration
from cla.jit.decorators import entry_point
from cla.params import Params
from cla.predictor import Predictor
from cla.rows import Rows

# Small and coarse, with a frozen pooler. A synapse connects when its transition occurs twice.
_PARAMS = Params.preset(
    "nupic",
    n_columns=512,
    cells_per_column=2,
    n_ar=12,
    initial_permanence=0.45,
    column_increment=0,
    column_decrement=0,
    max_segments=8192,
    resolutions={"value": 60},
    decoder="regression",
)
_CALIBRATION = Calibration.from_range(-1.5, 1.5)  # Three times the warm-up's range.


class BurstRateSignal:
    """A CLA that reads the means of blocks of rows.

    Attributes:
        last_block: The index of the last block that it has read.
    """

    def __init__(self, block_size: int) -> None:
        self.blocks, self.last_block = Blocks(block_size), 0
        self.model = Predictor(_PARAMS, calibration=_CALIBRATION)

    def measure_rows(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns the burst rate at each row that ends a block, and NaN at other rows."""
        means, rates = np.empty(len(values)), np.full(len(values), np.nan)
        _compute_block_means(self.blocks, positions, values, means)
        if len(ends := np.flatnonzero(~np.isnan(means))):
            numbers = positions[ends] // self.blocks.size
            after_gaps = np.flatnonzero(np.diff(numbers, prepend=self.last_block) > 1)
            model_input = np.insert(means[ends], after_gaps, np.nan)
            rates[ends] = self.model.trace(Rows(model_input)).anomaly_scores[~np.isnan(model_input)]  # type: ignore[index]
            rates[ends[after_gaps]] = np.nan  # With no context, every column bursts.
            self.last_block = int(numbers[-1])
        return rates


@entry_point
def _compute_block_means(
    blocks: Blocks, positions: np.ndarray, values: np.ndarray, means: np.ndarray
) -> None:
    for row in range(len(values)):
        means[row] = add_to_block(blocks, positions[row], values[row])
