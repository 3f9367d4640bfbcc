"""The container format of all .npz files: a JSON header, named arrays and a digest of both."""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cla.io.files import is_regular_file, open_atomic
from cla.io.formats import FORMAT, NewerFormatError, check_format
from cla.io.permissions import Sources

File = str | os.PathLike[str] | BinaryIO

CORRUPTION_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    EOFError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
"""The exceptions that zipfile, NumPy and a non-validating reader raise on corrupt data."""

# A zip file's first member name starts at byte 30. Format 1 states named the header `deployment`.
_FIRST_MEMBER_PATTERN = re.compile(rb"(?s)PK.{28}(header|deployment)\.npy")


@dataclasses.dataclass(frozen=True)
class Archive:
    """The contents of an archive. `header` has the writer's keys and `format`."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


def write_archive(
    file: File,
    kind: str,
    header: Mapping[str, Any],
    arrays: Mapping[str, Any],
    *,
    is_compressed: bool = True,
    sources: Sources = (),
) -> None:
    """Writes an archive, without pickles. A path is replaced atomically.

    Args:
        file: A path, or a binary file.
        kind: The type of content, such as "saved CLA". It is stored, and appears in messages.
        header: JSON values.
        arrays: Arrays and scalars by name.
        is_compressed: Set it to False for large arrays that compress poorly.
        sources: A file at a path is made no more readable than these.

    Raises:
        ValueError: The path is an existing file of another kind.
    """
    if isinstance(file, str | os.PathLike):
        if is_regular_file(Path(file)) and not _is_replaceable(Path(file), kind):
            raise ValueError(f"{file} exists and is not a {kind}; name another file")
        with open_atomic(Path(file), sources=sources) as stream:
            return write_archive(stream, kind, header, arrays, is_compressed=is_compressed)
    text = json.dumps({"format": FORMAT, "kind": kind, **header})
    members = {"header": bytes_to_array(text.encode())} | {
        k: np.asarray(v) for k, v in arrays.items()
    }
    members["digest"] = bytes_to_array(_compute_digest(members))
    method = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
    # Unlike np.savez_compressed, ZipFile accepts the fastest compression level.
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return None


@contextlib.contextmanager
def read_archive(file: File, kind: str) -> Iterator[Archive]:
    """Yields the contents of an archive. Errors raised in the block are reported as corruption.

    Raises:
        ValueError: The file is of another kind, is corrupt or modified, or has a newer format.
    """
    is_path = isinstance(file, str | os.PathLike)
    name = os.fspath(file) if is_path else "the file"  # type: ignore[arg-type]
    with Path(file).open("rb") if is_path else contextlib.nullcontext(file) as stream:  # type: ignore[arg-type]
        try:
            yield _read_members(stream, kind, name)
        except NewerFormatError:
            raise
        except (*CORRUPTION_ERRORS, OSError) as error:  # An invalid zip offset raises OSError.
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{name} is not a {kind}, or is damaged: {reason}") from None


def bytes_to_array(content: bytes | memoryview) -> np.ndarray:
    """Returns `content`, such as the bytes of another archive, as a uint8 array."""
    return np.frombuffer(content, np.uint8)


def serialise_model(model: Any) -> np.ndarray:
    """Returns the bytes that `model.save` writes, as a uint8 array."""
    model.save(file := io.BytesIO())
    return bytes_to_array(file.getbuffer())


def array_to_stream(array: np.ndarray) -> BinaryIO:
    """Returns the result of `serialise_model` as a binary file."""
    return io.BytesIO(array.tobytes())


def _is_replaceable(path: Path, kind: str) -> bool:
    """Returns whether `path` is empty, or is an archive of this `kind`, possibly corrupt."""
    with path.open("rb") as file:
        prefix = file.read(100)
        if not prefix:
            return True
        if not _FIRST_MEMBER_PATTERN.match(prefix):
            return False
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                header = json.loads(stored["header"].tobytes()) if "digest" in stored else {}
        except CORRUPTION_ERRORS:
            return True
    return header.get("kind", kind) == kind  # Format 1 has no digest and no kind.


def _read_members(stream: Any, kind: str, name: str) -> Archive:
    with np.lib.npyio.NpzFile(stream, allow_pickle=False) as stored:
        arrays = dict(stored)
    digest = arrays.pop("digest", None)
    if digest is None:
        return _read_members_format_1(arrays, name)
    header = json.loads(arrays["header"].tobytes())
    check_format(header["format"], name)
    if digest.tobytes() != _compute_digest(arrays):
        raise ValueError("it has changed since it was written")
    if header["kind"] != kind:
        raise ValueError(f"it is a {header['kind']}")
    del arrays["header"]
    return Archive(header, arrays)


def _read_members_format_1(arrays: dict[str, np.ndarray], name: str) -> Archive:
    """Reads format 1, which has no digest or kind.

    Its header is text, bytes or absent, and is named `header` or `deployment`.
    """
    text = arrays.pop("header", arrays.pop("deployment", np.array('{"format": 1}')))
    header = json.loads(text.item() if text.dtype.kind == "U" else text.tobytes())
    check_format(header["format"], name)
    if header["format"] != 1:
        raise KeyError("digest")
    return Archive(header, arrays)


def _compute_digest(arrays: Mapping[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).view(np.uint8).data if array.size else b"")
    return digest.digest()
