"""The report of simulated sweeps, in a real browser."""

import csv
import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.simulation import run_simulated_sweep
from sweeps.api import SweepResult
from sweeps.reporting.report import build_page
from tests.support.records import delete_outcome, execute_sql
from tracking.page import Line, Panel, ReportFigure, draw_panels
from tracking.page.tables import to_csv, to_latex

MARKUP_NAME = "_<img src=x onerror=\"document.title='run'\"> $\\bad{$ {{7*7}} 电</table><script>"
SECTIONS = [
    "Verdict",
    "Error against α",
    "Comparison",
    "Error over time",
    "Transition counts",
    "Forecasts",
    "Search history",
    "Parameters",
    "Spec and versions",
    "The data",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"],
        )


@pytest.fixture(scope="module")
def full_record(tmp_path_factory):
    """A search of a file and a generated series, with a searched rival, pruning and failures."""
    directory = tmp_path_factory.mktemp("full")
    pd.DataFrame({"kw": np.sin(np.arange(14_000) / 9)}).to_csv(directory / "load.csv", index=False)

    def compute_true_score(request):
        if request.params.get("n_ar") == 8 or request.params.get("cells_per_column") == 2:
            return MARKUP_NAME
        return 0.05 + 0.1 * abs(request.params.get("alpha", 0.5) - 0.3)

    rival = {"n_ar": {"low": 9, "high": 19}, "update_method": ["A", "B"]}
    return run_simulated_sweep(
        directory,
        compute_true_score,
        name="a&b $x$",
        datasets=["sine", {"path": str(directory / "load.csv"), "name": MARKUP_NAME}],
        search={
            "alpha": {"low": 0, "high": 1},
            "n_ar": [8, 12, 15],
            "permanence_increment": {"low": 0.01, "high": 0.3, "log": True},
        },
        sampler="random",
        trials=50,
        seeds=1,
        confirm={"seeds": 3, "selection_seeds": 3},
        compare=[
            "last_value",
            {"name": MARKUP_NAME, "search": rival},
            {"name": "broken", "fixed": {"cells_per_column": 2}},
        ],
    )


def list_titles(page):
    return [section.title for section in page.sections]


def test_the_page_is_self_contained_and_escapes_names(full_record, browser, tmp_path, recwarn):
    style = dict(pyplot.rcParams)
    page = build_page(full_record)
    (tmp_path / "report.html").write_text(page.to_html(), encoding="utf-8")
    assert [str(warning.message) for warning in recwarn] == []
    assert (dict(pyplot.rcParams), pyplot.get_fignums()) == (style, [])
    assert {"slices", "slices_2"} <= {figure.name for figure in page.figures}

    # Without the page's own policy, so that only the escaping is tested.
    tab = browser.new_context(bypass_csp=True, offline=True).new_page()
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [tab.url]
    assert tab.title() == "a&b $x$ · cla-sweep report"
    assert tab.locator("script, [onerror]").count() == 0
    assert tab.locator("h2").all_inner_texts() == SECTIONS
    assert tab.locator("#verdict li").all_inner_texts() == full_record.verdict.sentences
    cells = tab.locator("td").all_inner_texts()
    assert {MARKUP_NAME, f"Failed: {MARKUP_NAME}", str(full_record.verdict.winner.score)} <= set(
        cells
    )
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths == [1920] * len(page.figures)
    for width in (1280, 390):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    # A phone gets figures that were drawn for its width, and tables that need no scrolling.
    tab.wait_for_function("[...document.images].every(image => image.naturalWidth == 700)")
    assert tab.evaluate(
        "[...document.querySelectorAll('.scroll')].every(x => x.scrollWidth <= x.clientWidth)"
    )


def test_a_small_grid_shows_every_cell_and_is_the_same_each_time(tmp_path):
    methods = ["conventional", "A", "B", "C"]
    record = run_simulated_sweep(
        tmp_path,
        lambda request: 0.01 if request.params["update_method"] == "B" else 0.1,
        search={"update_method": methods},
        sampler="grid",
    )
    page = build_page(record)
    [totals] = [
        section.blocks[1] for section in page.sections if section.title == "Transition counts"
    ]
    assert [row[0].text for row in totals.rows[1:]] == [
        "winner (update_method=B)",
        *(f"update_method={method}" for method in methods if method != "B"),
        "paper",
    ]
    assert "error_of_cells" in [figure.name for figure in page.figures]
    assert build_page(record).figures[0].render_at_column_width("svg") == page.figures[
        0
    ].render_at_column_width("svg")
    assert build_page(record).tables == page.tables


