"""Plain data that describes what to log to MLflow."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

import numpy as np

from tracking.curves import Curve

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]


@dataclasses.dataclass(frozen=True)
class Run:
    """One MLflow run. Metric keys must be valid in MLflow; see `sanitise_key`.

    Attributes:
        metrics: Numbers, which are logged at step 0, or curves. Non-finite values are omitted.
        table: Columns of equal length, logged as `curves.parquet`.
        files: Further artifacts by name.
        revoked_metrics: Steps by metric key. MLflow cannot delete a metric, so one that an earlier
            write logged is set to NaN at that step.
    """

    name: str
    status: Status
    started: datetime
    finished: datetime | None = None
    params: Mapping[str, object] = dataclasses.field(default_factory=dict)
    tags: Mapping[str, object] = dataclasses.field(default_factory=dict)
    metrics: Mapping[str, float | Curve] = dataclasses.field(default_factory=dict)
    table: Mapping[str, Sequence[object] | np.ndarray] = dataclasses.field(default_factory=dict)
    files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    revoked_metrics: Mapping[str, int] = dataclasses.field(default_factory=dict)


def sanitise_key(name: str) -> str:
    """Returns `name` if all MLflow stores accept it, else a sanitised form with a hash suffix."""
    sanitised_name = re.sub(r"[^\w. -]+", "_", name)[:100].strip(". ")
    if name and sanitised_name == name:
        return name
    return f"{sanitised_name}-{compute_digest(name)[:8]}"


def compute_digest(text: str) -> str:
    """Returns the first 16 hexadecimal digits of the SHA-256 digest of `text`."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def escape_markdown(text: str) -> str:
    """Escapes `text` so that Markdown renders it literally, with no link, image or HTML."""
    return re.sub(r"[<>&\[\]\\`*_#|~:@]", lambda match: f"&#{ord(match[0])};", text)
