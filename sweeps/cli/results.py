"""`cla-sweep curves` and `cla-sweep compare`."""

import sys
from typing import Annotated

import typer

from sweeps.cli.options import DEFAULT_DIR, AsJson, Directory, Name, Output
from sweeps.cli.outputs import CURVES, check_output, open_output
from tracking.spreadsheet import escape_formula


def curves(name: Name, output: Output = None, directory: Directory = DEFAULT_DIR) -> None:
    """Write e(t) and the transition counts of every measured model and seed, as long CSV."""
    from sweeps.api import load

    check_output(output, CURVES, {})
    result = load(name, dir=directory)
    if result.record.state != "finished":
        print(f"{name!r} has not finished: these are its best trial's so far.", file=sys.stderr)
    table = result.curves()
    for column in ("model", "dataset"):
        table[column] = table[column].astype("category").map(escape_formula)
    with open_output(output, sources=result.record.source_paths) as file:
        table.to_csv(file, index=False, lineterminator="\n")


def compare(
    name: Name,
    other: Annotated[str, typer.Argument(metavar="OTHER", help="A sweep of the same data.")],
    as_json: AsJson = False,
    directory: Directory = DEFAULT_DIR,
) -> None:
    """Compare two sweeps' winners, paired by seed and row."""
    from sweeps.api import load

    first = load(name, dir=directory)
    comparison = first.compare(load(other, dir=directory))
    label, outcome = first.record.manifest.spec.resolved_objective.label, comparison.outcome
    effect = f"has {comparison.ratio} times the {label} of that of {other}"
    if comparison.difference:
        effect = f"differs in {label} from that of {other} by {comparison.difference}"
    conclusion = f"it is clearly {outcome}" if outcome in ("better", "worse") else outcome
    sentence = f"The winner of {name} {effect}: {conclusion}."
    print(comparison.model_dump_json(indent=2) if as_json else sentence)
