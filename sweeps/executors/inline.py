"""Evaluations in this process, without Ray."""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import os
import queue
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Sequence
from typing import Any

import threadpoolctl

from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.tasks import get_task

_POLL_SECONDS = 0.1
_MAX_NICENESS = 19


class InlineExecutor:
    """Runs one evaluation at a time, on a thread that a timeout or Ctrl-C can abandon.

    Args:
        cases: What `EvaluationRequest.case` indexes.
        timeout: Seconds that one evaluation may run, excluding compilation and debugging.
    """

    capacity = 1

    def __init__(self, cases: Sequence[Any], timeout: float | None = None) -> None:
        self.cases = cases
        self._timeout = timeout
        self._lock = asyncio.Lock()
        self._libraries = threadpoolctl.ThreadpoolController()
        self._worker: _Worker | None = None

    async def evaluate(self, request: EvaluationRequest) -> Result | Failure:
        """Returns the request's result, or a failure that a larger timeout retries."""
        async with self._lock:
            await asyncio.sleep(0)  # Lets the last result be stored, and Ctrl-C through.
            worker = self._worker = self._worker or _Worker(self._libraries)
            job = _Job(request, self.cases[request.case])
            # As on a worker, since the number of threads can change the order of a sum.
            with self._libraries.limit(limits=1):
                try:
                    worker.submit_job(job)
                    return await self._wait_for_result(job, worker)
                finally:
                    if not job.future.done():
                        self._worker = None
                        worker.interrupt_job(job)

    def close(self) -> None:
        """Ends the idle worker thread, which would otherwise last until a garbage collection."""
        self._worker = None

    async def _wait_for_result(self, job: _Job, worker: _Worker) -> Result | Failure:
        # A blocking wait keeps the driver's own work from competing with a short evaluation.
        while concurrent.futures.wait([job.future], _POLL_SECONDS).not_done:
            if job.start_time is not None and self._timeout is not None:
                if worker.is_being_debugged():
                    job.start_time = time.monotonic()
                elif time.monotonic() - job.start_time > self._timeout:
                    reason = f"timed out: still running after {self._timeout:g} s"
                    return Failure(job.request.key, reason, retry_above=self._timeout)
            await asyncio.sleep(0)
        return job.future.result()


class _Interrupt(BaseException):
    """Ends an abandoned evaluation. A user's `except Exception` does not catch it."""


class _Job:
    """A request for the worker thread.

    Attributes:
        start_time: The `time.monotonic()` at which its current pass began; None during warm-up.
    """

    def __init__(self, request: EvaluationRequest, data: Any) -> None:
        self.request, self._data = request, data
        self.start_time: float | None = None
        self.future = concurrent.futures.Future[Result | Failure]()

    def run(self) -> None:
        self.request.model_definition.warm_up(self.request.params)
        for result in get_task(self.request.task).run_request(self.request, self._data):
            if result is None:
                self.start_time = time.monotonic()
            else:
                self.future.set_result(result)


class _Worker:
    """A daemon thread, so that a blocked evaluation cannot keep the process from exiting."""

    def __init__(self, libraries: threadpoolctl.ThreadpoolController) -> None:
        self._jobs = queue.SimpleQueue[_Job | None]()
        self._thread = threading.Thread(
            target=_run_jobs, args=(self._jobs, libraries), name="evaluation", daemon=True
        )
        self._thread.start()
        weakref.finalize(self, self._jobs.put, None)

    def submit_job(self, job: _Job) -> None:
        self._jobs.put(job)

    def interrupt_job(self, job: _Job) -> None:
        """Raises `_Interrupt` in the thread, which receives it when it next runs Python code."""
        # Compilation is left to finish, since an exception would corrupt Numba's state.
        if job.start_time is not None:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(_Interrupt)
            )
            self._thread.join(_POLL_SECONDS)
            # A compiled loop runs until the process exits, and must not slow later evaluations.
            if sys.platform == "linux" and self._thread.is_alive() and self._thread.native_id:
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, self._thread.native_id, _MAX_NICENESS)

    def is_being_debugged(self) -> bool:
        """Returns whether a debugger is attached, or the thread is at a debugger's prompt."""
        if sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID) is not None:
            return True
        frame = sys._current_frames().get(self._thread.ident or 0)
        stack = traceback.walk_stack(frame) if frame else ()
        return any(caller.f_globals.get("__name__") == "bdb" for caller, _ in stack)


def _run_jobs(
    jobs: queue.SimpleQueue[_Job | None], libraries: threadpoolctl.ThreadpoolController
) -> None:
    try:
        libraries.limit(limits=1, user_api="openmp")  # OpenMP's limit is per thread.
        while job := jobs.get():
            try:
                job.run()
            except _Interrupt:
                raise
            except BaseException as error:
                job.future.set_exception(error)
    except _Interrupt:
        return
