"""The pool on a real Ray, with evaluations that misbehave inside their workers."""

import asyncio
import dataclasses
import os
import sys
import time
from pathlib import Path

import psutil
import pytest
import ray
import threadpoolctl

import cla
from sweeps.data import load_series, parse_source
from sweeps.errors import SweepError, UserError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.executors.ray import open_executor
from sweeps.executors.ray.pool import MAX_CRASHES, MAX_TIMEOUTS
from sweeps.tasks.forecasting.evaluation import evaluate
from tests.support.cluster import faults

pytestmark = pytest.mark.usefixtures("shared_ray")


class Acting(dict):
    """Parameters that call `act` in the worker, as their evaluation starts."""

    act = None

    def __getitem__(self, name):
        act, self.act = self.act, None
        if act:
            act()
        return super().__getitem__(name)


# Workers cannot import the tests.
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
ray.cloudpickle.register_pickle_by_value(faults)


def build_request(act=None, *, model="last_value", **fields):
    params = Acting(horizon=1)
    params.act = act
    return EvaluationRequest("key", model, params, case=0, seed=3, **fields)


def append_line(path):
    with path.open("a") as file:
        print(os.getpid(), file=file)


def read_lines(path):
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def run_all(pool, requests):
    async def evaluate_all():
        return await asyncio.gather(*map(pool.evaluate, requests))

    return asyncio.run(evaluate_all())


@pytest.fixture(scope="module")
def series():
    return [load_series(parse_source("logistic", Path()), steps=500, horizon=1)]


def test_a_result_equals_that_of_this_process(series):
    cla.compile_kernels()
    with open_executor(series) as pool:
        assert pool.capacity == 2
        [result] = run_all(pool, [build_request(model="cla")])
    here = evaluate(build_request(model="cla"), series[0])
    assert isinstance(here, Result)
    assert dataclasses.replace(result, cpu_seconds=0) == dataclasses.replace(here, cpu_seconds=0)
    assert ray.is_initialized()


def test_a_long_queue_may_wait_at_once(series):
    with open_executor(series) as pool:
        results = run_all(pool, [build_request() for _ in range(1200)])
    assert {result.score for result in results} == {1.0}


def test_workers_limits_how_many_run_at_once(series, tmp_path):
    def be_alone():
        (tmp_path / "busy").touch(exist_ok=False)
        time.sleep(0.2)
        (tmp_path / "busy").unlink()

    with open_executor(series, workers=1) as pool:
        assert pool.capacity == 1
        assert {*map(type, run_all(pool, [build_request(be_alone) for _ in "abcd"]))} == {Result}


def test_an_evaluation_has_one_thread_and_declares_its_memory(series):
    def check():
        assert {library["num_threads"] for library in threadpoolctl.threadpool_info()} == {1}
        assert ray.get_runtime_context().get_assigned_resources()["memory"] >= 2**29

    with open_executor(series) as pool:
        assert isinstance(run_all(pool, [build_request(check, memory_bytes=2**29)])[0], Result)


@pytest.mark.parametrize("n_crashes", [MAX_CRASHES - 1, MAX_CRASHES])
def test_crashes_are_retried_a_bounded_number_of_times(series, tmp_path, n_crashes, capfd):
    def crash():
        append_line(tmp_path / "starts")
        if len(read_lines(tmp_path / "starts")) <= n_crashes:
            os._exit(1)

    with open_executor(series) as pool:
        [result] = run_all(pool, [build_request(crash)])
    assert len(read_lines(tmp_path / "starts")) == MAX_CRASHES
    assert (isinstance(result, Failure) and result.reason.startswith("crashed")) == (
        n_crashes == MAX_CRASHES
    )
    assert tuple(capfd.readouterr()) == ("", "")


def test_the_timeout_ends_compiled_code_and_ignores_queueing(series, tmp_path):
    def hang():
        append_line(tmp_path / "starts")
        faults.hang_forever()

    with open_executor(series, timeout=3) as pool:
        run_all(pool, [build_request(), build_request()])
        # The last task waits for a whole timeout behind the two that hang.
        *hung, queued = run_all(pool, [build_request(hang), build_request(hang), build_request()])
    assert {result.reason for result in hung} == {"timed out: still running after 3 s, 2 times"}
    assert isinstance(queued, Result)
    pids = read_lines(tmp_path / "starts")
    assert len(pids) <= 2 * MAX_TIMEOUTS
    faults.wait_until(lambda: not any(map(psutil.pid_exists, pids)))


def test_closing_ends_running_and_queued_tasks(series, tmp_path):
    def hang():
        append_line(tmp_path / "starts")
        faults.hang_forever()

    async def cancel(pool):
        calls = [asyncio.create_task(pool.evaluate(build_request(hang))) for _ in range(50)]
        await asyncio.to_thread(
            faults.wait_until, lambda: len(read_lines(tmp_path / "starts")) == 2
        )
        for call in calls:
            call.cancel()

    with open_executor(series) as pool:
        asyncio.run(cancel(pool))
    with open_executor(series) as pool:
        assert isinstance(
            asyncio.run(asyncio.wait_for(pool.evaluate(build_request()), 120)), Result
        )
    faults.wait_until(lambda: not any(map(psutil.pid_exists, read_lines(tmp_path / "starts"))))


def test_a_task_too_large_for_every_node_says_what_it_waits_for(series):
    messages = []
    with open_executor(series, notify=messages.append) as pool, pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(pool.evaluate(build_request(memory_bytes=2**45)), 0.5))
    assert messages[0].startswith("Waiting for a larger node: an evaluation needs 33,554,688 MB")


@pytest.mark.parametrize("error", [OSError(28, "No space left"), ImportError("No module 'jax'")])
def test_a_machines_fault_is_not_blamed_on_the_config(series, error):
    def fail():
        raise error

    with open_executor(series) as pool, pytest.raises(SweepError, match=r"No \w+ .*\n.* resumes"):
        run_all(pool, [build_request(fail)])


@pytest.mark.parametrize("error", [MemoryError(), ray.exceptions.OutOfMemoryError("killed")])
def test_a_lack_of_memory_is_waited_out_or_stops_the_sweep(series, tmp_path, error, monkeypatch):
    def run_short():
        append_line(tmp_path / "starts")
        if len(read_lines(tmp_path / "starts")) <= 8:
            raise error

    monkeypatch.setattr("sweeps.executors.ray.pool.MEMORY_RETRY_SECONDS", [0] * MAX_CRASHES)
    with open_executor(series) as pool:
        with pytest.raises(SweepError, match=r"memory ran out.* resumes"):
            run_all(pool, [build_request(run_short)])
        assert run_all(pool, [build_request(run_short)])[0].score == 1


def test_an_address_is_refused_while_ray_is_initialised(series):
    with (
        pytest.raises(UserError, match="already initialised"),
        open_executor(series, address="auto"),
    ):
        pass
