"""Reads the formats with typed columns: Parquet and NumPy arrays."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet

from cla.io.archives import CORRUPTION_ERRORS
from sweeps.data.limits import check_size
from sweeps.data.read.table import Table, create_table
from sweeps.errors import UserError


def read_parquet(path: Path) -> Table:
    """Reads a Parquet file, after checking its row count against the limit."""
    try:
        check_size(path.name, n_rows=pyarrow.parquet.read_metadata(path).num_rows)
        frame = pd.read_parquet(path)
    except UserError:
        raise
    except (pyarrow.ArrowException, *CORRUPTION_ERRORS) as error:
        raise UserError(f"{path.name} is not a readable Parquet file: {error}") from None
    return create_table(frame, path.name)


def read_npy(path: Path) -> Table:
    """Reads an array that `numpy.save` wrote. Rejects object arrays, which need unpickling."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except CORRUPTION_ERRORS as error:
        raise UserError(f"{path.name} is not a readable array of numbers: {error}") from None
    check_size(path.name, n_rows=len(array) if array.ndim else 0)
    return create_table(array.astype(array.dtype.newbyteorder("="), subok=False), path.name)
