"""Logs a sweep's winner as an MLflow model."""

from pathlib import Path

from sweeps import predict
from sweeps.exports.building import export
from sweeps.tasks.series.record import SeriesRecord
from sweeps.tasks.series.requirements import list_requirements
from sweeps.version import PACKAGES
from tracking.runs.experiment import Experiment
from tracking.runs.models import Signature, log_model

_LIBRARIES = ["llvmlite", "mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic"]
_COLUMN_TYPES = {"series": "string", "signal": "string", "alarm": "long", "step": "long"}


def log_winner(
    record: SeriesRecord, experiment: Experiment, winner_run_key: str, *, omit_rows: bool
) -> str:
    """Logs the model unless the experiment has it, and returns its URI.

    Args:
        winner_run_key: The key of the run whose scores are the model's metrics.
        omit_rows: Store no state, since a state contains raw rows. A model that was logged with its
            state on request is still preferred.
    """
    from sweeps.predict.serving import Served

    [config], spec = export(record), record.manifest.spec
    if code := spec.code.get(spec.model):
        config["carried"] = code.model_dump(mode="json")
    config["omits_rows"] = omit_rows and spec.task == "forecast"

    def write_states(directory: Path) -> None:
        if spec.task == "forecast":
            datasets = [record.load_case(index) for index in range(len(config["datasets"]))]
            Served(config, directory).write_states(datasets)

    return log_model(
        experiment,
        f"winner-trial-{config['trial']}",
        source=Path(predict.__file__).with_name("winner_model.py"),
        config=config,
        params=config["params"],
        scored_run_key=winner_run_key,
        write_states=write_states,
        signature=_build_signature(record),
        # Bundled with the model, since the PyPI packages of these names are unrelated.
        packages=PACKAGES,
        requirements=list_requirements([*_LIBRARIES, *spec.model_definition.libraries], code),
        preferred_config=config | {"omits_rows": False},
    )


def _build_signature(record: SeriesRecord) -> Signature:
    from sweeps.predict.output import ALARM_COLUMNS, COLUMNS, GROUPED_COLUMNS

    datasets = record.manifest.cases
    is_detection = record.manifest.spec.task == "detect"
    names = [
        name for dataset in datasets if dataset.conventions for name in dataset.conventions.columns
    ]
    time_type = "datetime" if datasets[0].calibration.spacing else "long"
    types = _COLUMN_TYPES | {"time": time_type, "target_time": time_type}
    outputs = (
        ALARM_COLUMNS
        if is_detection
        else COLUMNS
        if datasets[0].member is None
        else GROUPED_COLUMNS
    )
    inputs = list(dict.fromkeys(names))
    return Signature(
        inputs if len(inputs) > 1 else [],  # MLflow would drop an array's unnamed column.
        {name: types.get(name, "double") for name in outputs},
        ["notes"],
        ["notes"] if is_detection else ["last", "cold_start", "notes"],
    )
