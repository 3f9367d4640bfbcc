"""The base class of the configs of `predict` and `detect`."""

import abc
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cla
from sweeps.data import DataFile, parse_source
from sweeps.data.schema import InferredSchema
from sweeps.errors import UserError
from sweeps.exports.trusted_code import resolve_trusted_code
from sweeps.models import find_model
from sweeps.predict.series_state import Learner, SeriesState, Snapshot


class ModelConfig[L: Learner](abc.ABC):
    """One config of an export, with the user's overrides. It creates the learners.

    Attributes:
        export: The config in the current format.
        source_options: The user's overrides of dataset keys.
        code: The user's class by its name in the export, if the model is one.
        state_kind: The archive kind of the state file.
        digest: Identifies the config in a state file.
        source: The options for reading new data.
        schema: The schema of the data that the sweep read.
        horizons: The steps ahead that are forecast, and at which known inputs are read.
    """

    state_kind: str
    digest: str
    source: DataFile
    schema: InferredSchema
    horizons: tuple[int, ...] = (1,)

    def __init__(
        self, export: dict[str, Any], source_options: Mapping[str, Any], model: Any
    ) -> None:
        self.export, self.source_options = export, source_options
        self.code = resolve_trusted_code(export, ["model"], [model] if model else [])
        self.definition = find_model(export["model"], self.code)
        self.params = self.definition.parse(export["params"])

    def count_calibration_rows(self, name: str | None, rows: cla.Rows) -> int:
        """Returns how many of a series' first `rows` determine what `create_learner` returns."""
        return 0

    @abc.abstractmethod
    def create_learner(self, name: str | None, rows: cla.Rows) -> L:
        """Returns an untrained learner for a series that starts with `rows`."""

    @abc.abstractmethod
    def load_learner(self, snapshot: Snapshot, state: SeriesState) -> L:
        """Returns the learner in one of the snapshots of `state`."""

    def build_model(self, calibration: cla.Calibration) -> Any:
        """Returns an untrained instance of the exported model."""
        params, seed = self.params.to_flat_dict(), self.export["seed"]
        return self.definition.build(params, seed=seed, calibration=calibration)

    def _build_source(self, exported: Mapping[str, Any]) -> DataFile:
        """Returns the `exported` dataset keys, with `source_options` applied."""
        keys = {**({} if "series" in exported else exported), **self.source_options}
        for key in ("path", "name", "test_from", "period", "labels"):
            if key in self.source_options:
                raise UserError(f"{key} belongs to the sweep, and cannot be set when predicting")
            keys.pop(key, None)
        source = parse_source({k: v for k, v in keys.items() if v is not None}, Path())
        if not isinstance(source, DataFile):
            raise UserError("series cannot be set when predicting")
        if self.definition.reads_all_inputs:
            return source
        # An input that the search disabled need not be in the data.
        params = self.params.to_flat_dict()
        inputs, known = (
            tuple(name for name in names if isinstance(name, int) or params.get(f"shares.{name}"))
            for names in (source.inputs, source.known)
        )
        return source.replace(inputs=inputs, known=known)


def digest_config(*identity: Any) -> str:
    """Returns the SHA-256 digest of the JSON values `identity`."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def is_detection_export(export: Mapping[str, Any]) -> bool:
    """Returns whether an export is of a detector. Formats 1 and 2 did not name the task.

    A logged model calls this, so it must not import the task, which needs more libraries.
    """
    return re.fullmatch(r"nab(_low_f[pn])?", str(export.get("objective"))) is not None
