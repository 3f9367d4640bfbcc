"""Runs both papers' experiments, prints each claim's figure, and draws the docs' figures.

The sweeps are kept in DIRECTORY, so an interrupted run resumes. The figures go there too.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import typer
from scipy import stats

import sweeps
from benchmarks.table import print_table
from cla.params.presets import PRESETS
from sweeps.record import Record
from sweeps.reporting.report.outline import build_page
from sweeps.verdicts import compare

N_SEEDS = 20
# Each departs in one way from the shipped reading, but for `nupic`, which departs in three.
LAYER_READINGS: dict[str, dict[str, Any]] = {
    "as shipped": {},
    "active cells are decoded": {"decode_from": "active"},
    "the vote decodes": {"decoder": "vote"},
    "fed-back cells learn": {"fed_back_cells_learn": True},
    "no punishment": {"punishment": 0},
    "punishment 0.001": {"punishment": 0.001},
    "punishment 0.02": {"punishment": 0.02},
    "preset nupic": PRESETS["nupic"],
}
UPDATE_READINGS: dict[str, dict[str, Any]] = {
    "as shipped": {},
    "last value when empty": {"empty_forecast": "last_value"},
    "pooler decrement 0.00025225": {"column_decrement": 0.00025225},
    "15 or more synapses": {"n_ar": 14},
    "boosting 100": {"boost_strength": 100, "matching_threshold": 16},
}

# Each claim: the dataset, the curve, and the method said to be lower or higher than another.
UPDATE_CLAIMS = [
    *((0, "error", method, "<", "conventional") for method in "ABC"),
    *((0, "error", "C", "<", method) for method in "AB"),
    *((0, "case_2", method, "<", "conventional") for method in "ABC"),
    (0, "case_2", "A", "<", "B"),
    *((0, "case_3", method, ">", other) for method in "BC" for other in ("conventional", "A")),
    (1, "error", "B", "<", "conventional"),
    (1, "error", "A", "=", "conventional"),
    (1, "case_2", "A", "<", "conventional"),
    (1, "case_3", "B", ">", "conventional"),
]
LSTMS = ("lstm_adam", "lstm_rmsprop", "lstm_sgd")
LAYER_CLAIMS = [
    (0, "winner", "=", "simple_cla"),
    *((0, cla, "<", "conventional_cla") for cla in ("winner", "simple_cla")),
    *(
        (0, cla, "<", lstm)
        for cla in ("winner", "simple_cla", "conventional_cla")
        for lstm in LSTMS
    ),
    *(
        (dataset, "winner", "<", rival)
        for dataset in range(1, 6)
        for rival in ("simple_cla", "conventional_cla", *LSTMS)
    ),
]


def run_builtin_spec(spec: str, reading: str, fixed: dict[str, Any], directory: Path) -> Record:
    """Runs a built-in spec with some parameters changed."""
    changes = {f"fixed.{name}": value for name, value in fixed.items()}
    name = f"{spec}, {reading}" if fixed else spec
    return sweeps.run(spec, name=name, dir=directory, **changes).record


def save_figures(record: Record) -> None:
    """Writes the report's figures beside the sweep's directory."""
    for figure in build_page(record).figures:
        record.directory.with_name(f"{record.directory.name}-{figure.name}.png").write_bytes(
            figure.png
        )


def format_comparison(comparison: Any, claim: str) -> str:
    """Returns a ratio with its interval, and whether it supports `claim`."""
    relation = {"better": "<", "worse": ">"}.get(comparison.outcome, "=")
    mark = "~" if relation == "=" else "✓" if relation == claim else "✗"
    return f"{comparison.ratio} {mark}"


def reproduce_update_methods(directory: Path) -> None:
    records = [
        run_builtin_spec("update-methods", *reading, directory)
        for reading in UPDATE_READINGS.items()
    ]
    rows = []
    for dataset, curve, method, claim, other in UPDATE_CLAIMS:
        rows.append([records[0].manifest.cases[dataset].name, f"{curve}: {method} {claim} {other}"])
        for record in records:
            entries = {
                entry.params["update_method"]: entry
                for entry in record.confirmation.measured
                if entry.trial is not None
            }
            comparison = compare(
                record,
                entries[method],
                entries[other],
                curve=curve,
                dataset=dataset,
                across_rows=False,
            )
            rows[-1].append(format_comparison(comparison, claim))
    print_table(["Series", "Claim", *UPDATE_READINGS], rows)
    save_figures(records[0])


def reproduce_alpha(directory: Path) -> None:
    record = run_builtin_spec("alpha", "", {}, directory)
    curve = record.verdict.alpha.overall
    by_alpha = list(zip(curve.points, record.confirmation.levels, strict=True))
    _, lowest = min(by_alpha, key=lambda pair: pair[0].score.estimate)
    paper_entry = next(entry for point, entry in by_alpha if point.same_model.high > 0.25)
    rows = [
        [
            point.same_model,
            point.score,
            format_comparison(point.versus_one_layer, "<") if point.versus_one_layer else "",
            format_comparison(compare(record, entry, lowest, n_comparisons=len(by_alpha) - 1), ">"),
        ]
        for point, entry in by_alpha
    ]
    print_table(["α", "Score", "Over one layer", "Over the lowest"], rows)
    print(
        "α = 0 over α = 0.25:", format_comparison(compare(record, by_alpha[0][1], paper_entry), ">")
    )
    print(*record.verdict.sentences, "", sep="\n")
    save_figures(record)


def reproduce_rules(directory: Path) -> None:
    """Measures two layers at α = 0.25 against one, with each rule of the reading changed."""
    rivals = [
        {"name": f"{reading}, {alpha}", "fixed": fixed | {"alpha": alpha}}
        for reading, fixed in LAYER_READINGS.items()
        for alpha in (0.25, 1)
    ]
    spec = {"datasets": ["combined_sine_2"], "search": {}, "seeds": 1, "compare": rivals}
    record = sweeps.run(spec, name="rules", dir=directory, confirm={"seeds": N_SEEDS}).record
    entries = {entry.name: entry for entry in record.confirmation.measured}
    errors = {model.name: model.datasets[0].mean_e for model in record.verdict.models}
    rows = []
    for reading in LAYER_READINGS:
        two_layers, one_layer = f"{reading}, 0.25", f"{reading}, 1"
        ratio = format_comparison(compare(record, entries[two_layers], entries[one_layer]), "<")
        rows.append([reading, f"{errors[one_layer]:.3g}", f"{errors[two_layers]:.3g}", ratio])
    print_table(["Reading", "e(t), one layer", "e(t), two", "Two over one"], rows)


def reproduce_double_layer(directory: Path) -> None:
    record = run_builtin_spec("double-layer", "", {}, directory)
    entries = {entry.name: entry for entry in record.confirmation.measured}
    rows = [
        [
            record.manifest.cases[dataset].name,
            f"{model.replace('winner', 'two layers')} {claim} {rival}",
            format_comparison(
                compare(record, entries[model], entries[rival], dataset=dataset), claim
            ),
        ]
        for dataset, model, claim, rival in LAYER_CLAIMS
    ]
    print_table(["Series", "Claim", "Ratio"], rows)
    print_errors(record)
    print_peaks(record)
    save_figures(record)


def print_peaks(record: Record) -> None:
    """Prints how high e(t) rises on the sine with two layers, over how high it does with one."""
    entries = {entry.name: entry for entry in record.confirmation.measured}
    two_layers, one_layer = (
        np.array([record.get_curves(key)["error"][500:] for key in entries[name].keys[0]])
        for name in ("winner", "simple_cla")
    )
    for name, measure in {"Highest e(t)": np.max, "Spread of e(t)": np.std}.items():
        logs = np.log(measure(two_layers, axis=1) / measure(one_layer, axis=1))
        low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
        print(f"{name} in the last half: {np.exp(logs.mean()):.3g} ({low:.3g} to {high:.3g})")


def reproduce_benchmark(directory: Path) -> None:
    record = run_builtin_spec("benchmark", "", {}, directory)
    print_errors(record)
    names = [dataset.name for dataset in record.manifest.cases]
    winner, *rivals = record.confirmation.measured
    rivals = [rival for rival in rivals if rival.name in ("paper", "lstm", "lookup")]
    rows = [
        [
            name,
            *(
                format_comparison(compare(record, winner, rival, dataset=index), "<")
                for rival in rivals
            ),
        ]
        for index, name in [*enumerate(names), (None, "all six")]
    ]
    print_table(["Series", *(f"winner over {rival.name}" for rival in rivals)], rows)
    for search in record.manifest.spec.searches:
        entry = next(e for e in record.confirmation.measured if e.model == search.model)
        print(search.name, record.list_trials(search.name)[entry.trial].params)
    print(*record.verdict.sentences, sep="\n")


def print_errors(record: Record) -> None:
    """Prints each model's mean e(t) on each series."""
    rows = [
        [model.name, *(f"{dataset.mean_e:.3g}" for dataset in model.datasets), str(model.score)]
        for model in record.verdict.models
    ]
    print_table(["Mean e(t)", *(dataset.name for dataset in record.manifest.cases), "Score"], rows)


EXPERIMENTS: dict[str, Callable[[Path], None]] = {
    "update-methods": reproduce_update_methods,
    "alpha": reproduce_alpha,
    "rules": reproduce_rules,
    "double-layer": reproduce_double_layer,
    "benchmark": reproduce_benchmark,
}


def main(directory: Path, only: list[str] | None = None) -> None:
    for experiment in only or EXPERIMENTS:
        EXPERIMENTS[experiment](directory)


if __name__ == "__main__":
    typer.run(main)
