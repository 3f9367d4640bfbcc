"""Disk and file faults."""

import contextlib
import os
import random
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def fill_disk(disk: Path, rng: random.Random) -> Iterator[None]:
    """Leaves at most 40 kB free for the duration of a `with` block."""
    filler = disk / "filler"
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(max(shutil.disk_usage(disk).free - rng.randrange(40_000), 0)))
    try:
        yield
    finally:
        filler.unlink()


def truncate_file(path: Path, rng: random.Random) -> None:
    """Truncates a file at a random offset, as an interrupted copy would."""
    os.truncate(path, int(path.stat().st_size * rng.random()))
