"""Raw rows reach a remote store only on request, and a local one is as private as the data."""

import io
import stat
import zipfile

import numpy as np
import pytest
from mlflow import MlflowException

import sweeps
from sweeps.api import run_inline
from sweeps.exports.building import export
from sweeps.predict import predict_frame
from sweeps.reporting.mirror import sync_sweep
from tests.support.cli import invoke_command
from tests.support.tracking import SINGLE_TRIAL, assert_tables_equal, write_load_file

FAILING_MODEL = """
class Fragile:
    def __init__(self, limit=1000.0):
        self.limit = limit

    def step(self, value):
        if value > self.limit:
            raise ValueError(f"{value} is too large")
        return value
"""


def read_contents(content):
    """Yields a file's bytes and, recursively, those of the members of an archive."""
    yield content
    if content.startswith(b"PK") and zipfile.is_zipfile(file := io.BytesIO(content)):
        with zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                yield from read_contents(archive.read(name))


def count_exposed_values(directory, values):
    """Counts the `values` that are in some file of `directory`, as text or as binary."""
    files = [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".py"]
    content = b"".join(part for path in files for part in read_contents(path.read_bytes()))
    return sum(
        np.float64(value).tobytes() in content or f"{value:.6f}".rstrip("0").encode() in content
        for value in values
        if round(value, 4) != value  # A short number may occur by chance.
    )


@pytest.fixture
def shared_directory(empty_database, tmp_path, monkeypatch):
    """A store that a group shares, which counts as remote just as a server does."""
    (directory := tmp_path / "team").mkdir()
    (database := directory / "team.db").write_bytes(empty_database.read_bytes())
    database.chmod(0o664)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    return directory


def test_rows_are_uploaded_only_on_request(shared_directory, tmp_path, load_model, monkeypatch):
    frame = write_load_file(path := tmp_path / "load.csv")
    frame[:200].to_csv(path, index=False)
    (tmp_path / "fragile.py").write_text(FAILING_MODEL)
    rival = {"name": "rival", "model": f"{tmp_path}/fragile.py:Fragile"}
    rival["fixed"] = {"limit": 60.5}
    record = run_inline(path, tmp_path / "cla-runs", **SINGLE_TRIAL | {"compare": [rival]})
    assert "is too large" in "".join(record.verdict.notes + record.verdict.sentences)
    assert invoke_command(tmp_path, "report", "load").returncode == 0
    result = invoke_command(tmp_path, "sync", "load")
    assert "Raw rows are not uploaded" in result.stderr
    assert "CLA_SWEEP_UPLOAD_ROWS=1 cla-sweep sync load" in result.stderr

    assert count_exposed_values(shared_directory, frame.kw) == 0
    [report] = shared_directory.rglob("report.html")
    assert "<h2>Verdict</h2>" in report.read_text()
    assert "Forecast against truth" not in report.read_text()
    assert not report.with_name("forecasts.png").exists()
    assert stat.S_IMODE((shared_directory / "team.db").stat().st_mode) == 0o664
    model = load_model(record, result.stdout.strip())
    expected = predict_frame(export(record)[0], frame)
    assert_tables_equal(model.predict(frame), expected)
    with pytest.raises(MlflowException, match=r"must start with them \(200 rows from 2024-01-01"):
        model.predict(frame[200:])

    with monkeypatch.context() as patch:
        patch.setenv("CLA_SWEEP_UPLOAD_ROWS", "1")
        model_uri = sync_sweep(record)
    assert count_exposed_values(shared_directory, frame.kw) > 190
    assert "Forecast against truth" in report.read_text()
    forecasts = load_model(record, model_uri).predict(frame[200:])
    np.testing.assert_array_equal(forecasts.forecast, expected.forecast[200:])
    assert sync_sweep(record) == model_uri


def test_a_pickled_class_is_not_uploaded_with_the_data_it_refers_to(shared_directory, tmp_path):
    values = write_load_file(path := tmp_path / "load.csv").kw.to_numpy()

    class Shrunk:
        def step(self, value):
            return 0.9 * value + 0.1 * values[:50].mean()

    record = run_inline(path, tmp_path / "cla-runs", **SINGLE_TRIAL | {"model": Shrunk})
    result = invoke_command(tmp_path, "sync", "load")
    assert result.stdout == "no model\n"
    assert "no model is logged, since its pickled class may include them" in result.stderr
    [manifest] = shared_directory.rglob("sweep.json")
    [code] = record.manifest.spec.code.values()
    assert code.pickled[:100] not in manifest.read_text()
    assert sweeps.load("load", dir=tmp_path / "cla-runs").best


def test_a_detectors_figures_are_not_uploaded(shared_directory, tmp_path):
    frame = write_load_file(path := tmp_path / "load.csv", row_count=1000).assign(incident=0)
    frame.loc[[*range(600, 605), *range(900, 905)], "incident"] = 1
    frame.to_csv(path, index=False)
    keys = {"trials": 1, "compare": [], "confirm": False}
    record = run_inline(path, tmp_path / "runs", column="kw", labels="incident", **keys)
    assert sync_sweep(record).startswith("models:/")
    assert not list(shared_directory.rglob("*.png"))
    assert count_exposed_values(shared_directory, frame.kw) == 0


def test_the_local_store_is_no_more_readable_than_its_data(runs_directory, tmp_path):
    def list_modes():
        paths = [runs_directory / "mlflow.db", runs_directory / "mlflow.artifacts"]
        return [stat.S_IMODE(path.stat().st_mode) & 0o044 for path in paths]

    for name, mode, expected_mode in [("public", 0o644, 0o044), ("private", 0o600, 0)]:
        write_load_file(path := tmp_path / f"{name}.csv")
        path.chmod(mode)
        sync_sweep(run_inline(path, runs_directory, **SINGLE_TRIAL))
        assert list_modes() == [expected_mode] * 2


def test_the_data_of_a_pickled_function_is_not_uploaded(shared_directory, tmp_path):
    rows = np.random.default_rng(0).random(20)

    def evaluate(config):
        if config["index"]:
            raise ValueError(f"{rows[1]:.6f} is invalid")
        return len(rows)

    record = run_inline({"function": evaluate, "search": {"index": [0, 1]}}, tmp_path / "cla-runs")
    sync_sweep(record)
    [manifest] = shared_directory.rglob("sweep.json")
    [code] = record.manifest.spec.code.values()
    assert code.pickled not in manifest.read_text()
    assert count_exposed_values(shared_directory, rows) == 0
