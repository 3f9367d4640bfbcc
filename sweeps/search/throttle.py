"""Spacing database commits, so that a busy driver stores many rows in each."""

import asyncio
import contextlib
from collections.abc import Iterator

_PAUSE_RATIO = 8


class CommitThrottle:
    """Makes each commit wait for a multiple of the previous commit's duration.

    A commit blocks the driver until the disk has the data. This bounds the share of time that it
    takes, and delays nothing when commits are rare.
    """

    def __init__(self) -> None:
        self._next_commit_time = 0.0

    async def wait_until_due(self) -> None:
        """Returns when the next commit is due, and after other ready tasks have run."""
        await asyncio.sleep(self._next_commit_time - asyncio.get_running_loop().time())

    @contextlib.contextmanager
    def measure_commit(self) -> Iterator[None]:
        """Times a block that commits."""
        loop = asyncio.get_running_loop()
        start_time = loop.time()
        yield
        self._next_commit_time = loop.time() + _PAUSE_RATIO * (loop.time() - start_time)
