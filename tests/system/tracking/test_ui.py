"""`cla-sweep ui`, as an HTTP client and a real browser see it."""

import shutil
import signal
import socket
import urllib.parse
from pathlib import Path

import numpy as np
import psutil
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from sweeps.api import run_inline
from sweeps.record import Record
from sweeps.reporting.mirror.syncing import get_mirror_lock
from tests.support.records import delete_outcome, execute_sql
from tests.support.tracking import manage_processes, write_current_report

GET_LINES = "chart => chart.data.map(line => [line.marker.color, Array.from(line.y)])"


@pytest.fixture
def proxy_environment():
    """A proxy that accepts nothing. The test fails if any process connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        names = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
        yield dict.fromkeys(names, address) | {"NO_PROXY": "", "no_proxy": ""}
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture(scope="module")
def moved_server(reference_snapshot, tmp_path_factory):
    """Serves a copy of a store until Ctrl-C. Yields the process, its base URL and the directory."""
    root = tmp_path_factory.mktemp("moved")
    directory = shutil.copytree(reference_snapshot.record.directory.parent, root / "new directory")
    write_current_report(Record(directory / "demo"))
    with manage_processes() as start_python:
        server = start_python(
            "-m", "sweeps", "ui", "--dir", directory, "--port", 0, TMPDIR=str(root)
        )
        yield server, server.stdout.readline().partition("/sweeps/")[0], directory
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0


def test_only_the_token_opens_a_moved_store(reference_snapshot, moved_server):
    import mlflow

    server, base_url, directory = moved_server
    run_id = reference_snapshot.parent.info.run_id
    [copy] = directory.glob(f"mlflow.artifacts/*/{run_id}/artifacts/sweep.json")
    copy.with_name("mine.txt").write_text("the copy")
    origin, _, token = base_url.rpartition("/")
    session = requests.Session()
    session.trust_env = False
    artifact_path = f"/get-artifact?path=mine.txt&run_id={run_id}"
    assert session.get(base_url + artifact_path).text == "the copy"
    assert session.get(f"{base_url}/ajax-api/3.0/mlflow/assistant/config").status_code == 404
    assert session.get(base_url).url == f"{base_url}/"

    unknown_page = session.get(f"{base_url}/sweeps/<i>").text
    assert "&lt;i&gt;" in unknown_page
    assert "<i" not in unknown_page

    assert len(token) >= 32
    routes = [
        ("GET", "/"),
        ("GET", "/health"),
        ("GET", "/sweeps/demo"),
        ("GET", "/static-files/index.html"),
        ("GET", artifact_path),
        ("GET", "/api/2.0/mlflow-artifacts/artifacts"),
        ("POST", "/graphql"),
        ("POST", "/v1/traces"),
        ("POST", "/api/2.0/mlflow/runs/delete"),
        ("POST", "/ajax-api/2.0/mlflow/runs/delete"),
        ("OPTIONS", "/api/2.0/mlflow/runs/delete"),
    ]
    for prefix in ("", f"/{token[:-1]}", f"/{token}0", "/α"):
        for method, path in routes:
            response = session.request(method, origin + prefix + path, json={"run_id": run_id})
            assert response.status_code == 403
            assert token not in response.text + repr(response.headers)
    assert mlflow.MlflowClient(base_url).get_run(run_id).info.lifecycle_stage == "active"

    process_files = [Path(f"/proc/{server.pid}/{name}") for name in ("cmdline", "environ")]
    for file in filter(Path.is_file, [*process_files, *directory.parent.rglob("*")]):
        assert token.encode() not in file.read_bytes()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_one_link_shows_the_current_leaders_and_no_request_leaves_the_host(
    runs_directory, spec, moved_server, start_python, proxy_environment, wait_until
):
    spec = spec | {
        "name": "α & co",
        "fixed": {"decoder": "regression", "second_layer_start": 300},
        "search": {"alpha": [0, 1], "n_ar": {"low": 8, "high": 19}},
        "prune": False,
    }
    record = run_inline(spec, runs_directory)
    outcome = delete_outcome(record.directory)
    list_trial_rows = execute_sql(record.directory, "DELETE FROM trials RETURNING *")
    # As if the sweep's logger had not yet written anything.
    (mirror_lock := get_mirror_lock(record.directory)).acquire()
    arguments = ["-m", "sweeps", "ui", "--dir", runs_directory, "--port", 0]
    server = start_python(*arguments, **proxy_environment)
    link = server.stdout.readline().strip()
    base_url = link.partition("/sweeps/")[0]
    origin = base_url.rpartition("/")[0]
    assert origin.startswith("http://127.0.0.1:")
    requested, refused = [], []
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page = browser.new_context(
            viewport={"width": 1600, "height": 900}, reduced_motion="reduce"
        ).new_page()
        page.set_default_timeout(120_000)
        page.context.on("request", lambda request: requested.append(request.url))
        page.on(
            "response", lambda response: response.status == 403 and refused.append(response.url)
        )
        frame = page.frame_locator("iframe")

        def assert_reload_shows(leaders):
            """Checks for one log-scale e(t) per trial or entry, each in its own colour."""
            page.reload()
            assert page.url == link
            chart = frame.locator(".js-plotly-plot").first
            # MLflow draws a translucent, unsmoothed copy after each line.
            expect(chart.locator(".scatterlayer .trace")).to_have_count(2 * len(leaders))
            expect(chart).to_be_in_viewport()
            assert chart.evaluate("chart => chart.layout.yaxis.type") == "log"
            colours, curves = zip(*chart.evaluate(GET_LINES)[::2], strict=True)
            assert len(set(colours)) == len(leaders)
            for leader in leaders:
                errors = [record.get_curves(key)["error"] for key in leader.keys[0]]
                assert pytest.approx(list(np.mean(errors, axis=0))) in curves

        def list_distinct_models():
            pairs = zip(record.confirmation.measured, record.verdict.models, strict=True)
            return [entry for entry, model in pairs if model.same_as is None]

        page.goto(link)
        expect(page.get_by_text("no runs in MLflow yet")).to_be_visible()
        mirror_lock.release()
        expect(frame.get_by_text("0 matching runs")).to_be_visible()
        expect(frame.get_by_placeholder("Ask a question")).to_have_count(0)

        for row in list_trial_rows:
            execute_sql(record.directory, "INSERT INTO trials VALUES (?, ?, ?)", *row)
        assert_reload_shows(record.list_trials())

        execute_sql(record.directory, "INSERT INTO documents VALUES ('outcome', ?)", outcome)
        write_current_report(record)
        assert_reload_shows(former_models := list_distinct_models())

        rivals = [{"name": "added", "model": "autoregression"}, *spec["compare"]]
        record = run_inline(spec, runs_directory, trials=9, compare=rivals)
        assert record.confirmation.measured[0].params != former_models[0].params
        assert_reload_shows(list_distinct_models())

        anchors = page.locator("nav a").all()
        links = {anchor.inner_text(): anchor.evaluate("link => link.href") for anchor in anchors}
        page.goto(links["Score against alpha"])
        chart = page.locator(".js-plotly-plot").first
        expected_points = {
            (entry.params["alpha"], record.compute_score(entry.keys))
            for entry in record.confirmation.levels
        }
        get_points = "({data}) => data.flatMap(trace => trace.x.map((x, i) => [+x, trace.y[i]]))"
        assert len(expected_points) > 1
        wait_until(lambda: set(map(tuple, chart.evaluate(get_points))) == expected_points)

        # A user's name for a model stays text in the verdict, which MLflow shows as Markdown.
        page.goto(links["Verdict"])
        sentence = next(text for text in record.verdict.sentences if "<b>" in text)
        expect(page.get_by_text(sentence)).to_be_attached()
        trials = page.get_by_role("link", name="Trials", exact=True).evaluate("link => link.href")
        assert trials == links["Trials"]
        page.goto(trials)
        for heading in ("score", "n_ar"):
            expect(page.get_by_role("columnheader", name=heading).first).to_be_visible()
        assert all(url.startswith((origin, "blob:", "data:")) for url in requested)

        # A second server on the host has its own token, and visiting it ends no session.
        other_base_url = moved_server[1]
        other_page = page.context.new_page()
        assert other_page.goto(f"{other_base_url}/health").ok
        token = urllib.parse.urlsplit(base_url).path
        assert other_page.goto(f"{other_base_url.rpartition('/')[0]}{token}/health").status == 403
        assert other_page.goto(f"{origin}/").status == 403
        expect(other_page.get_by_text("Open the link that")).to_be_visible()
        assert not page.context.cookies()  # They would be sent to every port of the host.
        page.goto(links["Report"])
        report_frame = page.frame_locator("iframe").first
        expect(report_frame.get_by_role("heading", name="Verdict")).to_be_visible()
        assert not refused
        browser.close()

    [report] = record.directory.parent.glob("mlflow.artifacts/*/*/artifacts/report.html")
    assert "<h2>Verdict</h2>" in report.read_text()
    assert all(
        url.startswith((origin, other_base_url.rpartition("/")[0], "blob:", "data:"))
        for url in requested
    )

    process = psutil.Process(server.pid)
    assert not process.children()
    listening = [
        connection.laddr.ip
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening == ["127.0.0.1"]
    server.terminate()
    assert server.stderr.read() == "MLflow is serving this link. Ctrl-C stops it.\n"
    assert server.wait() == 0
