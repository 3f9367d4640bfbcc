import contextlib
import json
import socket

import numpy as np
import pandas as pd
import pytest
import requests
import yaml
from mlflow.pyfunc.scoring_server import _SERVER_MODEL_PATH

import cla
import sweeps
from sweeps import models
from sweeps.api import run_inline
from sweeps.exports.building import export
from sweeps.predict import predict_frame
from sweeps.reporting.mirror import sync_sweep
from tests.support.kernels import share_kernels
from tests.support.tracking import SINGLE_TRIAL, write_load_file
from tracking.runs.store import Store

CLIENT_SCRIPT = """
import inspect, sys, mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model(sys.argv[2])
model.predict(pd.read_parquet(sys.argv[3])).to_parquet(sys.argv[3])
print(sys.modules["cla"].__file__, sys.modules["sweeps"].__file__, sep="\\n")
ours = [m for name, m in sys.modules.items() if name.partition(".")[0] in ("cla", "sweeps")]
used = {getattr(inspect.getmodule(x), "__name__", "cla") for m in ours for x in vars(m).values()}
print(*{name.partition(".")[0] for name in used} - sys.stdlib_module_names)
"""


@pytest.mark.parametrize(
    "keys",
    [
        {"fixed": {"decoder": "regression", "shares.time_of_day": 1}, "search": {"n_ar": [12]}},
        {
            "model": "lstm",
            "fixed": {"window": 4, "shares.time_of_day": 1},
            "search": {"units": [8]},
        },
    ],
    ids=["cla", "lstm"],
)
def test_the_winner_loads_and_forecasts_in_a_new_process(
    keys, runs_directory, tmp_path, start_python
):
    times = pd.date_range("2024-01-01", periods=600, freq="h")
    frame = pd.DataFrame({"time": times, "kw": 50 + 9 * np.sin(np.arange(600) / 3.8)})
    frame.to_parquet(data := tmp_path / "load.parquet")
    spec = {"datasets": [{"path": str(data)}], "compare": [], "confirm": False, "trials": 1}
    record = run_inline(spec | keys, runs_directory)
    model_uri, store = sync_sweep(record), Store.from_environment(runs_directory)
    share_kernels(runs_directory)

    quiet_environment = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_DISABLE_AGENT_HINT": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    }
    client_process = start_python(
        "-c", CLIENT_SCRIPT, store.uri, model_uri, data, **quiet_environment
    )
    output, errors = client_process.communicate()
    assert (client_process.returncode, errors) == (0, "")
    *sources, imported = output.splitlines()
    assert all("mlflow.artifacts" in source for source in sources)

    [config], series = export(record), record.load_case(0)
    model = models.MODELS[config["model"]].build(
        config["params"], seed=config["seed"], calibration=series.calibration
    )
    forecasts = pd.read_parquet(data)
    np.testing.assert_array_equal(forecasts.forecast, model.trace(series.rows).forecasts)
    assert (forecasts.target_time == times + pd.Timedelta(hours=1)).all()

    [model_directory] = runs_directory.glob("mlflow.artifacts/*/models/*/artifacts")
    assert not [
        *model_directory.rglob("*.pkl"),
        *model_directory.rglob("uv.lock"),
        *model_directory.rglob("pyproject.toml"),
    ]
    required = {
        line.partition("==")[0]
        for line in (model_directory / "requirements.txt").read_text().split()
    }
    assert not required & {"cla", "cla-sweep", "sweeps", "tracking"}
    assert set(imported.split()) <= required | {"cla", "sweeps", "pydantic_core"}
    assert ("keras" in required) == (config["model"] == "lstm")


def test_an_imported_cla_is_not_combined_with_the_models_sweeps(
    runs_directory, tmp_path, start_python
):
    write_load_file(data := tmp_path / "load.csv").to_parquet(table := tmp_path / "load.parquet")
    model_uri = sync_sweep(run_inline(data, runs_directory, **SINGLE_TRIAL))
    arguments = [Store.from_environment(runs_directory).uri, model_uri, table]
    client_process = start_python(
        "-c", f"import cla{CLIENT_SCRIPT}", *arguments, MLFLOW_DISABLE_TELEMETRY="true"
    )
    output, errors = client_process.communicate()
    assert client_process.returncode == 0, errors
    assert output.splitlines()[:2] == [cla.__file__, sweeps.__file__]


def test_the_served_winner_continues_from_its_state(
    runs_directory, tmp_path, start_python, wait_until
):
    times = pd.date_range("2024-01-01", periods=602, freq="h")
    frame = pd.DataFrame({"time": times.astype(str), "kw": 50 + 9 * np.sin(np.arange(602) / 3.8)})
    frame.loc[600, "kw"] = np.nan
    frame[:600].to_csv(data := tmp_path / "load.csv", index=False)
    keys = {"model": "seasonal", "horizon": "1..2", "compare": [], "confirm": False, "search": {}}
    record = run_inline(data, runs_directory, **keys)
    sync_sweep(record)
    share_kernels(runs_directory)
    [model_directory] = runs_directory.glob("mlflow.artifacts/*/models/*/artifacts")
    signature = yaml.safe_load((model_directory / "MLmodel").read_text())["signature"]
    assert [column["name"] for column in json.loads(signature["inputs"])] == ["time", "kw"]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    program = ["-m", "uvicorn", "--port", port, "mlflow.pyfunc.scoring_server.app:app"]
    start_python(
        *program, MLFLOW_DISABLE_TELEMETRY="true", **{_SERVER_MODEL_PATH: str(model_directory)}
    )

    def post_rows(rows, **params):
        body = {
            "dataframe_records": json.loads(rows.to_json(orient="records", double_precision=15)),
            "params": params,
        }
        with contextlib.suppress(requests.ConnectionError):
            return [requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=9)]

    [response] = wait_until(lambda: post_rows(frame[600:]))
    rows = pd.DataFrame(json.loads(response.text, parse_constant=pytest.fail)["predictions"])
    expected = predict_frame(export(record)[0], frame)[-4:]
    assert list(rows) == [
        column["name"] for column in json.loads(signature["outputs"]) if column["required"]
    ]
    np.testing.assert_allclose(rows[["forecast", "high_95"]], expected[["forecast", "high_95"]])
    [response] = post_rows(frame[590:], last=True)
    np.testing.assert_allclose(
        pd.DataFrame(response.json()["predictions"]).forecast, expected.forecast[-2:]
    )
    [response] = post_rows(frame[601:], notes=True)
    assert response.json()["predictions"][0]["notes"].startswith("1 gap in time")
    [response] = post_rows(frame[600:].assign(kw="much"))
    assert (response.status_code, "'much'" in response.text) == (400, True)
