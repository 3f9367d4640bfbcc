"""A user's Optuna sampler, driven through its public interface in a fixed order of calls."""

import contextlib
import inspect
import logging
import math
import warnings
from annotationlib import Format
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import optuna
from optuna.samplers import BaseSampler

from sweeps.errors import UserError, wrap_user_code_errors
from sweeps.evaluation.seeds import derive_seed
from sweeps.search.protocols import Observation
from sweeps.spec import Spec
from sweeps.spec.space import Space


class OptunaSampler:
    """Asks `spec.sampler` for each trial in turn, on resume too, and tells it each visible loss."""

    startup_trial_count = 1

    def __init__(self, spec: Spec, space: Space) -> None:
        self._space = space
        self._name = spec.sampler
        self._told_count = 0
        self._min_loss, self._max_loss = math.inf, -math.inf
        logging.getLogger("optuna.storages._in_memory").setLevel(logging.WARNING)
        self._storage = optuna.storages.InMemoryStorage()
        with self._wrap_errors():
            self._study = optuna.create_study(
                storage=self._storage, sampler=_load_sampler(spec), study_name=spec.name
            )

    def propose_candidates(
        self, number: int, finished: Sequence[Observation], pending: Sequence[dict[str, Any]]
    ) -> list[dict[str, Any]]:
        """See `Sampler.propose_candidates`."""
        if number:
            self._replace_params(number - 1, pending[-1] if pending else finished[-1].params)
        with self._wrap_errors():
            for trial in finished[self._told_count :]:
                self._study.tell(trial.number, self._compute_value(trial))
            self._told_count = len(finished)
            return [self._space.round_params(self._study.ask(self._space.distributions).params)]

    def _replace_params(self, number: int, params: dict[str, Any]) -> None:
        """Makes the sampler learn from the parameters that were run.

        They differ from its proposal under `start_from`, and on resume if the sampler's arithmetic
        depends on the machine.
        """
        study_id = self._storage.get_study_id_from_name(self._study.study_name)
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(study_id, number)
        for name, value in params.items():
            distribution = self._space.distributions[name]
            internal_value = distribution.to_internal_repr(value)
            self._storage.set_trial_param(trial_id, name, internal_value, distribution)

    def _compute_value(self, trial: Observation) -> float:
        """Returns the loss of a complete trial, and for any other a value above all losses so far.

        Most samplers would learn nothing from a trial without a value.
        """
        self._min_loss = min((self._min_loss, *trial.rung_losses))
        self._max_loss = max((self._max_loss, *trial.rung_losses))
        if trial.state == "complete":
            return trial.rung_losses[-1]
        if self._max_loss < self._min_loss:
            return math.inf
        rung_count = len(trial.rung_losses) if trial.state == "pruned" else 0
        spread = self._max_loss - self._min_loss or 1.0
        return self._max_loss + spread / (1 + rung_count)

    @contextlib.contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        try:
            with wrap_user_code_errors(), warnings.catch_warnings():
                warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
                yield
        except ImportError as error:  # Optuna imports optional packages on first use.
            raise UserError(
                f"sampler {self._name} needs a package that cannot be imported: {error}. "
                "Install it in the environment of cla-sweep, or choose another sampler"
            ) from None


def _load_sampler(spec: Spec) -> BaseSampler:
    factory: Callable[..., Any] = spec.code[spec.sampler].load()
    keywords = inspect.signature(factory, annotation_format=Format.FORWARDREF).parameters
    sampler = factory(seed=derive_seed(spec.seed, "sampler")) if "seed" in keywords else factory()
    if not isinstance(sampler, BaseSampler):
        raise TypeError(f"it returns a {type(sampler).__name__}, which is not an Optuna sampler")
    return sampler