def test_an_unfinished_sweep_has_no_verdict(tmp_path):
    record = run_simulated_sweep(
        tmp_path, lambda request: 0.1, search={"n_ar": [10, 12]}, trials=1, seeds=1
    )
    delete_outcome(record.directory)
    page = build_page(record)
    assert page.sentences[0].startswith("There is no verdict yet: the sweep is interrupted")
    assert "Comparison" not in list_titles(page)
    assert {"Error over time", "Search history"} <= set(list_titles(page))

    execute_sql(record.directory, "DELETE FROM trials")
    page = build_page(type(record)(record.directory))
    assert list_titles(page) == ["Spec and versions", "The data"]


def test_a_sweep_whose_trials_all_failed_gives_the_reason(tmp_path):
    record = run_simulated_sweep(
        tmp_path, lambda request: "diverged", search={"n_ar": [10, 12]}, trials=2
    )
    page = build_page(record)
    assert "no winner" in page.sentences[0]
    assert "diverged" in page.sentences[1]
    assert list_titles(page) == ["Search history", "Spec and versions", "The data"]


def test_a_perfect_model_on_a_tiny_series_with_one_seed_and_no_search(tmp_path):
    record = run_simulated_sweep(tmp_path, lambda request: 0, steps=20, search={}, confirm=False)
    page = build_page(record)
    assert "Error over time" in list_titles(page)
    assert "Search history" not in list_titles(page)


def test_figures_draw_names_literally():
    def count_dark_pixels(label):
        drawing = draw_panels([Panel("", [Line(label, [0, 1], [0, 1])])], x_label="", y_label="")
        png = ReportFigure("", "", "", drawing).png
        return (np.asarray(Image.open(io.BytesIO(png)).convert("L")) < 128).sum()

    assert count_dark_pixels("_load") > count_dark_pixels("load")
    assert count_dark_pixels("$ab$") > count_dark_pixels("$ab") > count_dark_pixels("ab")


def test_a_grid_over_two_parameters_has_its_best_alpha_for_each_of_the_other(tmp_path):
    def compute_true_score(request):
        return 0.05 + abs(request.params["alpha"] - {10: 0.5, 15: 0.25}[request.params["n_ar"]])

    search = {"alpha": [0, 0.25, 0.5, 0.75, 1], "n_ar": [10, 15]}
    record = run_simulated_sweep(
        tmp_path, compute_true_score, 0.02, search=search, sampler="grid", seeds=1
    )
    [grid] = [section for section in build_page(record).sections if section.title == "The grid"]
    heat_map, table = grid.blocks
    assert heat_map.png
    assert [[cell.text for cell in row[:2]] for row in table.rows] == [
        ["10", "0.5"],
        ["15", "0.25"],
    ]
    assert record.verdict.sentences[0].startswith("Best α: 0.5, at n_ar=10.")
    summary = SweepResult(record)._repr_html_()
    assert (record.verdict.sentences[0] in summary, summary.count("<img")) == (True, 1)


def test_importance_needs_trials_and_skips_what_the_best_ignores(tmp_path):
    def compute_true_score(request):
        return (
            0.05 if request.params["decoder"] == "regression" else request.params["classifier_rate"]
        )

    search = {"decoder": ["classifier", "regression"], "classifier_rate": {"low": 0.1, "high": 1}}
    search["punishment"] = {"low": 0.001, "high": 0.1}
    for n_trials, expected in [(12, []), (40, [["decoder"]])]:
        record = run_simulated_sweep(
            tmp_path,
            compute_true_score,
            0.05,
            search=search,
            trials=n_trials,
            sampler="random",
            seeds=1,
        )
        figures = [
            figure.draw(9) for figure in build_page(record).figures if figure.name == "importance"
        ]
        assert [
            [label.get_text() for label in drawing.axes[0].get_yticklabels()] for drawing in figures
        ] == expected


def test_tables_keep_names_as_text_in_csv_and_latex(full_record, tmp_path):
    tables = build_page(full_record).tables
    for table in tables:
        header, *rows = csv.reader(io.StringIO(to_csv(table)))
        assert all(len(row) <= len(header) for row in rows)
    assert any(
        MARKUP_NAME in row for table in tables for row in csv.reader(io.StringIO(to_csv(table)))
    )
    body = "\n".join(map(to_latex, tables))
    assert r"\$\textbackslash{}bad\{\$" in body
    assert body.isascii()
    if shutil.which("pdflatex"):
        start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (tmp_path / "paper.tex").write_text(f"{start}\n{body}\\end{{document}}")
        subprocess.run(
            ["pdflatex", "-halt-on-error", "paper"],
            cwd=tmp_path,
            check=True,
            stdin=subprocess.DEVNULL,
        )
