"""`cla-sweep predict` and `cla-sweep detect`."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cla.io.files import path_exists
from sweeps.cli.options import Config, Output
from sweeps.cli.outputs import (
    ALARMS,
    FORECASTS,
    OutputFormat,
    check_output,
    open_output,
    wrap_write_errors,
)
from sweeps.errors import UserError, reraise_as_user_error

if TYPE_CHECKING:
    from sweeps.data.parsed import ParsedDataset
    from sweeps.predict import Deployment, Monitor

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, Parquet or xlsx file.")]
StateFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Continue from this file if it exists, and save to it."),
]
Dataset = Annotated[
    str | None, typer.Option(help="Which of the export's datasets the file continues.")
]
UserClass = Annotated[
    str | None, typer.Option(metavar="FILE:CLASS", help="Your own model class, which it may run.")
]
Overlap = Annotated[
    Literal["refuse", "skip", "ignore", "keep"],
    typer.Option(help="What to do with rows that the state has seen."),
]


def predict(
    path: Config,
    data: Data,
    output: Output = None,
    state: StateFile = None,
    overlap: Overlap = "refuse",
    last: Annotated[
        bool, typer.Option("--last", help="Only the forecasts from each series' last value.")
    ] = False,
    dataset: Dataset = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Overrides a dataset key, such as column."),
    ] = None,
    model: UserClass = None,
) -> None:
    """Forecast from each row of a file, learning as it goes, and write CSV."""
    _check_files({"CONFIG": path, "DATA": data}, output, FORECASTS, state)

    from sweeps.predict import Deployment

    with _open_model(Deployment, path, dataset, overrides, state, model) as deployment:
        rows = deployment.read(data, overlap=overlap, will_save=state is not None)
        chunks = deployment.advance(rows, only_last=last, is_final=state is None)
        _write_output(deployment, rows, chunks, output, state)


def detect(
    data: Data,
    path: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="A detector's export.")
    ] = None,
    output: Output = None,
    state: StateFile = None,
    overlap: Overlap = "refuse",
    dataset: Dataset = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Sets a dataset key such as column, or a detector's such as warm_up.",
        ),
    ] = None,
    model: UserClass = None,
) -> None:
    """Score each row of a file, raise an alarm for each incident, and write CSV."""
    _check_files({"--config": path, "DATA": data}, output, ALARMS, state)

    from sweeps.predict import Monitor

    with _open_model(Monitor, path, dataset, overrides, state, model) as monitor:
        rows = monitor.read(data, overlap=overlap, will_save=state is not None)
        if notice := monitor.describe_warm_up(rows):
            if not state:
                raise UserError(f"{notice}. Give more rows, a smaller --set warm_up=N, or --state")
            print(f"{notice}.", file=sys.stderr)
        _write_output(monitor, rows, monitor.advance(rows), output, state)


def _check_files(
    inputs: Mapping[str, Path | None], output: Path | None, kind: OutputFormat, state: Path | None
) -> None:
    for role, path in inputs.items():
        if path and not path_exists(path):
            raise UserError(f"{role} {path} does not exist")
    check_output(output, kind, {**inputs, "--state": state})
    check_output(state, None, inputs)


@contextlib.contextmanager
def _open_model(
    model_class: Any,
    config_path: Path | None,
    dataset: str | None,
    overrides: list[str] | None,
    state: Path | None,
    user_class: str | None,
) -> Iterator[Any]:
    """Locks `state`, and yields a `Deployment` or `Monitor` that continues it if it exists."""
    from cla.io.exports import read_configs
    from sweeps.spec.loading import split_override

    with reraise_as_user_error():
        config = read_configs(config_path)[0] if config_path else None
    options = dict(map(split_override, overrides or []))
    with _lock_state(state.resolve()) if state else contextlib.nullcontext():
        saved = state if state and path_exists(state) else None
        model = model_class(config, dataset=dataset, options=options, state=saved, model=user_class)
        if config_path:
            model.source_paths.append(config_path)
        if state:
            model.require_saving()
        yield model


def _write_output(
    model: Deployment | Monitor,
    rows: ParsedDataset,
    chunks: Iterator[Any],
    output: Path | None,
    state: Path | None,
) -> None:
    """Prints the summary of `rows`, writes `chunks` as CSV, and then saves the state."""
    import rich.console
    import rich.progress

    import cla
    from sweeps.data.summary import summarize_dataset

    print(summarize_dataset(rows), file=sys.stderr)
    if not cla.kernels_are_cached():
        print("Compiling the model's kernels, which later runs reuse.", file=sys.stderr)
    previous_count = model.n_rows_seen
    texts = rich.progress.track(
        (chunk.to_csv() for chunk in chunks),
        description="Processing rows",
        console=rich.console.Console(stderr=True),
        transient=True,
        disable=output is None or not sys.stderr.isatty(),
    )
    with open_output(output, sources=model.source_paths) as file:
        # The first chunk is computed before the header, so incompatible rows write nothing.
        file.write(",".join(model.columns).encode() + b"\n" + next(texts := iter(texts), b""))
        file.writelines(texts)
    # Saved last, so that after any failure the same command gives the same output.
    if state:
        with wrap_write_errors(state):
            model.save(state)
        origin = f"{previous_count:,} before this run" if previous_count else "started by this run"
        print(f"{state}: {model.n_rows_seen:,} rows seen ({origin})", file=sys.stderr)


def _lock_state(state: Path) -> contextlib.AbstractContextManager:
    """Acquires the lock file beside `state`, waiting for any other run that has it."""
    import filelock

    lock = filelock.FileLock(state.with_name(f".{state.name}.lock"))
    with wrap_write_errors(lock.lock_file):
        try:
            return lock.acquire(blocking=False)
        except filelock.Timeout:
            print(f"Waiting for another run to finish with {state.name}.", file=sys.stderr)
            return lock.acquire()
