"""Running a search's trials in parallel, with results that depend on neither timing nor workers."""

import asyncio
import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from sweeps.errors import UserError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.record import Trial
from sweeps.record.writer import RecordWriter
from sweeps.search.budget import Budget
from sweeps.search.evaluator import Evaluator
from sweeps.search.proposals import create_sampler
from sweeps.search.protocols import Observation
from sweeps.search.pruning import create_pruner
from sweeps.search.requests import build_requests
from sweeps.search.throttle import CommitThrottle
from sweeps.search.window import count_visible_trials
from sweeps.spec import ModelSpec


@dataclasses.dataclass
class _OpenTrial:
    """A trial that is not recorded yet. The fields are those of `Trial`, and its evaluations."""

    number: int
    proposal: dict[str, Any]
    params: dict[str, Any]
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    failure: str | None = None
    requests: list[EvaluationRequest] = dataclasses.field(default_factory=list)
    results: list[Result] = dataclasses.field(default_factory=list)
    rung_scores: list[float] = dataclasses.field(default_factory=list)
    size: dict[str, int] = dataclasses.field(default_factory=dict)
    cpu_seconds: float = 0.0
    started: datetime = dataclasses.field(default_factory=lambda: datetime.now(UTC))
    finished: datetime | None = None

    @property
    def inactive(self) -> dict[str, Any]:
        return {name: value for name, value in self.proposal.items() if name not in self.params}

    def add_results(self, results: Sequence[Result]) -> None:
        self.results += results
        for result in results:
            self.cpu_seconds += result.cpu_seconds
            for name, value in result.size.items():
                self.size[name] = max(value, self.size.get(name, 0))

    def set_failure(self, reason: str) -> None:
        self.state, self.failure = "failed", reason

    def build_trial(self, case_count: int) -> Trial:
        keys: list[list[str]] = [[] for _ in range(case_count)]
        for request in self.requests:
            keys[request.case].append(request.key)
        score = self.rung_scores[-1] if self.state == "complete" else None
        return Trial.model_validate(
            vars(self) | {"inactive": self.inactive, "keys": keys, "score": score}
        )


@dataclasses.dataclass
class _RungState:
    """The arguments of the pruner at one rung.

    Attributes:
        last_decision: Set once the latest trial to enter the rung is decided. Each trial waits for
            its predecessor's, so trials leave a rung, and enter the next, in their order.
    """

    last_decision: asyncio.Event | None = None
    peers: list[Observation] = dataclasses.field(default_factory=list)
    finished: list[Observation] = dataclasses.field(default_factory=list)


