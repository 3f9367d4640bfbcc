"""What the warm-up rows of files offer to a search."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sweeps.data.series import Series


def get_field_space(series: Sequence[Series]) -> dict[str, Any]:
    """Returns the shares of the fields that every series has; the value's stays 1."""
    calibrations = [dataset.calibration for dataset in series]
    cycles: set[str] = {
        season.field
        for calibration in calibrations
        for season in calibration.seasons
        if season.field != "period" or season.period == calibration.period
    }
    space = {"change": [0.0, 1.0], **{field: [0.0, 1.0, 3.0] for field in sorted(cycles)}}
    space |= {column: [0.0, 1.0] for column in calibrations[0].columns}
    return {
        f"shares.{field}": shares
        for field, shares in space.items()
        if all(field in calibration.fields for calibration in calibrations)
    }


def are_counts(series: Sequence[Series]) -> bool:
    """Returns whether no warm-up value is negative, so that roots may suit the series."""
    return all(np.nanmin(dataset.rows.values[: dataset.score_from]) >= 0 for dataset in series)


def get_known_shares(series: Sequence[Series]) -> dict[str, Any]:
    """Returns a share of 1 for each input that is known ahead in every series."""
    known = set.intersection(*(set(dataset.calibration.known) for dataset in series))
    return {f"shares.{name}": 1.0 for name in sorted(known)}


def build_field_switches(shares: Iterable[str]) -> dict[str, list[float]]:
    """Returns a search that turns each of these fields on or off, except for the value."""
    return {name: [0.0, 1.0] for name in shares if name != "shares.value"}
