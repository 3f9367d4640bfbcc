"""Estimates a running sweep's remaining time from the cost of its evaluations so far."""

import asyncio
import bisect
import collections
import dataclasses
import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Literal, Self

from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.record import Record
from sweeps.search import workload
from sweeps.search.curve import list_curve_configs
from sweeps.search.evaluator import Executor
from sweeps.search.window import count_visible_trials

# An evaluation that waits for a GPU or a subprocess reports almost no CPU time.
_MIN_COST_SECONDS = 0.002
# Until pruning is observed: as if ten trials had each run two evaluations. A rung keeps about a
# fifth of the trials and doubles their evaluations, so that mean hardly depends on the rung count.
_PRIOR_TRIAL_COUNT, _PRIOR_EVALUATION_COUNT = 10, 2


@dataclasses.dataclass
class _CostSample:
    """The costs of some evaluations."""

    count: int = 0
    total: float = 0.0
    maximum: float = 0.0

    def add_costs(self, costs: Iterable[float]) -> Self:
        for cost in costs:
            self.count += 1
            self.total += cost
            self.maximum = max(self.maximum, cost)
        return self

    @property
    def mean(self) -> float:
        return self.total / self.count


class TimeEstimator:
    """An executor that measures the one that it wraps. It never affects a result.

    An evaluation's *cost* is its CPU time. Each phase's remaining cost is converted to wall time
    by the observed ratio of worker time to cost, and the number of workers that it can use.
    """

    def __init__(self, record: Record, executor: Executor) -> None:
        self._record, self._executor = record, executor
        self._get_time = asyncio.get_running_loop().time
        self._phase: Literal["search", "selection", "measurement"] = "search"
        self._curve_count = workload.count_curve_configs(record.manifest)
        self._all_costs = _CostSample()
        # By model.
        self._pending_counts = collections.Counter[str]()
        self._phase_costs: dict[str, _CostSample] = {}
        self._expected_costs: dict[str, _CostSample] = {}  # In a phase that has not started.
        self._best_losses: dict[str, float] = {}
        # By search.
        searches = record.manifest.spec.searches
        self._trial_counts = {search.name: record.count_trials(search.name) for search in searches}
        # For each new trial that could be pruned, the share of its evaluations that it ran.
        full_count = workload.count_trial_evaluations(record.manifest, searches[0])
        self._evaluated_shares = [min(_PRIOR_EVALUATION_COUNT / full_count, 1)] * _PRIOR_TRIAL_COUNT
        self._unclaimed_costs: dict[str, float] = {}  # By key, until a recorded trial has it.
        # Summed from the first result on, since compilation and imports precede it.
        self._last_event_time: float | None = None
        self._busy_seconds = self._available_seconds = self._timed_cost = 0.0

    @property
    def capacity(self) -> int:
        """The capacity of the wrapped executor."""
        return self._executor.capacity

    @property
    def busy_count(self) -> int:
        """The number of evaluations that are executing."""
        return min(self._pending_counts.total(), self.capacity)

    async def evaluate(self, request: EvaluationRequest) -> Result | Failure:
        """Returns the wrapped executor's result."""
        if request.is_final and self._phase == "selection":
            self._phase, self._phase_costs = "measurement", {}
        self._add_worker_time()
        self._pending_counts[request.model] += 1
        try:
            result = await self._executor.evaluate(request)
        finally:
            self._add_worker_time()
            self._pending_counts[request.model] -= 1
        cost = _MIN_COST_SECONDS + (result.cpu_seconds if isinstance(result, Result) else 0)
        self._all_costs.add_costs([cost])
        sample = self._phase_costs.setdefault(request.model, _CostSample()).add_costs([cost])
        self._expected_costs.setdefault(request.model, sample)
        if self._phase == "search":
            self._unclaimed_costs[request.key] = cost
        if self._last_event_time is None:
            self._last_event_time = self._get_time()
        else:
            self._timed_cost += cost
        return result

    def end_search(self) -> None:
        """Starts the selection. The measurement starts with the first final evaluation."""
        self._read_new_trials()
        self._phase, self._phase_costs = "selection", {}
        if self._curve_count and (trials := self._record.list_ranked_trials()):
            self._curve_count = len(list_curve_configs(self._record, trials[0]))

    def estimate_seconds(self, max_search_seconds: float = math.inf) -> float | None:
        """Returns the time until the last evaluation ends, or None before the first one has."""
        if self._last_event_time is None:
            return None
        slowdown = max(self._busy_seconds / self._timed_cost, 1) if self._timed_cost else 1
        cost = self._estimate_pending_cost()
        if self._phase == "measurement":  # It has requested all its evaluations.
            return cost * slowdown
        stages = workload.list_confirmation_stages(self._record.manifest, self._curve_count)
        if self._phase == "search":
            cost = max(cost, min(self._estimate_search_cost(), max_search_seconds / slowdown))
        else:
            started_counts = self._pending_counts + collections.Counter(
                {model: sample.count for model, sample in self._phase_costs.items()}
            )
            for index, counts in enumerate(stages[:-1]):
                stages[index], started_counts = counts - started_counts, started_counts - counts
        cost += sum(self._estimate_stage_cost(counts, self._expected_costs) for counts in stages)
        return cost * slowdown

    def _estimate_pending_cost(self) -> float:
        # A phase's first results are its cheapest evaluations, so they are no fair sample.
        samples = self._expected_costs | {
            model: sample
            for model, sample in self._phase_costs.items()
            if sample.count > self.capacity
        }
        counts = +self._pending_counts
        cost = self._estimate_stage_cost(counts, samples)
        # The executing evaluations are half done, on average.
        return cost - self._get_total_cost(counts, samples) / counts.total() / 2 if counts else 0

    def _estimate_stage_cost(
        self, counts: collections.Counter[str], samples: Mapping[str, _CostSample]
    ) -> float:
        """Returns the cost on the busiest worker of evaluations that are all queued at once."""
        if not counts:
            return 0
        longest = max(samples.get(model, self._all_costs).maximum for model in +counts)
        idle_tail = longest / 2 * (1 - 1 / self.capacity)
        return max(self._get_total_cost(counts, samples) / self.capacity + idle_tail, longest)

    def _get_total_cost(
        self, counts: collections.Counter[str], samples: Mapping[str, _CostSample]
    ) -> float:
        """A model that has not run yet costs as much as those that have, unless it is naive."""
        get_definition = self._record.manifest.spec.get_model_definition
        return sum(
            samples.get(model, self._all_costs).mean * count
            for model, count in counts.items()
            if model in samples or not get_definition(model).is_baseline
        )

    def _estimate_search_cost(self) -> float:
        """Returns the searches' remaining cost for each worker that they keep busy."""
        self._read_new_trials()
        manifest, cost = self._record.manifest, -sum(self._unclaimed_costs.values())
        can_prune = manifest.spec.prune and manifest.spec.seeds * len(manifest.cases) > 1
        share = statistics.fmean(self._evaluated_shares) if can_prune else 1
        for search in manifest.spec.searches:
            numbers = range(self._trial_counts[search.name], manifest.spec.count_trials(search))
            unpruned_count = bisect.bisect_left(numbers, True, key=self._can_be_pruned)
            trial_count = unpruned_count + share * (len(numbers) - unpruned_count)
            count = trial_count * workload.count_trial_evaluations(manifest, search)
            cost += count * self._phase_costs.get(search.model, self._all_costs).mean
        utilization = self._busy_seconds / self._available_seconds if self._busy_seconds else 1
        return cost / max(utilization * self.capacity, 1)

    def _can_be_pruned(self, number: int) -> bool:
        """Returns whether trial `number` sees a finished trial, which pruning needs."""
        return count_visible_trials(number, self._record.manifest.spec.lookahead) > 0

    def _read_new_trials(self) -> None:
        """Attributes the cost of their evaluations to the trials that have been recorded."""
        spec = self._record.manifest.spec
        for search in spec.searches:
            full_count = workload.count_trial_evaluations(self._record.manifest, search)
            for trial in self._record.list_trials(
                search.name, start=self._trial_counts[search.name]
            ):
                keys = {key for keys in trial.keys for key in keys if key in self._unclaimed_costs}
                sample = _CostSample().add_costs(map(self._unclaimed_costs.pop, keys))
                self._trial_counts[search.name] += 1
                if self._can_be_pruned(trial.number):
                    self._evaluated_shares.append(sample.count / full_count)
                # The confirmation runs configs like the best one, but all cells of a small grid.
                if keys and trial.score is not None and not spec.is_small_grid:
                    loss = spec.resolved_objective.to_loss(trial.score)
                    if loss < self._best_losses.get(search.model, math.inf):
                        self._best_losses[search.model] = loss
                        self._expected_costs[search.model] = sample

    def _add_worker_time(self) -> None:
        if self._last_event_time is not None:
            now = self._get_time()
            self._busy_seconds += self.busy_count * (now - self._last_event_time)
            self._available_seconds += self.capacity * (now - self._last_event_time)
            self._last_event_time = now
