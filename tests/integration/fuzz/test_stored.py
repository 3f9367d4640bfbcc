"""Any damage to a stored file gives a result or an expected error, and never another model."""

import contextlib
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import cla
from sweeps import SweepError, UserError
from sweeps.api import run_inline
from sweeps.cli.export import verify
from sweeps.exports.building import export
from sweeps.predict import Deployment, predict_frame
from sweeps.record import Record
from sweeps.reporting.status import describe_sweep
from tests.formats import samples
from tests.support.strategies import corrupt_bytes, fuzzing, mutate_document

FORMAT_1 = Path(samples.__file__).with_name("1")
LOAD = samples.LOAD


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    LOAD[:60].to_csv(directory / "load.csv", index=False)
    keys = {"search": {"n_ar": [4, 5]}, "fixed": samples.SMALL, "compare": [], "confirm": False}
    return run_inline(directory / "load.csv", directory, **keys)


def check_damage(read, original, strategy, expected_errors):
    """Checks that `read` accepts `original`, and accepts or rejects each damaged version."""
    read(original)

    @fuzzing
    @given(strategy(original))
    def check_example(damaged):
        with contextlib.suppress(*expected_errors):
            read(damaged)

    check_example()


@pytest.mark.parametrize("is_old", [False, True])
def test_a_saved_model(is_old):
    path = FORMAT_1 / "models" / "linear.npz"
    cla.Predictor.load(path).save(file := io.BytesIO())
    expected = samples.continue_predictor(cla.Predictor.load(path))

    def load(content):
        model = cla.Predictor.load(io.BytesIO(content))
        try:
            actual = samples.continue_predictor(model)
        except ValueError as error:
            pytest.fail(f"a model was loaded and then raised {error}")
        np.testing.assert_equal(actual, expected)

    check_damage(
        load, path.read_bytes() if is_old else file.getvalue(), corrupt_bytes, [ValueError]
    )


def test_a_state(record, tmp_path):
    [config], path = export(record), tmp_path / "state.npz"
    samples.forecast_rows(deployment := Deployment(config), LOAD[:50])
    deployment.save(path)
    expected = samples.forecast_rows(deployment, LOAD[50:60])

    def load(content):
        path.write_bytes(content)
        assert samples.forecast_rows(Deployment(config, state=path), LOAD[50:60]) == expected

    check_damage(load, path.read_bytes(), corrupt_bytes, [UserError])


@pytest.mark.parametrize("reader", ["verify", "predict_frame", "from_config"])
def test_an_export(reader, record, tmp_path):
    def load(config):
        (path := tmp_path / "best.json").write_text(json.dumps(config))
        if reader == "verify":
            verify(path, confirmed=True, directory=record.directory.parent)
        elif reader == "predict_frame":
            assert isinstance(predict_frame(config, LOAD[:9]), pd.DataFrame)
        else:
            cla.Predictor.from_config(path)

    expected_errors = [ValueError] if reader == "from_config" else [UserError, SweepError]
    check_damage(load, export(record)[0], mutate_document, expected_errors)


@pytest.mark.parametrize("name", ["evaluations.db", "sweep.json", "study.journal", "data/0.npz"])
@pytest.mark.parametrize("is_old", [False, True])
def test_a_sweeps_directory(name, is_old, record, tmp_path):
    directory = shutil.copytree(
        FORMAT_1 / "sweeps" / "file" if is_old else record.directory, tmp_path / "a"
    )

    def load(content):
        (directory / name).write_bytes(content)
        opened = Record(directory)
        describe_sweep(opened)
        opened.load_case(0)
        for trial in opened.list_trials():
            [opened.get_curves(key) for keys in trial.keys for key in keys]
        export(opened)

    check_damage(load, (directory / name).read_bytes(), corrupt_bytes, [UserError, SweepError])
