"""The documents in a sweep's directory."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, SerializeAsAny

from cla.io.formats import FORMAT
from cla.params.conditions import find_inactive
from sweeps.evaluation.objective import Objective
from sweeps.formatting import format_duration
from sweeps.record.verdict import Verdict
from sweeps.spec import Spec

DATABASE = "evaluations.db"
MANIFEST = "sweep.json"
JOURNAL = "study.journal"
_PLOTTED_COUNT = 4
_FIRST_FORMAT_WITH_CONDITIONS = 3


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Case(_Frozen):
    """One of the problems on which every config is evaluated, such as a dataset.

    Attributes:
        digest: Changes with its data.
        summary: Tells the user how it was read. It may quote the data.
    """

    name: str
    digest: str
    summary: str = ""

    @property
    def cache_key(self) -> str:
        """Equal for cases of any sweeps on which a config gives the same result."""
        return self.digest

    def count_steps(self, *, is_final: bool) -> int:
        """Returns the length of an evaluation, or 0 if evaluations have no steps."""
        return 0


class Manifest(_Frozen):
    """The resolved spec and its cases. Each task has a subclass that gives them their types.

    Attributes:
        id: Distinguishes this sweep from others of the same name, wherever it is moved.
        first_format: The format in which it was started, whose scoring rules it keeps.
        attempt: How often trials were deleted in order to retry machine faults.
        n_revisions: How often its rivals or its confirmation have been changed.
        versions: Of Python and the libraries, when the sweep was started.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int = FORMAT
    first_format: int = FORMAT
    id: str
    attempt: int = 0
    n_revisions: int = 0
    created: datetime
    spec: Spec
    cases: Sequence[Case]
    versions: dict[str, str]

    @property
    def has_held_out_rows(self) -> bool:
        """Whether the final evaluations score data that the search does not."""
        return False

    @property
    def has_many_cases(self) -> bool:
        """Whether the cases are a population, too many to report one by one."""
        return False

    @property
    def plotted_cases(self) -> list[tuple[int, Any]]:
        """The index and the `Case` of each case that gets curves of its own."""
        return list(enumerate(self.cases))[: _PLOTTED_COUNT if self.has_many_cases else None]

    @property
    def replayed_indices(self) -> list[int]:
        """The cases on which the winner is also run with its export's seed, for the report."""
        return []

    def list_case_indices(self, *, is_final: bool) -> list[int]:
        """Returns the cases of the search, or with `is_final` those of the measurement."""
        return list(range(len(self.cases)))

    def describe_case_changes(self, other: Any) -> list[str]:
        """Returns a clause for each way in which the cases of `other` differ from these."""
        return [
            f"the data of {new.name!r} has changed"
            for old, new in zip(self.cases, other.cases, strict=False)
            if old.digest != new.digest
        ]

    def identify_config(
        self, model: str, params: Mapping[str, Any], *, is_final: bool = True
    ) -> str:
        """Returns a key that is equal for configs that give the same results in this sweep."""
        step_count = max(case.count_steps(is_final=is_final) for case in self.cases)
        canonical = self.spec.get_model_definition(model).get_canonical_params(params, step_count)
        return repr([model, sorted(canonical.items())])

    def omit_inactive(self, model: str, params: Mapping[str, Any]) -> dict[str, Any]:
        """Returns a complete config as users see it, without its inactive parameters."""
        # Saved states identify their config by its spelling, so earlier exports must not change.
        if self.first_format < _FIRST_FORMAT_WITH_CONDITIONS:
            return dict(params)
        definition = self.spec.get_model_definition(model)
        inactive = {*find_inactive(definition.get_conditions(params), params)}
        for search in self.spec.searches:
            for name in find_inactive(search.conditions, params) if search.model == model else ():
                # The model still receives a value, which is kept unless it is the default.
                if params.get(name) == (definition.get_schema(name) or {}).get("default"):
                    inactive.add(name)
        return {name: value for name, value in params.items() if name not in inactive}


