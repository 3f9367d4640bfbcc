"""Publishes a running sweep's times and workers, to the progress display and the record."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Iterator

from sweeps.errors import SweepError
from sweeps.record.contents import Activity
from sweeps.record.writer import RecordWriter
from sweeps.search.budget import Budget
from sweeps.search.estimate import TimeEstimator
from sweeps.search.progress import Progress

_INTERVAL_SECONDS = 2.0


@contextlib.contextmanager
def publish_activity(
    record: RecordWriter, estimator: TimeEstimator, budget: Budget, progress: Progress
) -> Iterator[None]:
    """Publishes at the start and the end of the block, and periodically on the running loop."""
    loop, is_done = asyncio.get_running_loop(), threading.Event()
    previous = record.activity
    start_time = time.monotonic() - (previous.elapsed_seconds if previous else 0)

    def write_activity() -> None:
        activity = Activity(
            elapsed_seconds=time.monotonic() - start_time,
            eta_seconds=estimator.estimate_seconds(budget.remaining_seconds),
            busy_workers=estimator.busy_count,
            workers=estimator.capacity,
        )
        progress.show_activity(activity)
        with contextlib.suppress(SweepError):  # The next write of a result reports it.
            record.set_activity(activity)

    def write_if_running() -> None:
        if not is_done.is_set():
            write_activity()

    # A thread keeps real time, also where a simulation gives the loop a virtual clock.
    def schedule_writes() -> None:
        with contextlib.suppress(RuntimeError):  # The loop was closed without ending the block.
            while not is_done.wait(_INTERVAL_SECONDS):
                loop.call_soon_threadsafe(write_if_running)

    write_activity()
    thread = threading.Thread(target=schedule_writes, name="activity", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
        write_activity()
