"""Validates and writes the output files and the standard output of all commands."""

import contextlib
import dataclasses
import fcntl
import hashlib
import io
import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from cla.io.files import (
    find_descriptor,
    is_directory,
    is_regular_file,
    is_stream,
    open_atomic,
    path_exists,
    write_file,
)
from cla.io.permissions import Sources
from sweeps.errors import SweepError, UserError

# Other programs infer a file's format from these suffixes.
_KNOWN_SUFFIX_PATTERN = (
    r"\.(html?|json|csv|tsv|pdf|png|jpe?g|svg|md|tex|docx?|xls[xm]?|ods|parquet|pq|np[yz]|zip|gz"
    r"|db)"
)
_HEAD_BYTES = 4096
_INDEX_NAME = ".cla-sweep-files"


@dataclasses.dataclass(frozen=True)
class OutputFormat:
    """A file format that a command writes.

    Attributes:
        name: Its description in messages.
        suffixes: Its valid file suffixes, the preferred one first.
        prefix_pattern: Matches the first bytes of such a file, from any version.
    """

    name: str
    suffixes: tuple[str, ...]
    prefix_pattern: bytes


def _build_header_pattern(required: str, optional: str) -> bytes:
    """Returns a pattern for a whole CSV header, so that a column that a user added fails it."""
    return rf"{required}(,({optional}))*\n".encode()


EXPORT = OutputFormat("an export in JSON", (".json",), rb'[\s\[{]*"format":\s*\d+,\s*"sweep":')
REPORT = OutputFormat(
    "a report in HTML",
    (".html", ".htm"),
    # The head of tracking/page/templates/page.html: only `meta` and `link` precede its title.
    rb'\s*<!DOCTYPE html>\n<html lang="en">\n<head>\n(?=(<meta .*\n)*.*Content-Security-Policy)'
    rb"(<(meta|link) .*\n)+<title>[^<]* \xc2\xb7 cla-sweep report</title>\n",
)
CURVES = OutputFormat(
    "curves in CSV",
    (".csv",),
    _build_header_pattern("model,dataset,seed,step,e_t", "case_[123]|bursts"),
)
ALARMS = OutputFormat(
    "alarms in CSV", (".csv",), _build_header_pattern("time,value,anomaly_score,alarm", "signal")
)
FORECASTS = OutputFormat(
    "forecasts in CSV",
    (".csv",),
    _build_header_pattern(
        "(series,)?time,value,target_time,forecast",
        "anomaly_score|anomaly_likelihood|alarm|step|(low|high)_(80|95)",
    ),
)


def check_output(
    path: Path | None, output_format: OutputFormat | None, other_paths: Mapping[str, Path | None]
) -> None:
    """Raises a UserError if `path` is not writable, or writing would destroy another file.

    Args:
        path: The output, or None for standard output.
        output_format: None for a file that is validated when it is read, such as a state.
        other_paths: The command's other files, by argument name.
    """
    if path is None:
        return
    if is_stream(path):
        _check_descriptor(path)
        return
    for argument, other_path in other_paths.items():
        if other_path and _is_same_file(path, other_path):
            raise UserError(f"{path} would overwrite {argument}; name another file")
    if is_directory(path) or not os.access(path.resolve().parent, os.W_OK):
        raise UserError(f"{path} must be a file in an existing, writable directory")
    if output_format is None:
        return
    if path_exists(path):
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and not re.match(output_format.prefix_pattern, head):
            raise UserError(
                f"{path} exists and does not hold {output_format.name}, so it is not "
                "overwritten. Name another file, or delete it first"
            )
    suffix, valid_suffixes = path.suffix.lower(), output_format.suffixes
    if suffix not in valid_suffixes and re.fullmatch(_KNOWN_SUFFIX_PATTERN, suffix):
        raise UserError(
            f"{path} would hold {output_format.name}, so its name must end in {valid_suffixes[0]}"
        )


@contextlib.contextmanager
def open_output(path: Path | None, *, sources: Sources = ()) -> Iterator[BinaryIO]:
    """Yields a stream to `path`, which is replaced atomically and flushed when the block ends.

    Args:
        path: The file, or None for standard output.
        sources: The file is made no more readable than these.

    Raises:
        SweepError: The write failed. An existing file is then unchanged.
    """
    with wrap_write_errors(path or "standard output"):
        if path is not None:
            with open_atomic(path, sources=sources) as file:
                yield file
            return
        yield sys.stdout.buffer
        sys.stdout.flush()
        with contextlib.suppress(io.UnsupportedOperation):
            if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
                os.fsync(sys.stdout.fileno())


def write_directory(directory: Path, files: Mapping[str, bytes], *, sources: Sources = ()) -> None:
    """Writes `files` into a directory, replacing only unmodified files of an earlier call.

    A hidden index in the directory lists the name and SHA-256 digest of each file written.

    Raises:
        UserError: Another file has one of the names. Nothing has been written then.
    """
    index_path = directory / _INDEX_NAME
    with wrap_write_errors(directory):
        if is_regular_file(directory):
            raise UserError(f"{directory} is a file but must be a directory")
        entries = set(index_path.read_text().splitlines()) if path_exists(index_path) else set()
        new_entries = {entry for entry in entries if entry.partition(" ")[0] not in files}
        for name, content in files.items():
            new_entries.add(_format_index_entry(name, content))
            if not path_exists(path := directory / name):
                continue
            entry = _format_index_entry(name, path.read_bytes())
            if entry not in entries and name not in entries:  # Version 0.2 listed only names.
                raise UserError(
                    f"{path} exists and was not written by `report`, or was modified since, so it "
                    "is not overwritten. Name another directory, or delete the file first"
                )
            new_entries.add(entry)  # Both versions are listed, since a failure can leave either.
        directory.mkdir(parents=True, exist_ok=True)
        write_file(index_path, "\n".join(sorted(new_entries)).encode(), sources=sources)
        for name, content in files.items():
            write_file(directory / name, content, sources=sources)


@contextlib.contextmanager
def wrap_write_errors(target: object) -> Iterator[None]:
    """Reraises an OSError of the block as a SweepError that names `target`."""
    try:
        yield
    except OSError as error:
        raise SweepError(f"cannot write {target}: {error.strerror or error}") from None


def _check_descriptor(path: Path) -> None:
    """Rejects /dev/fd/N unless it is open now: later, N could be a file that the command opened."""
    if (descriptor := find_descriptor(path)) is None:
        return
    with contextlib.suppress(OSError):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
            return
    raise UserError(f"{path} names file descriptor {descriptor}, which is not open for writing")


def _format_index_entry(name: str, content: bytes) -> str:
    return f"{name} {hashlib.sha256(content).hexdigest()}"


def _is_same_file(path: Path, other_path: Path) -> bool:
    if path_exists(path) and path_exists(other_path):
        return path.samefile(other_path)
    return path.resolve() == other_path.resolve()
