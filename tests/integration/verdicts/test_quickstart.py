"""`quickstart`, shortened, gives one α in its verdict, report, JSON, MLflow and export."""

import html
import json
import re

from sweeps.record import Record
from sweeps.record.verdict import format_value
from tests.support.cli import invoke_command
from tracking.runs.store import Store, silence_mlflow

SHORT_SETTINGS = ["steps=1500", "fixed.second_layer_start=300", "seeds=1", "confirm.seeds=3"]


def get_output(directory, *arguments):
    process = invoke_command(directory, *arguments)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_quickstart_on_ray_gives_one_alpha_everywhere(tmp_path, shared_ray, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    settings = [argument for setting in SHORT_SETTINGS for argument in ("--set", setting)]
    output = get_output(tmp_path, "run", "quickstart", *settings)
    [headline] = re.findall(r"^Best α.*", output, re.MULTILINE)
    alpha_text = re.match(r"Best α[^:]*: (\S+)\. ", headline)[1]
    alpha = float(alpha_text)

    status = json.loads(get_output(tmp_path, "status", "quickstart", "--json"))
    verdict, best_value = status["verdict"], status["verdict"]["best_value"]
    assert status["best"]["params"]["alpha"] == alpha
    assert best_value["value"] == verdict["alpha"]["overall"]["best"]["alpha"] == alpha
    other_values = best_value["tied"] + best_value["better"] + best_value["worse"]
    assert sorted([alpha, *other_values]) == [0, 0.25, 0.5, 1]
    [tied_text] = re.findall(r"α = ([^α]*) (?:is|are) not significantly different", headline)
    assert re.split(", | and ", tied_text) == [format_value(x) for x in best_value["tied"]]

    get_output(tmp_path, "export", "quickstart", "-o", "best.json")
    assert json.loads((tmp_path / "best.json").read_text())["params"]["alpha"] == alpha
    assert get_output(tmp_path, "verify", "best.json", "--confirmed").count("as recorded") == 2

    get_output(tmp_path, "report", "quickstart", "-o", "report.html")
    page = html.unescape((tmp_path / "report.html").read_text())
    assert f"<li>{headline}</li>" in page
    [best_row] = [row for row in page.split("<tr>") if ">the best</td>" in row]
    assert re.search(r">([^<>]*)</td>", best_row)[1] == alpha_text
    assert set(re.findall(r"winner \(alpha=([^)]*)\)", page)) == {alpha_text}

    silence_mlflow()
    from mlflow import MlflowClient

    record = Record.from_name("quickstart", tmp_path / "cla-runs")
    client = MlflowClient(Store.from_environment(record.directory.parent).uri)
    experiment_ids = [client.get_experiment_by_name("quickstart").experiment_id]
    [parent] = client.search_runs(experiment_ids, "tags.kind = 'sweep'")
    tags = parent.data.tags
    assert float(tags["winner.alpha"]) == float(tags["best_value"]) == alpha
    assert json.loads(tags["best_value.tied"]) == best_value["tied"]
    [model] = client.search_logged_models(experiment_ids)
    assert float(model.params["alpha"]) == alpha
