"""Parses a categorical column."""

import numpy as np
import pandas as pd

from sweeps.data.limits import check_size
from sweeps.data.read.cells import is_missing
from sweeps.data.read.table import Table
from sweeps.data.sources import DataFile
from sweeps.formatting import quote_value


def read_categories(table: Table, name: str, options: DataFile) -> np.ndarray:
    """Returns the labels in column `name` as fixed-width strings, empty where missing."""
    cells = table.frame[name].astype("str").fillna("")
    codes, distinct = pd.factorize(cells.mask(is_missing(cells, options.missing), ""))
    n_bytes = 4 * len(codes) * distinct.str.len().max()
    check_size(f"{table.origin}: column {quote_value(name)}", n_bytes=n_bytes)
    return distinct.to_numpy(dtype=str)[codes]
