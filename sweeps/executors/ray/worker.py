"""What a Ray worker does with an evaluation."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import ray
import threadpoolctl

from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.executors.ray.compilation import compile_once
from sweeps.tasks import get_task
from sweeps.usercode import Code, unload_user_modules
from sweeps.version import get_code_version

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""Ray supplies the parallelism."""


class WorkerEvent(NamedTuple):
    """A step that an evaluation reached before its result, and where."""

    step: Literal["refused", "compiling", "started"]
    node_id: str
    host: str
    version: str


def run_evaluation(
    version: str, request: EvaluationRequest, code: Mapping[str, Code], data: Any
) -> Iterator[WorkerEvent | Result | Failure]:
    """Yields progress and then the result, unless this node's code is not at `version`.

    The driver needs the progress to tell running time from queueing, and a crash from a lost node.
    """
    origin = (
        ray.get_runtime_context().get_node_id(),
        ray.util.get_node_ip_address(),
        get_code_version(),
    )
    if version != get_code_version():
        yield WorkerEvent("refused", *origin)
        return
    _use_one_thread()
    request, task = dataclasses.replace(request, code=code), get_task(request.task)
    if request.model_definition.needs_compilation and not task.is_compiled():
        yield WorkerEvent("compiling", *origin)
        compile_once(task.name)
    if request.code:
        _start_run(request.run_id)
    request.model_definition.warm_up(request.params)  # It must not count against the timeout.
    for result in task.run_request(request, data):
        yield WorkerEvent("started", *origin) if result is None else result


def get_node_version() -> tuple[str, str]:
    """Returns this node's address and code version. A reply also shows that it is alive."""
    return ray.util.get_node_ip_address(), get_code_version()


@functools.cache
def _start_run(run_id: str) -> None:
    """Discards the user code that earlier runs imported, once for each `run_id`."""
    unload_user_modules()


@functools.cache
def _use_one_thread() -> None:
    os.environ.update(ONE_THREAD)  # For the libraries that load later.
    threadpoolctl.threadpool_limits(1)
