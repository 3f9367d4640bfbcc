"""Logging of a model that is defined by a source file, so that nothing is pickled."""

import json
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tracking.runs.experiment import PARENT_KEY, Experiment
from tracking.runs.records import compute_digest, sanitise_key

_CONFIG_TAG = "cla_sweep.config"


class Signature(NamedTuple):
    """A model's columns and parameters.

    Attributes:
        inputs: The names of its optional input columns, of any type. If empty, any table is valid.
        outputs: MLflow type names by output column.
        optional_outputs: The names of string columns that it returns only on request.
        boolean_params: The names of its boolean parameters, which default to False.
    """

    inputs: Sequence[str]
    outputs: Mapping[str, str]
    optional_outputs: Sequence[str]
    boolean_params: Sequence[str]


def log_model(
    experiment: Experiment,
    name: str,
    *,
    source: Path,
    config: Mapping[str, Any],
    params: Mapping[str, object],
    scored_run_key: str,
    write_states: Callable[[Path], None],
    signature: Signature,
    packages: Sequence[Path],
    requirements: Sequence[str],
    preferred_config: Mapping[str, Any] | None = None,
) -> str:
    """Logs a model under the parent run, unless one with `config` exists, and returns its URI.

    Args:
        experiment: The experiment to log to.
        name: The model's name in MLflow, to which a digest of `config` is appended.
        source: A file that calls `mlflow.models.set_model`.
        config: Passed to the model as the JSON artifact `config`.
        params: The parameters that MLflow displays with the model.
        scored_run_key: The key of the run whose `score*` metrics are linked to the model.
        write_states: Populates the directory that is passed to the model as the artifact `states`.
        signature: The model's inputs, outputs and parameters.
        packages: Source directories that are bundled with the model.
        requirements: The lines of the model's `requirements.txt`.
        preferred_config: If a model with this config exists, its URI is returned instead.
    """
    import mlflow

    client, config_json = experiment.client, _format_config(config)
    run_id, name = experiment.get_run_id(PARENT_KEY), f"{name}-{compute_digest(config_json)[:8]}"

    def save_model_files(directory: str, model_id: str | None = None) -> str:
        config_file, model_path = Path(directory, "config.json"), str(Path(directory, "model"))
        config_file.write_text(config_json)
        (states_directory := Path(directory, "states")).mkdir()
        write_states(states_directory)
        mlflow.pyfunc.save_model(
            model_path,
            python_model=str(source),
            artifacts={"config": str(config_file), "states": str(states_directory)},
            signature=_to_mlflow_signature(signature),
            code_paths=[str(package) for package in packages],
            pip_requirements=list(requirements),
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
        )
        return model_path

    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings():
        # An input example would expose the user's data.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        if (earlier_models := experiment.list_models()) is None:
            # Before MLflow 3, a model is a directory among a run's artifacts.
            client.log_artifacts(run_id, save_model_files(directory), name)
            # An MLflow 3 client would resolve a `runs:/` URI through the logged models API.
            return f"{client.get_run(run_id).info.artifact_uri}/{name}"
        for accepted_config in filter(None, [preferred_config, config]):
            identity = compute_digest(_format_config(accepted_config)), run_id
            for earlier_model in earlier_models:
                if (earlier_model.tags.get(_CONFIG_TAG), earlier_model.source_run_id) == identity:
                    if earlier_model.status == "READY":
                        return earlier_model.model_uri
                    client.delete_logged_model(earlier_model.model_id)
        logged_model = client.create_logged_model(
            experiment.id,
            name,
            source_run_id=run_id,
            tags={_CONFIG_TAG: compute_digest(config_json)},
            params={sanitise_key(key): str(value) for key, value in params.items()},
        )
        client.log_model_artifacts(
            logged_model.model_id, save_model_files(directory, model_id=logged_model.model_id)
        )
    if experiment.is_active(scored_run_key):
        run = client.get_run(experiment.get_run_id(scored_run_key))
        # These duplicate the run's points, and MLflow stores only one copy of each.
        points = [
            mlflow.entities.Metric(
                key, value, run.info.start_time, 0, model_id=logged_model.model_id
            )
            for key, value in run.data.metrics.items()
            if key.startswith("score")
        ]
        client.log_batch(run.info.run_id, points, synchronous=True)
    client.log_outputs(run_id, [mlflow.entities.LoggedModelOutput(logged_model.model_id, step=0)])
    client.finalize_logged_model(logged_model.model_id, "READY")
    return logged_model.model_uri


def _format_config(config: Mapping[str, Any]) -> str:
    return json.dumps(config, indent=2)


def _to_mlflow_signature(signature: Signature) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, ParamSchema, ParamSpec, Schema

    inputs: list[Any] = [ColSpec(AnyType(), name, required=False) for name in signature.inputs]
    outputs: list[Any] = [ColSpec(type_name, name) for name, type_name in signature.outputs.items()]
    outputs += [ColSpec("string", name, required=False) for name in signature.optional_outputs]
    boolean_params = [ParamSpec(name, "boolean", False) for name in signature.boolean_params]
    params: Any = ParamSchema(boolean_params) if boolean_params else None
    return ModelSignature(Schema(inputs) if inputs else None, Schema(outputs), params)
