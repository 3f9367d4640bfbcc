"""Stores a checked sweep, and runs it later from its directory alone, without its input files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cla.io.permissions import Sources
from sweeps import api
from sweeps.record import Record
from sweeps.record.resume_checks import validate_resume
from sweeps.record.winner import require_winner
from sweeps.record.writer import RecordWriter
from sweeps.reporting import status
from sweeps.search.driver import create_manifest
from sweeps.search.progress import Progress
from sweeps.spec import Spec
from sweeps.submission.transfer import load_cases


def store_sweep(
    spec: Spec, cases: Sequence[Any], sweep_directory: Path, *, sources: Sources = ()
) -> None:
    """Creates or extends a sweep as `api.launch_sweep` does, but evaluates nothing.

    `sweep_directory` is made no more readable than `sources` and the inputs that `spec` names.
    """
    manifest = create_manifest(spec, cases)
    validate_resume(sweep_directory, manifest)
    with RecordWriter.open(sweep_directory, manifest, cases, retries=False, sources=sources):
        pass


def run_stored_sweep(
    sweep_directory: Path, *, runs_directory: Path | None = None, **launch_options: Any
) -> None:
    """Passes a stored sweep and `launch_options` to `api.launch_sweep`, and prints the result.

    If `runs_directory` is given, the sweep is written there and `sweep_directory` is only read.
    """
    stored = Record(sweep_directory)
    record = api.launch_sweep(
        stored.manifest.spec,
        load_cases(stored),
        runs_directory or sweep_directory.parent,
        Progress(),
        **launch_options,
    )
    require_winner(record)
    print(status.describe_sweep(record))
