"""Choosing the winner on fresh seeds, then measuring it and its rivals on further ones."""

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.record import Confirmation, Entry, Record, Trial
from sweeps.record.contents import DatasetWinner
from sweeps.search.curve import CurveConfig, list_curve_configs, list_curve_seeds
from sweeps.search.evaluator import Evaluator
from sweeps.search.requests import build_requests
from sweeps.spec import ModelSpec
from sweeps.spec.parsing import WINNER

# Sweeps that were begun in an earlier format keep choosing the winner among the finalists alone.
_FIRST_FORMAT_WITH_CURVE_SELECTION = 3


@dataclasses.dataclass
class _Selection:
    """A search's finalists, best first, and the trials that failed on fresh seeds."""

    finalists: list[Entry]
    rejected: list[int]


class _Candidate(NamedTuple):
    """A config that competes for the winner, overall or on one dataset.

    Attributes:
        trial: The trial that ran it, or an equivalent record if `is_adjusted`.
        entry: Its evaluations on the search seeds, followed by the selection seeds.
        is_adjusted: Whether no complete trial has its searched parameters.
    """

    trial: Trial
    entry: Entry
    is_adjusted: bool


class Confirmer:
    """Runs what follows a sweep's searches."""

    def __init__(self, record: Record, evaluator: Evaluator) -> None:
        self._record = record
        self._evaluator = evaluator
        self._spec = spec = record.manifest.spec
        self._selection_seeds = derive_stage_seeds(
            spec.seed, "selection", spec.confirm.selection_seeds
        )
        self._pooled_seeds = (
            derive_stage_seeds(spec.seed, "search", spec.seeds) + self._selection_seeds
        )
        self._fresh_seeds = derive_stage_seeds(spec.seed, "measurement", spec.confirm.seeds)

    async def confirm(self) -> Confirmation | None:
        """Returns the confirmation, or None if no trial can win."""
        spec = self._spec
        chosen = await asyncio.gather(*map(self._select_finalists, spec.searches))
        selections = {search.name: item for search, item in zip(spec.searches, chosen, strict=True)}
        main_selection = selections[spec.name]
        if not main_selection.finalists:
            return None
        trials = self._record.list_ranked_trials()
        winner = next(
            trial for trial in trials if trial.number == main_selection.finalists[0].trial
        )
        curve = list_curve_configs(self._record, winner)
        candidates, rejected = await self._rank_curve_values(winner, curve, trials)
        rejected = sorted({*main_selection.rejected, *rejected})
        finalists = main_selection.finalists
        if candidates and candidates[0].trial != winner:
            winner = candidates[0].trial
            finalists = await self._promote_candidate(candidates[0], finalists)

        best = finalists[0]
        rivals = [self._build_rival_entry(rival, best, selections) for rival in spec.compare]
        entries = [best.model_copy(update={"name": WINNER}), *self._list_other_cells(winner)]
        entries += [rival for rival in rivals if rival]
        eligible = [trial for trial in trials if trial.number not in rejected]
        measured, levels, dataset_winners, exported = await asyncio.gather(
            asyncio.gather(
                *(self._evaluate_entry(e, self._fresh_seeds, is_final=True) for e in entries)
            ),
            asyncio.gather(*(self._run_on_curve(config.entry) for config in curve)),
            self._select_dataset_winners(candidates, eligible),
            self._run_as_exported(best),
        )
        return Confirmation(
            finalists=[
                entry for entry in finalists if entry is best or entry.trial not in rejected
            ],
            measured=measured,
            levels=levels,
            rejected=rejected,
            exported=exported,
            candidates=[candidate.entry for candidate in candidates],
            adjusted=winner if candidates and candidates[0].is_adjusted else None,
            dataset_winners=dataset_winners,
        )

    async def _rank_curve_values(
        self, finalist: Trial, curve: Sequence[CurveConfig], trials: Sequence[Trial]
    ) -> tuple[list[_Candidate], list[int]]:
        """Lets the curve's values compete on the search seeds and the selection seeds together.

        The finalist was chosen on those seeds, so chance alone seldom displaces it.

        Returns:
            The eligible candidates, best first, and the trials that failed or exceeded a limit.
        """
        parameter = self._spec.curve_parameter
        if not parameter or self._record.manifest.first_format < _FIRST_FORMAT_WITH_CURVE_SELECTION:
            return [], []
        results = await asyncio.gather(
            *(
                self._run_candidate(config, finalist, trials)
                for config in curve
                if config.is_in_search_space
            )
        )
        candidates = [result for result in results if self._is_eligible(result.entry)]
        # On an exact tie, the model without the studied part is simpler.
        candidates.sort(
            key=lambda candidate: (
                self._record.compute_loss(candidate.entry.keys),
                candidate.trial.params[parameter.name] != parameter.off,
                candidate.trial != finalist,
            )
        )
        failed = [result for result in results if candidates and result not in candidates]
        return candidates, [result.trial.number for result in failed if not result.is_adjusted]

    async def _run_candidate(
        self, config: CurveConfig, finalist: Trial, trials: Sequence[Trial]
    ) -> _Candidate:
        """Runs a config of the curve through `finalist`, and finds it among `trials`."""
        entry = await self._evaluate_entry(config.entry, self._pooled_seeds)
        for trial in [finalist, *trials]:
            if trial.params == config.searched_params:
                return _Candidate(trial, entry.model_copy(update={"trial": trial.number}), False)
        keys = [seed_keys[: self._spec.seeds] for seed_keys in entry.keys]
        update: dict[str, Any] = {"params": config.searched_params, "keys": keys}
        if not self._record.find_failure(keys):
            score, size = self._record.compute_score(keys), dict[str, int]()
            for result in self._record.get_results(key for seed_keys in keys for key in seed_keys):
                size |= {name: max(n, size.get(name, 0)) for name, n in result.size.items()}
            update |= {"score": score, "rung_scores": [score], "size": size}
        return _Candidate(finalist.model_copy(update=update), entry, True)

    async def _promote_candidate(self, winner: _Candidate, finalists: list[Entry]) -> list[Entry]:
        """Returns the finalists with `winner` first."""
        name = f"trial {winner.trial.number}"
        if winner.is_adjusted:
            name += f" at {winner.entry.name}"
        entry = self._build_entry(self._spec.main, winner.trial, name)
        entry = await self._evaluate_entry(entry, self._selection_seeds)
        return [entry, *(finalist for finalist in finalists if finalist.name != name)]

    async def _select_dataset_winners(
        self, candidates: Sequence[_Candidate], trials: Sequence[Trial]
    ) -> dict[int, DatasetWinner]:
        """Returns a winner for each searched dataset that has a ratio, if there are several."""
        if (
            not candidates
            or not self._record.task.scores_each_case
            or len(self._record.manifest.cases) == 1
        ):
            return {}
        indices = self._record.list_scored_cases(candidates[0].entry.keys)
        winners = await asyncio.gather(
            *(self._select_dataset_winner(index, candidates, trials) for index in indices)
        )
        return dict(zip(indices, winners, strict=True))

    async def _select_dataset_winner(
        self, index: int, candidates: Sequence[_Candidate], trials: Sequence[Trial]
    ) -> DatasetWinner:
        """Chooses among the curve's values and the dataset's best trial, then measures it."""
        overall, model_specs = candidates[0], list(candidates)
        for trial in sorted(
            trials, key=lambda trial: self._record.compute_loss([trial.keys[index]])
        )[:1]:
            entry = self._build_entry(self._spec.main, trial)
            entry = await self._evaluate_entry(entry, self._pooled_seeds, dataset=index)
            if self._is_eligible(entry):
                model_specs.append(_Candidate(trial, entry, False))
        best = min(
            model_specs,
            key=lambda candidate: self._record.compute_loss([candidate.entry.keys[index]]),
        )
        measured = await self._run_on_curve(best.entry, index)
        if self._record.find_failure(measured.keys):
            best, measured = overall, await self._run_on_curve(overall.entry, index)
        keys = [seed_keys if n == index else [] for n, seed_keys in enumerate(best.trial.keys)]
        return DatasetWinner(trial=best.trial.model_copy(update={"keys": keys}), measured=measured)

    async def _run_on_curve(self, entry: Entry, dataset: int | None = None) -> Entry:
        """A small grid's curve consists of the evaluations of its measured cells."""
        seeds, is_final = list_curve_seeds(self._spec), self._spec.is_small_grid
        return await self._evaluate_entry(entry, seeds, is_final=is_final, dataset=dataset)

    def _is_eligible(self, entry: Entry) -> bool:
        return not (
            self._record.find_failure(entry.keys) or self._is_too_large(self._spec.main, entry)
        )

    async def _run_as_exported(self, best: Entry) -> list[str]:
        """Runs the winner to the end of the replayed cases, with its export's seed."""
        if not (indices := self._record.manifest.replayed_indices):
            return []
        seeds = derive_stage_seeds(self._spec.seed, "search", 1)
        by_dataset = build_requests(
            self._record.manifest, best.model, best.params, seeds, is_final=True
        )
        requests = [by_dataset[index][0] for index in indices]
        await self._evaluator.submit_requests(requests)
        return [request.key for request in requests]

    async def _select_finalists(self, model_spec: ModelSpec) -> _Selection:
        """Runs the top distinct configs again, going further down only if they all fail."""
        complete = self._record.list_ranked_trials(model_spec.name)
        distinct: dict[str, Trial] = {}
        for trial in complete:
            distinct.setdefault(repr(trial.keys), trial)
        candidates = list(distinct.values())
        if len(candidates) == 1:
            return _Selection([self._build_entry(model_spec, candidates[0])], [])
        failed: set[str] = set()
        ranked: list[tuple[float, int, Entry]] = []
        size = self._spec.confirm.finalists
        while candidates and not ranked:
            batch, candidates = candidates[:size], candidates[size:]
            entries = await asyncio.gather(
                *(
                    self._evaluate_entry(self._build_entry(model_spec, t), self._selection_seeds)
                    for t in batch
                )
            )
            for rank, (trial, entry) in enumerate(zip(batch, entries, strict=True)):
                if self._record.find_failure(entry.keys) or self._is_too_large(model_spec, entry):
                    failed.add(repr(trial.keys))
                else:
                    ranked.append((self._record.compute_loss(entry.keys), rank, entry))
        return _Selection(
            [entry for *_, entry in sorted(ranked)],
            sorted(trial.number for trial in complete if repr(trial.keys) in failed),
        )

    def _is_too_large(self, model_spec: ModelSpec, entry: Entry) -> bool:
        results = (item for keys in entry.keys for item in self._record.get_results(keys))
        return model_spec.name == self._spec.name and any(
            self._spec.find_exceeded_limit(item.size) for item in results
        )

    def _build_rival_entry(
        self, rival: ModelSpec, best: Entry, selections: dict[str, _Selection]
    ) -> Entry | None:
        if rival.search:
            if finalists := selections[rival.name].finalists:
                return finalists[0].model_copy(update={"name": rival.name})
            # Measuring a config that failed puts its reason in the comparison.
            tried = [trial for trial in self._record.list_trials(rival.name) if any(trial.keys)]
            return self._build_entry(rival, tried[0], rival.name) if tried else None
        inherit = self._spec.get_model_definition(rival.model).inherit_params
        inherited = best.params if rival.from_winner else inherit(best.params)
        config = inherited | self._spec.build_config(rival, {})
        if rival.from_winner:  # It may have changed a parent of one of the winner's parameters.
            config = self._spec.main.select_active(config) | rival.fixed
        return Entry(name=rival.name, model=rival.model, params=config, keys=[])

    def _list_other_cells(self, winner: Trial) -> list[Entry]:
        if not self._spec.is_small_grid:
            return []
        main = self._spec.main
        return [
            self._build_entry(main, trial, ", ".join(f"{k}={v}" for k, v in trial.params.items()))
            for trial in self._record.list_trials()
            if trial.params != winner.params and any(trial.keys)
        ]

    def _build_entry(self, model_spec: ModelSpec, trial: Trial, name: str | None = None) -> Entry:
        return Entry(
            name=name or f"trial {trial.number}",
            model=model_spec.model,
            params=self._spec.build_params(model_spec, trial.params),
            trial=trial.number,
            keys=trial.keys,
        )

    async def _evaluate_entry(
        self,
        entry: Entry,
        seeds: Sequence[int],
        *,
        is_final: bool = False,
        dataset: int | None = None,
    ) -> Entry:
        """Returns the entry with its evaluations on `seeds`, on all datasets or on `dataset`."""
        requests = build_requests(
            self._record.manifest, entry.model, entry.params, seeds, is_final=is_final
        )
        requests = [repeats if dataset in (None, n) else [] for n, repeats in enumerate(requests)]
        flat = [request for repeats in requests for request in repeats]

        async def run_seed(index: int) -> None:
            await self._evaluator.submit_requests(flat[index :: len(seeds)])

        # Concurrent entries take turns, so that the time estimate soon has a sample of each.
        async with asyncio.TaskGroup() as group:
            for index in range(len(seeds)):
                group.create_task(run_seed(index))
                await asyncio.sleep(0)
        keys = [[request.key for request in repeats] for repeats in requests]
        return entry.model_copy(update={"params": flat[0].params, "keys": keys})