class Scheduler:
    """Runs one model's search.

    Each decision waits for a fixed set of results, and sees no others:

    - Trial k is proposed from the first `count_visible_trials(k)` trials.
    - At a rung, it is pruned from those trials and from all earlier trials' results up to the rung.

    Trials are recorded in order. So none depends on the order in which evaluations end, on an
    interruption, or on a later trial.

    Attributes:
        trials: The recorded trials.
    """

    def __init__(self, model_spec: ModelSpec, record: RecordWriter, evaluator: Evaluator) -> None:
        self._model_spec = model_spec
        self._record = record
        self._evaluator = evaluator
        self._spec = spec = record.manifest.spec
        self._objective = spec.resolved_objective
        self._seeds = derive_stage_seeds(spec.seed, "search", spec.seeds)
        self._sampler = create_sampler(spec, model_spec)
        self._pruner = create_pruner(record)
        self._rung_states = [_RungState() for _ in self._pruner.rungs[:-1]]
        self.trials = record.list_trials(model_spec.name)
        self._observations: list[Observation] = []
        self._unrecorded: dict[int, _OpenTrial] = {}
        self._throttle = CommitThrottle()
        self._trials_recorded = asyncio.Event()
        self._visible: list[Observation] = []
        self._pending = collections.deque[dict[str, Any]]()
        self._tried_identities: set[str] = set()

    async def run(self, budget: Budget, on_trial: Callable[[Trial], None]) -> None:
        """Runs the trials that the record lacks, and calls `on_trial` as each is recorded."""
        trial_count = self._spec.count_trials(self._model_spec)
        if len(self.trials) < trial_count:
            self._restore_state()
        async with asyncio.TaskGroup() as group:
            for number in range(len(self.trials), trial_count):
                await self._wait_for_trials(self._count_required_trials(number))
                await self._evaluator.wait_for_demand()
                if not budget.may_start(number):
                    break
                budget.update_started_count(number + 1)
                params = self._propose_params(number)
                group.create_task(self._run_and_record_trial(number, params, on_trial))
                await asyncio.sleep(0)  # The trial submits its first rung, which lowers the demand.

    def _restore_state(self) -> None:
        """Brings the sampler and the rungs to their state after the recorded trials."""
        for trial in self.trials:
            self._list_candidates(trial.number)
            self._pending.append(trial.proposal)
            self._tried_identities.add(self._identify_proposal(trial.proposal))
            stored = map(self._record.get_result, _interleave_cases(trial.keys))
            results = [result for result in stored if isinstance(result, Result)]
            self._observations.append(observation := self._build_observation(trial, results))
            for index, state in enumerate(self._rung_states[: len(trial.rung_scores)]):
                state.peers.append(self._truncate_observation(observation, index + 1))

    def _count_required_trials(self, number: int) -> int:
        """Returns how many trials must be recorded before trial `number` is proposed."""
        count = count_visible_trials(number, self._spec.lookahead)
        is_bounded = self._spec.lookahead is not None or count >= self._sampler.startup_trial_count
        return count if is_bounded else 0

    async def _wait_for_trials(self, count: int) -> None:
        while len(self.trials) < count:
            self._trials_recorded.clear()
            await self._trials_recorded.wait()

    def _list_candidates(self, number: int) -> Iterable[dict[str, Any]]:
        count = count_visible_trials(number, self._spec.lookahead)
        if count >= self._sampler.startup_trial_count:
            for observation in self._observations[len(self._visible) : count]:
                self._visible.append(observation)
                self._pending.popleft()
        return self._sampler.propose_candidates(number, self._visible, self._pending)

    def _propose_params(self, number: int) -> dict[str, Any]:
        starts = self._model_spec.start_from
        for candidate in self._list_candidates(number):
            params = candidate | (starts[number] if number < len(starts) else {})
            if (identity := self._identify_proposal(params)) not in self._tried_identities:
                break
        self._tried_identities.add(identity)
        self._pending.append(params)
        return params

    def _identify_proposal(self, proposal: dict[str, Any]) -> str:
        """Returns a key that is equal for proposals that give the same results."""
        model_spec, manifest = self._model_spec, self._record.manifest
        config = self._spec.build_config(model_spec, model_spec.select_active(proposal))
        try:
            return manifest.identify_config(model_spec.model, config, is_final=False)
        except UserError:
            return repr(config)

    async def _run_and_record_trial(
        self, number: int, proposal: dict[str, Any], on_trial: Callable[[Trial], None]
    ) -> None:
        trial = _OpenTrial(number, proposal, self._model_spec.select_active(proposal))
        try:
            batches = self._build_batches(trial.params)
        except UserError as error:  # Each value is legal, but not in this combination.
            trial.set_failure(str(error))
        else:
            self._evaluator.speculator.offer_batches(batches[1:])
            await self._run_rungs(trial, batches)
            self._evaluator.speculator.discard_batches(batches[1:])
        trial.finished = datetime.now(UTC)
        self._unrecorded[number] = trial
        await self._throttle.wait_until_due()
        self._record_trials(on_trial)

    def _build_batches(self, params: dict[str, Any]) -> list[list[EvaluationRequest]]:
        """Returns the requests that each rung adds. Every case runs once before any is repeated."""
        config = self._spec.build_config(self._model_spec, params)

        @functools.cache
        def list_requests(stop: int | None) -> list[EvaluationRequest]:
            manifest, model = self._record.manifest, self._model_spec.model
            return _interleave_cases(
                build_requests(manifest, model, config, self._seeds, stop=stop)
            )

        batches, start = [], 0
        for rung in self._pruner.rungs:
            batches.append(list_requests(rung.stop)[start : rung.evaluation_count])
            start = 0 if rung.stop else rung.evaluation_count
        return batches

    async def _run_rungs(self, trial: _OpenTrial, batches: list[list[EvaluationRequest]]) -> None:
        for index, state in enumerate(self._rung_states):
            previous_decision, decision = state.last_decision, asyncio.Event()
            state.last_decision = decision
            await self._run_rung(trial, batches[index])
            if previous_decision and not previous_decision.is_set():
                # The results so far predict the decision well enough to direct the speculation.
                if trial.state == "failed" or self._should_prune(trial, state):
                    self._evaluator.speculator.withdraw_batches(batches[1:])
                await previous_decision.wait()
            if len(trial.rung_scores) > index:
                await self._apply_pruner(trial, state)
            decision.set()
            if trial.state != "running":
                return
        await self._run_rung(trial, batches[-1])
        if trial.state == "running":
            trial.state = "complete"

    async def _run_rung(self, trial: _OpenTrial, batch: list[EvaluationRequest]) -> None:
        """Scores the trial at its next rung, or fails it."""
        results = await self._evaluator.submit_requests(batch)
        manifest = self._record.manifest
        if trial.rung_scores and self._pruner.rungs[len(trial.rung_scores) - 1].stop:
            trial.requests, trial.results = [], []
        trial.requests += batch
        trial.add_results([result for result in results if isinstance(result, Result)])
        for request, result in zip(batch, results, strict=True):
            if isinstance(result, Failure):
                trial.set_failure(f"{manifest.cases[request.case].name}: {result.reason}")
                return
        trial.rung_scores.append(
            self._record.task.combine_scores(trial.results, manifest.first_format)
        )
        is_own_search = self._model_spec.name == self._spec.name
        if is_own_search and (reason := self._spec.find_exceeded_limit(trial.size)):
            trial.set_failure(f"too large: {reason}")

    async def _apply_pruner(self, trial: _OpenTrial, state: _RungState) -> None:
        count = count_visible_trials(trial.number, self._spec.lookahead)
        await self._wait_for_trials(count)
        state.finished += self._observations[len(state.finished) : count]
        if trial.state == "running" and self._should_prune(trial, state):
            trial.state = "pruned"
        observation = self._build_observation(trial, trial.results)
        state.peers.append(self._truncate_observation(observation, len(trial.rung_scores)))

    def _should_prune(self, trial: _OpenTrial, state: _RungState) -> bool:
        observation = self._build_observation(trial, trial.results)
        return self._pruner.should_prune(observation, state.peers, state.finished)

    def _record_trials(self, on_trial: Callable[[Trial], None]) -> None:
        """Commits the ended trials that directly follow the recorded ones."""
        ended: list[_OpenTrial] = []
        while trial := self._unrecorded.pop(len(self.trials) + len(ended), None):
            ended.append(trial)
        if not ended:
            return
        trials = [trial.build_trial(len(self._record.manifest.cases)) for trial in ended]
        with self._throttle.measure_commit():
            self._record.add_trials(self._model_spec.name, trials)
        self._observations += [self._build_observation(trial, trial.results) for trial in ended]
        self._trials_recorded.set()
        for recorded in trials:
            self.trials.append(recorded)
            on_trial(recorded)

    def _build_observation(
        self, trial: Trial | _OpenTrial, results: Sequence[Result]
    ) -> Observation:
        to_loss = self._objective.to_loss
        return Observation(
            number=trial.number,
            params=trial.proposal,
            state=trial.state,
            losses=tuple(to_loss(result.score) for result in results),
            rung_losses=tuple(map(to_loss, trial.rung_scores)),
            inactive_names=tuple(trial.inactive),
        )

    def _truncate_observation(self, observation: Observation, rung_count: int) -> Observation:
        """Returns what was known of a trial after its first `rung_count` rungs."""
        rung, rung_losses = self._pruner.rungs[rung_count - 1], observation.rung_losses[:rung_count]
        # The record keeps the score of a shortened run, but not its key.
        losses = rung_losses[-1:] if rung.stop else observation.losses[: rung.evaluation_count]
        return observation._replace(state="running", losses=losses, rung_losses=rung_losses)


def _interleave_cases[T](by_case: Sequence[Sequence[T]]) -> list[T]:
    """Returns the first element of each sequence, then the second of each, and so on."""
    return [item for row in itertools.zip_longest(*by_case) for item in row if item is not None]
