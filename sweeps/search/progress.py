"""What a running sweep shows on standard error."""

import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

from rich import progress as bars
from rich.console import Console

from sweeps.record.contents import Activity

_LOG_INTERVAL_SECONDS = 15.0
"""The time between lines where bars cannot be redrawn, as in a log file."""


class Progress:
    """Messages, a bar for each stage with its best score, and one for the whole sweep."""

    def __init__(self, *, is_quiet: bool = False) -> None:
        # Names are the user's text, so none of it is read as markup.
        self._console = Console(
            stderr=True, quiet=is_quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._is_live = self._console.is_terminal or self._console.is_jupyter
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not self._is_live,
        )
        self._shown_messages: set[str] = set()
        self._sweep_row: bars.TaskID | None = None
        self._activity_text = ""

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if self._is_live:
            self._bars.stop()

    def notify(self, message: str) -> None:
        """Shows a message, unless it has been shown."""
        if message not in self._shown_messages:
            self._shown_messages.add(message)
            self._console.print(message)

    def show_activity(self, activity: Activity) -> None:
        """Updates the row of the whole sweep."""
        self._activity_text, elapsed = activity.format_clauses(), activity.elapsed_seconds
        if self._sweep_row is None:
            self._sweep_row = self._bars.add_task("whole sweep", total=None, status="")
        total = None if activity.eta_seconds is None else elapsed + activity.eta_seconds
        self._bars.update(
            self._sweep_row, completed=elapsed, total=total, status=self._activity_text
        )

    def add_bar(self, name: str, *, unit: str, completed: int = 0) -> Bar:
        """Adds a stage, of which `completed` units were done by an earlier run."""

        def log_status(status: str) -> None:
            if not self._is_live:
                self._console.print(f"{name}: {status}; {self._activity_text}")

        row = self._bars.add_task(name, total=None, status="")
        return Bar(self._bars, row, log_status, unit, completed)


class Bar:
    """One stage. Its status is also passed to `log_status`, at intervals and at its end."""

    def __init__(
        self,
        display: bars.Progress,
        row: bars.TaskID,
        log_status: Callable[[str], None],
        unit: str,
        initial_count: int,
    ) -> None:
        self._display = display
        self._row = row
        self._log_status = log_status
        self._unit = unit
        self._initial_count = initial_count
        self._next_log_time = time.monotonic()

    def update(self, completed: int, total: int, best: float | None = None) -> None:
        """Shows the stage's count, and its best score so far."""
        status = f"{completed}/{total} {self._unit}"
        if best is not None:
            status += f", best {best:.4g}"
        self._display.update(self._row, completed=completed, total=total, status=status)
        now = time.monotonic()
        if completed > self._initial_count and (now >= self._next_log_time or completed == total):
            self._next_log_time = now + _LOG_INTERVAL_SECONDS
            self._log_status(status)
