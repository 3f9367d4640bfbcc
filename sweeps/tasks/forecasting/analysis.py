"""The statistics of forecasts."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from cla.rows import INTERVAL_LEVELS
from sweeps.evaluation.request import average_metrics
from sweeps.record import Confirmation, Entry
from sweeps.record.verdict import CaseVerdict
from sweeps.tasks.forecasting.evaluation import WINDOW
from sweeps.tasks.forecasting.objectives import LossObjective
from sweeps.tasks.forecasting.ranking import depends_on_score_floor, rank_forecasters
from sweeps.tasks.forecasting.remarks import write_remarks
from sweeps.tasks.series.analysis import SeriesAnalysis
from sweeps.tasks.series.record import DatasetVerdict, SeriesModelVerdict
from sweeps.verdicts.analysis import Remarks, Scores
from sweeps.verdicts.naming import list_outcomes
from sweeps.verdicts.ratios import LossRatio, RatioEstimate

_LEAST_ERROR = 1e-12  # Keeps the logarithm of a perfect run's e(t) finite.


class ForecastAnalysis(SeriesAnalysis):
    """Each dataset on which repeating the last value has an error gets an estimate."""

    objective: LossObjective
    loss_metric = "mae"

    def estimate_scores(self, entry: Entry) -> Scores:
        record, estimates = self.record, {}
        is_seeded = record.manifest.spec.get_model_definition(entry.model).is_seeded
        names = ("scored_errors", "scored_last_errors")
        for index in record.list_scored_cases(entry.keys):
            keys = entry.keys[index]
            scores = np.array([result.score for result in record.get_results(keys)], dtype=float)
            # All seeds of an unseeded model share one key.
            curves = {key: record.get_curves(key, names) for key in set(keys)}
            errors, last_errors = (np.array([curves[key][name] for key in keys]) for name in names)
            ratio = LossRatio.from_scores(scores, errors, last_errors, self.objective.power)
            estimates[index] = RatioEstimate((ratio,), is_seeded)
        return estimates

    def estimate_curve_totals(self, entry: Entry, curve: str, after_step: int) -> Scores:
        is_seeded = self.record.manifest.spec.get_model_definition(entry.model).is_seeded
        estimates = {}
        for index, keys in enumerate(entry.keys):
            if not (seeds := [self.record.get_curves(key, ("steps", curve)) for key in keys]):
                continue
            if curve not in seeds[0]:
                return super().estimate_curve_totals(entry, curve, after_step)
            is_used = (seeds[0]["steps"] > after_step) & np.isfinite(seeds[0][curve])
            if not is_used.any():
                raise ValueError(
                    f"after_step is {after_step} but {entry.name} has no later {curve!r}"
                )
            windows = np.array([curves[curve][is_used] for curves in seeds], dtype=float)
            windows += (_LEAST_ERROR if curve == "error" else 1) / is_used.sum()
            ratio = LossRatio(np.log(windows.sum(axis=1)), windows, np.ones(windows.shape))
            estimates[index] = RatioEstimate((ratio,), is_seeded)
        return estimates

    def summarize_model(
        self, entry: Entry, overall: dict[str, Any], cases: Sequence[CaseVerdict], winner: Any
    ) -> SeriesModelVerdict:
        datasets, all_results = [], []
        for case, keys in zip(cases, entry.keys, strict=True):
            all_results += (results := self.record.get_results(keys))
            means: dict[str, Any] = {"wape": None} | average_metrics(results)
            size = {name: fmean(x.size.get(name, 0) for x in results) for name in results[0].size}
            mean_e = WINDOW * means["mae"]
            datasets.append(DatasetVerdict(**dict(case), **means, size=size, mean_e=mean_e))
        means = average_metrics(all_results)
        model = SeriesModelVerdict(
            **overall,
            datasets=datasets,
            fallback_share=fmean(dataset.fallback_share for dataset in datasets),
            coverage={n: means[key] for n in INTERVAL_LEVELS if (key := f"coverage_{n}") in means},
        )
        # An overall outcome that another floor could reverse is withheld.
        is_split = list_outcomes(model, "better") and list_outcomes(model, "worse")
        if model.versus_winner and is_split and depends_on_score_floor([model, winner]):
            withheld = model.versus_winner.model_copy(update={"outcome": "depends on the series"})
            return model.model_copy(update={"versus_winner": withheld})
        return model

    def rank_models(self, models: Sequence[Any]) -> list[Any]:
        return rank_forecasters(models)

    def write_remarks(self, verdict: Any, confirmation: Confirmation, winner_name: str) -> Remarks:
        return write_remarks(self, verdict, confirmation, winner_name)
