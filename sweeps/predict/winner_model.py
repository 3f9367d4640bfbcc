"""A sweep's winner as an MLflow model. MLflow copies this file, and runs it to load the model."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class Winner(PythonModel):
    """Forecasts from each row of a table. Every call starts from the logged state."""

    def load_context(self, context: PythonModelContext) -> None:
        """Reads the config, and compiles the kernels, so that the first call does not time out."""
        _import_matching_sweeps()
        from sweeps.predict.serving import Served

        config = json.loads(Path(context.artifacts["config"]).read_bytes())
        dataset = (context.model_config or {}).get("dataset")
        self._served = Served(config, Path(context.artifacts["states"]), dataset)
        self._served.warm_up()

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None
    ) -> pd.DataFrame:
        """Returns what `predict` or `detect` writes. A Series or an array is also accepted."""
        from sweeps.errors import UserError

        params = params or {}
        try:
            table = self._served.answer(
                model_input,
                only_last=params.get("last", False),
                cold_start=params.get("cold_start", False),
                with_notes=params.get("notes", False),
            )
        except UserError as error:  # A server shows its client no other kind of error.
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # JSON has no NaN, and these are written as null.
        return table.astype(
            {name: "Float64" for name in table.select_dtypes(float) if table[name].hasnans}
        )


def _import_matching_sweeps() -> None:
    """Imports the `sweeps` beside an imported `cla`, since the model's may be another version."""
    if (module := sys.modules.get("cla")) and module.__file__:
        sys.path.insert(0, root := str(Path(module.__file__).parents[1]))
        try:
            importlib.import_module("sweeps")
        finally:
            sys.path.remove(root)


set_model(Winner())
