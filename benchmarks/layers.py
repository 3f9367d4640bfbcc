"""The last tables of docs/reproduction.md: `python -m benchmarks.layers DIRECTORY`.

The sweeps are kept in DIRECTORY, so an interrupted run resumes. The figure goes there too.
"""

from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure

import cla
import sweeps
from benchmarks.table import print_table
from sweeps.data import SyntheticDatasetSpec, load_series
from sweeps.record import Record
from sweeps.verdicts import compare

FIXED = ("alpha_0.1", "paper", "alpha_0.5", "one_layer")


def list_series(record: Record) -> list[tuple[int | None, str]]:
    return [*enumerate(dataset.name for dataset in record.manifest.cases), (None, "All")]


def print_layers(record: Record) -> None:
    """Prints each depth's error over that of the one below."""
    entries = {e.params["n_layers"]: e for e in record.confirmation.measured if e.trial is not None}
    rows = [
        [
            name,
            *(compare(record, entries[n], entries[n - 1], dataset=index).ratio for n in (2, 3, 4)),
        ]
        for index, name in list_series(record)
    ]
    print_table(["Series", "Two over one", "Three over two", "Four over three"], rows)


def print_adaptive(record: Record) -> None:
    """Prints `auto` over each series' best fixed alpha, and adaptive synapses over plain ones."""
    entries, rows, ratios = {entry.name: entry for entry in record.confirmation.measured}, [], []
    pairs = [
        ("winner", "one_layer"),
        ("adaptive_one_layer", "one_layer"),
        ("adaptive_paper", "paper"),
    ]
    for index, name in list_series(record):
        others = [compare(record, entries[a], entries[b], dataset=index).ratio for a, b in pairs]
        if index is None:
            rows.append([name, "", f"{np.exp(np.log(ratios).mean()):.3g}", *others])
            continue
        best = min(
            (entries[n] for n in FIXED), key=lambda entry: record.compute_score([entry.keys[index]])
        )
        ratio = compare(record, entries["winner"], best, dataset=index).ratio
        ratios.append(ratio.estimate)
        rows.append([name, best.params["alpha"], ratio, *others])
    header = ["Series", "Best α", "Auto over it", "Auto over one layer"]
    print_table([*header, "Adaptive synapses, one layer", "Two layers"], rows)


def draw_layers(path: Path) -> None:
    """Draws how many active columns each phase of one cycle shares with each of the next."""
    series = load_series(SyntheticDatasetSpec(series="combined_sine_2"), steps=60_200, horizon=1)
    model = cla.Predictor(cla.Params(alpha=0.25, n_layers=4), calibration=series.calibration)
    model.trace(series.rows[:60_000])
    is_active = np.zeros((4, 200, model.params.n_columns))
    for step, value in enumerate(series.rows.values[60_000:]):
        model.step(value)
        for level, layer in enumerate(model.inspect(synapses=False)):
            is_active[level, step, layer.active_columns] = 1
    figure = Figure((10, 2.7), layout="constrained")
    panels = figure.subplots(1, 4, sharey=True)
    for level, (axes, rows) in enumerate(zip(panels, is_active, strict=True)):
        image = axes.imshow(
            rows[100:] @ rows[:100].T, cmap="Greys", origin="lower", vmin=0, vmax=40
        )
        axes.set(title=f"Layer {level + 1}", xlabel="step of one cycle")
    panels[0].set_ylabel("step of the next")
    figure.colorbar(image, ax=panels, label="shared columns", shrink=0.8)
    figure.savefig(path, dpi=100)


def main(directory: Path) -> None:
    print_layers(sweeps.run("layers", dir=directory).record)
    print_adaptive(sweeps.run("adaptive", dir=directory).record)
    draw_layers(directory / "layers.png")


if __name__ == "__main__":
    typer.run(main)
