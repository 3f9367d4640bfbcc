"""Expands a dataset whose path is a glob into one dataset for each matching file."""

import fnmatch
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cla.io.files import is_directory, is_regular_file, list_directory
from sweeps.data.sources import DataFile, Source, normalize_entry, parse_source
from sweeps.errors import UserError

MAX_FILES = 10_000
_WILDCARD = re.compile(r"[*?]")


def is_glob(path: Path) -> bool:
    """Returns whether `path` has wildcards and is not the literal name of an existing file."""
    return bool(_WILDCARD.search(str(path))) and not is_regular_file(path)


def expand_source(entry: Any, base_directory: Path) -> list[Source]:
    """Returns the sources of `entry`, named by its `name` and their paths below the glob's root."""
    source = parse_source(entry, base_directory)
    if not (isinstance(source, DataFile) and source.path):
        return [source]
    keys = dict(entry) if isinstance(entry, DataFile) else normalize_entry(entry, base_directory)
    # The unresolved path, since `base_directory` may itself contain wildcard characters.
    path_as_written = Path(keys["path"]).expanduser()
    parts = path_as_written.parts
    literal_count = len(list(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts)))
    if literal_count == len(parts) or is_regular_file(source.path):
        return [source]
    root, pattern = base_directory.joinpath(*parts[:literal_count]), parts[literal_count:]
    matches = _expand_pattern(root, pattern)
    files = (path for path in matches if path.name[0] != "." and is_regular_file(path))
    paths = sorted(set(itertools.islice(files, MAX_FILES + 1)))
    if not paths:
        raise UserError(
            f"no file matches {root.joinpath(*pattern)}. `--set root=DIRECTORY` sets the directory "
            "that the spec's paths are relative to"
        )
    if len(paths) > MAX_FILES:
        raise UserError(f"{path_as_written} matches over {MAX_FILES:,} files, which is the limit")
    prefix = f"{source.name}/" if source.name else ""
    names = (path.relative_to(root).with_suffix("").as_posix() for path in paths)
    return [
        source.replace(path=path.resolve(), name=prefix + name)
        for path, name in zip(paths, names, strict=True)
    ]


def _expand_pattern(path: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Yields the candidates for a glob, as `Path.glob` does, but raises I/O and permission errors.

    `Path.glob` skips a directory that it cannot list, so its files would silently be left out.
    """
    if not parts:
        yield path
    elif parts[0] == "**":
        yield from _expand_pattern(path, parts[1:] or ["*"])
        for child in list_directory(path):
            if not child.is_symlink() and is_directory(child):
                yield from _expand_pattern(child, parts)
    elif re.search(r"[*?[]", parts[0]):
        for child in list_directory(path):
            if fnmatch.fnmatchcase(child.name, parts[0]):
                yield from _expand_pattern(child, parts[1:])
    else:
        yield from _expand_pattern(path / parts[0], parts[1:])
