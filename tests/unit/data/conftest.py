import re
import shlex

import numpy as np
import pandas as pd
import pytest

from sweeps.data import load_series, parse_source
from sweeps.errors import UserError
from sweeps.spec.loading import split_override


@pytest.fixture
def frame():
    """Twenty days of a load that has negative values and thousands."""
    values = np.random.default_rng(0).normal(500, 900, 120).round(2)
    return pd.DataFrame({"time": pd.date_range("2024-03-01", periods=120, freq="4h"), "kw": values})


@pytest.fixture
def load(tmp_path):
    """Loads text, bytes, a path or data in memory as a sweep would."""

    def load(content, *, horizon=1, **options):
        data = None
        if isinstance(content, str | bytes):
            options["path"] = tmp_path / "load.csv"
            options["path"].write_bytes(content.encode() if isinstance(content, str) else content)
        elif hasattr(content, "suffix"):
            options["path"] = content
        else:
            data = content
        return load_series(parse_source(options, tmp_path), steps=0, horizon=horizon, data=data)

    return load


@pytest.fixture
def load_with_suggested_option(load):
    """Checks the error, then loads with its suggested `--set` option, parsed as the CLI does."""

    def load_with_suggested_option(content, message, option_index=0, **load_options):
        with pytest.raises(UserError, match=message) as error_info:
            load(content, **load_options)
        options = re.findall(r"--set ((?:'[^']*'|\"'\")+|\S+)", str(error_info.value))
        key, value = split_override(*shlex.split(options[option_index].rstrip(",")))
        return load(content, **load_options, **{key: value})

    return load_with_suggested_option
