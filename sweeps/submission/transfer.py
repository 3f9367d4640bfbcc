"""Archives a sweep's directory, and merges copies of a sweep without losing results."""

import contextlib
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from cla.io.files import is_directory, list_directory
from cla.io.permissions import Sources, is_world_readable
from sweeps.errors import UserError
from sweeps.record import Record
from sweeps.record.writer import RecordWriter

_WORLD_READABLE_COMMENT = b"world-readable"


def write_archive(directory: Path, file: IO[bytes], sources: Sources) -> None:
    """Zips a sweep that has no driver, noting whether all of its `sources` are world-readable."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = _WORLD_READABLE_COMMENT if is_world_readable(sources) else b""
        for path in _list_files(directory):
            if not path.match("driver.*"):
                archive.write(path, path.relative_to(directory))


def write_snapshot(record: Record, file: IO[bytes]) -> None:
    """Zips a consistent copy of `record`, whose driver may be running."""
    with tempfile.TemporaryDirectory() as directory:
        merge_record(record, Path(directory))
        write_archive(Path(directory), file, record.source_paths)


@contextlib.contextmanager
def open_archive(file: IO[bytes] | Path) -> Iterator[tuple[Record, Sources]]:
    """Yields an archive's record, and its `sources`: private unless the sender's were public.

    Group permissions are not transferred, since group ids differ between machines.
    """
    with tempfile.TemporaryDirectory() as directory, zipfile.ZipFile(file) as archive:
        archive.extractall(directory)
        yield Record(Path(directory)), [] if archive.comment == _WORLD_READABLE_COMMENT else [None]


def is_other_sweep(record: Record, sweep_directory: Path) -> bool:
    """Returns whether `sweep_directory` holds a sweep that is not a copy of `record`."""
    other = Record(sweep_directory)
    return other.exists and other.manifest.id != record.manifest.id


def merge_record(source: Record, sweep_directory: Path, *, sources: Sources = ()) -> None:
    """Adds the results of `source` to the copy in `sweep_directory`, which need not exist.

    The driver of `source` may be running. Results depend on the spec alone, so the trials of one
    copy are a prefix of the other's. The directory is made no more readable than `sources`.

    Raises:
        UserError: `sweep_directory` holds other files, a different sweep or a running one.
    """
    if is_other_sweep(source, sweep_directory):
        raise UserError(
            f"{sweep_directory} holds a different sweep of the same name, and is left unchanged; "
            "choose another directory with --dir"
        )
    manifest = max(
        (record.manifest for record in (source, Record(sweep_directory)) if record.exists),
        key=lambda manifest: (manifest.n_revisions, manifest.spec.trials),
    )
    with RecordWriter.open(
        sweep_directory, manifest, load_cases(source), retries=False, sources=sources
    ) as writer:
        writer.merge_from(source)


def import_record(source: Record, sweep_directory: Path, sources: Sources) -> None:
    """Merges a downloaded record. `sources` apply only to a new copy.

    An existing copy has the permissions of its own inputs, which the sender does not know.
    """
    is_new = not Record(sweep_directory).exists
    merge_record(source, sweep_directory, sources=sources if is_new else ())


def load_cases(record: Record) -> list[Any]:
    """Returns all of a sweep's stored cases."""
    return [record.load_case(index) for index in range(len(record.manifest.cases))]


def _list_files(directory: Path) -> Iterator[Path]:
    for path in list_directory(directory):
        yield from _list_files(path) if is_directory(path) else [path]
