"""The scheduler on a virtual clock: its results depend on no timing, and it fills a cluster."""

import itertools
import random

import cmaes
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks.virtual_clock import VirtualCluster, prepare_function_spec, simulate_sweep
from sweeps.evaluation.request import Failure, Result
from sweeps.record import Record
from sweeps.search.window import count_visible_trials

SEARCH = {"x": {"low": 0, "high": 1}, "y": {"low": 0.01, "high": 1, "log": True}}


def compute_result(request, timing_seed=0):
    """Returns a noisy bowl's value, with a log-normal time. Some configs fail on a late case."""
    x, y = request.params["x"], request.params["y"]
    if x > 0.9 and request.case == 2:
        return Failure(request.key, "diverged")
    noise = random.Random(repr((x, y, request.case, request.seed))).gauss(0, 0.1)
    seconds = random.Random(repr((x, y, request.case, timing_seed))).lognormvariate(0, 0.5)
    return Result(request.key, abs(x - 0.8) + abs(y - 0.3) + noise, cpu_seconds=seconds)


def run_search(cpu_count, compute=compute_result, directory=None, **keys):
    """Returns the simulation and its cluster."""
    spec, cases = prepare_function_spec(
        **{"search": SEARCH, "cases": [0, 1, 2, 3], "seeds": 1} | keys
    )
    cluster = VirtualCluster(cpu_count, compute)
    return simulate_sweep(spec, cases, cluster, is_confirmed=False, directory=directory), cluster


def dump_trials(simulation):
    timing = {"started", "finished", "cpu_seconds"}
    return [trial.model_dump(exclude=timing) for trial in simulation.trials]


@pytest.mark.parametrize(
    "keys", [{}, {"sampler": "cmaes"}, {"sampler": "random"}, {"lookahead": 3}], ids=str
)
@given(st.data())
@settings(derandomize=True, deadline=None, max_examples=3, phases=[Phase.generate])
def test_trials_depend_on_no_timing_crash_or_extension(tmp_path_factory, keys, data):
    expected, _ = run_search(1, trials=50, **keys)
    assert {"complete", "pruned"} <= {trial.state for trial in expected.trials}
    directory = tmp_path_factory.mktemp("runs") / "sweep"
    cpu_counts, timing_seed = st.sampled_from([3, 16, 200]), data.draw(st.integers(1, 9))
    remaining_calls = itertools.count(data.draw(st.integers(5, 35)), -1)

    def compute_with_other_times(request):
        return compute_result(request, timing_seed)

    def compute_until_crash(request):
        if next(remaining_calls) <= 0:
            raise InterruptedError
        return compute_with_other_times(request)

    with pytest.raises(ExceptionGroup) as raised:
        run_search(data.draw(cpu_counts), compute_until_crash, directory, trials=41, **keys)
    assert raised.group_contains(InterruptedError)
    run_search(data.draw(cpu_counts), compute_with_other_times, directory, trials=41, **keys)
    record = Record(directory)
    stored_keys = {key for key in expected.stored_keys if record.get_result(key)}
    extended, cluster = run_search(
        data.draw(cpu_counts), compute_with_other_times, directory, trials=50, **keys
    )
    assert dump_trials(extended) == dump_trials(expected)
    assert stored_keys.isdisjoint(request.key for request in cluster.requests)


def test_speculation_shortens_a_search_and_leaves_nothing_in_the_record():
    serial, serial_cluster = run_search(1, trials=40)
    required_keys = {key for trial in serial.trials for keys in trial.keys for key in keys}
    assert {request.key for request in serial_cluster.requests} == required_keys

    def raise_unless_required(request):
        if request.key not in required_keys:
            raise MemoryError
        return compute_result(request)

    parallel, cluster = run_search(200, raise_unless_required, trials=40)
    assert len(cluster.requests) > len(required_keys)
    assert parallel.stored_keys == required_keys
    assert dump_trials(parallel) == dump_trials(serial)
    slowest = max(getattr(compute_result(r), "cpu_seconds", 0) for r in serial_cluster.requests)
    assert parallel.wall_seconds < 2 * slowest + 1  # Two windows, though each has three rungs.


def test_a_trials_cpu_time_is_that_of_its_evaluations():
    simulation, cluster = run_search(16, trials=20, search=SEARCH | {"x": {"low": 0, "high": 0.9}})
    seconds = {request.key: compute_result(request).cpu_seconds for request in cluster.requests}
    for trial in simulation.trials:
        expected = sum(seconds[key] for keys in trial.keys for key in keys)
        assert trial.cpu_seconds == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_lookahead_bounds_the_concurrent_trials(sampler):
    def compute_in_one_second(request):
        return Result(request.key, request.params["x"], cpu_seconds=1)

    keys = {"trials": 20, "cases": [0], "sampler": sampler}
    assert run_search(64, compute_in_one_second, lookahead=3, **keys)[0].wall_seconds == 5
    assert run_search(64, compute_in_one_second, **keys)[0].wall_seconds == 1


def test_a_pilot_with_a_narrow_lookahead_continues_without_it(tmp_path):
    pilot, _ = run_search(2, directory=tmp_path / "sweep", trials=12, lookahead=0)
    continued, _ = run_search(16, directory=tmp_path / "sweep", trials=112)
    assert continued.trials[:12] == pilot.trials
    assert continued.busy_share > 0.7


def test_every_visible_trial_competes_in_cmaes_at_any_width(monkeypatch):
    populations, tell = [], cmaes.CMA.tell

    def record_population(optimizer, solutions):
        populations.append([point[0] for point, _ in solutions])
        tell(optimizer, solutions)

    def compute_latest_is_best(request):
        return Result(request.key, -next(counter), cpu_seconds=1)

    counter = itertools.count()
    monkeypatch.setattr(cmaes.CMA, "tell", record_population)
    keys = {"sampler": "cmaes", "lookahead": 128, "trials": 400, "cases": [0]}
    simulation, _ = run_search(128, compute_latest_is_best, **keys)
    told = [x for population in populations for x in population]
    assert len(told) > count_visible_trials(399, 128) - len(populations[0])
    expected = [trial.params["x"] for trial in simulation.trials[: len(told)]]
    assert sorted(told) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("lookahead", [None, 0, 6, 128])
def test_the_visible_count_never_decreases_and_precedes_the_trial(lookahead):
    counts = [count_visible_trials(number, lookahead) for number in range(20_000)]
    assert counts == sorted(counts)
    assert all(count <= max(number - (lookahead or 0), 0) for number, count in enumerate(counts))
    assert counts[-1] > 20_000 / 5
