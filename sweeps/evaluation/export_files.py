"""Reads an export of any task."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from cla.io.exports import read_raw_configs
from sweeps.tasks import infer_task


def read_export(path: str | PathLike[str]) -> list[dict[str, Any]]:
    """Returns the configs of an export in the current format, best first.

    Raises:
        ValueError: The file is not an export, or a newer version wrote it.
    """
    return [
        infer_task(config if isinstance(config, Mapping) else {}).upgrade_export(config, path)
        for config in read_raw_configs(path)
    ]