class Trial(_Frozen):
    """A finished trial.

    Attributes:
        params: The active searched parameters.
        inactive: The sampler's proposals for the others. Only the sampler reads them.
        score: Known only for a complete trial.
        keys: Its evaluations, by case and then seed. A pruned or failed trial lacks some.
        rung_scores: Its score so far at each point where it could have been pruned.
        size: The largest that its model grew, in each measure.
        cpu_seconds: The sum over its evaluations, including those that other trials share.
    """

    number: int
    state: Literal["complete", "pruned", "failed"]
    params: dict[str, Any]
    inactive: dict[str, Any] = Field({}, exclude_if=lambda inactive: not inactive)
    score: float | None = None
    failure: str | None = None
    keys: list[list[str]]
    rung_scores: list[float]
    size: dict[str, int] = {}
    cpu_seconds: float = 0.0
    started: datetime
    finished: datetime

    @property
    def proposal(self) -> dict[str, Any]:
        """A value for every searched parameter, as the sampler proposed it."""
        return dict(sorted((self.params | self.inactive).items()))


def get_trial_sort_key(objective: Objective, trial: Trial) -> tuple[int, float, int]:
    """Sorts trials best first: by the number of rungs, then by score. Failures come last."""
    if trial.state == "failed":
        return 0, math.inf, trial.number
    return -len(trial.rung_scores), objective.to_loss(trial.rung_scores[-1]), trial.number


class Entry(_Frozen):
    """One config with its evaluations.

    Attributes:
        params: The config in full, in the flat spelling.
        trial: The trial that found it, if a search did.
        keys: Its evaluations, by case and then seed.
    """

    name: str
    model: str
    params: dict[str, Any]
    trial: int | None = None
    keys: list[list[str]]


class DatasetWinner(_Frozen):
    """The config that the selection chose for one dataset, which `export --dataset` writes.

    Attributes:
        trial: Its searched parameters, with its evaluations on that dataset and the search's seeds.
        measured: Its evaluations on that dataset, on the seeds and rows of the curve.
    """

    trial: Trial
    measured: Entry


class Confirmation(_Frozen):
    """The evaluations made after the search.

    Attributes:
        finalists: The winner, then the other top trials from best to worst, on the selection
            seeds and the search's rows. A lone candidate keeps its search's evaluations.
        candidates: The curve's values that competed for the winner, best first, on the search
            seeds followed by the selection seeds.
        adjusted: The winner, if no trial ran its value of the curve's parameter. It has the number
            of the trial that gave its other parameters, and its own evaluations and score.
        dataset_winners: By dataset index, if there is a curve and several datasets.
        measured: The winner, then each compared model, on further fresh seeds and, for files, the
            held-out rows. A model whose search found nothing has a failed trial's evaluations.
        levels: The winner's config at rising values of its model's studied parameter, on the
            search's rows, unless they are a small grid's cells.
        exported: The winner's evaluations on `Manifest.replayed_indices`.
        rejected: Complete trials that failed or grew too large on fresh seeds, and so cannot win.
    """

    finalists: list[Entry]
    measured: list[Entry]
    # Format 1 called them alphas.
    levels: list[Entry] = Field(validation_alias=AliasChoices("levels", "alphas"))
    rejected: list[int] = []
    exported: list[str] = []
    candidates: list[Entry] = []
    adjusted: Trial | None = None
    dataset_winners: dict[int, DatasetWinner] = {}

    def rank_trials(self, trials: Iterable[Trial]) -> list[Trial]:
        """Returns the winner, the other finalists, then the other eligible `trials` in order."""
        finalists = self.finalists[1:] if self.adjusted else self.finalists
        ranks = {entry.trial: rank for rank, entry in enumerate(finalists)}
        eligible = (trial for trial in trials if trial.number not in self.rejected)
        ranking = sorted(eligible, key=lambda trial: ranks.get(trial.number, len(ranks)))
        return [self.adjusted, *ranking] if self.adjusted else ranking


class Activity(_Frozen):
    """What the driver last published about its progress. No result depends on it.

    Attributes:
        elapsed_seconds: Summed over all runs of the sweep.
        eta_seconds: The estimated time until the confirmation ends; None before the first result.
        workers: The number of evaluations that can run at once.
    """

    elapsed_seconds: float
    eta_seconds: float | None
    busy_workers: int
    workers: int

    def format_clauses(self) -> str:
        """Returns the times and the workers as text."""
        clauses = [f"{format_duration(self.elapsed_seconds)} elapsed"]
        if self.eta_seconds is not None:
            clauses.append(f"about {format_duration(self.eta_seconds)} left")
        return ", ".join([*clauses, f"{self.busy_workers} of {self.workers} workers busy"])


class Outcome(_Frozen):
    """How a sweep ended. Without a confirmation, it has no winner.

    Attributes:
        check_failure: Why user code failed a check. The sweep then has no confirmation.
    """

    confirmation: Confirmation | None
    verdict: SerializeAsAny[Verdict] | None
    check_failure: str | None = None
