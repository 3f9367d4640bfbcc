"""The third-party imports of a user's code become requirements of its MLflow model."""

import json
from importlib import metadata

import pytest

from sweeps.tasks.series.requirements import list_requirements
from sweeps.usercode import capture_code


def list_names(code):
    return [line.partition("==")[0] for line in list_requirements([], code)]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("import river.stats", ["river"]),
        ("from yaml import safe_load", ["PyYAML"]),
        ("import importlib; importlib.import_module('river')", ["river"]),
        ("import helper", ["statsmodels"]),
        ("from google.protobuf import json_format", ["protobuf"]),
        ("import json, cla, sweeps, not_installed", []),
    ],
)
def test_the_imports_of_source_files_are_listed(statement, expected, tmp_path):
    (tmp_path / "helper.py").write_text("def fit():\n    import statsmodels.api\n")
    (tmp_path / "model.py").write_text(f"def forecast():\n    {statement}\n")
    assert list_names(capture_code("model.py:forecast", tmp_path)[1]) == expected


def test_the_imports_of_a_pickled_class_are_listed(tmp_path):
    import rich
    from yaml import safe_load

    class Model:
        def step(self, value):
            import river

            return river, rich, safe_load

    assert list_names(capture_code(Model, tmp_path)[1]) == [
        "cloudpickle",
        "PyYAML",
        "rich",
        "river",
    ]


def test_a_package_from_a_repository_is_pinned_by_url(tmp_path, monkeypatch):
    (directory := tmp_path / "inhouse-1.0.dist-info").mkdir()
    (directory / "METADATA").write_text("Name: inhouse\nVersion: 1.0\n")
    origin = {"url": "https://example.org/inhouse", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (directory / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    assert list_requirements(["inhouse", "numpy"], None) == [
        "inhouse @ git+https://example.org/inhouse@abc",
        f"numpy=={metadata.version('numpy')}",
    ]
