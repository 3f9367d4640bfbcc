"""Compares a curve's values with the best, with Bonferroni's correction for their number."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from sweeps.record.verdict import CurvePoint, ParameterCurve, ValueRange
from sweeps.verdicts.estimate import SIGNIFICANCE, Estimate


class Level(NamedTuple):
    """One distinct model: the value that was run, all that equal it, and its score."""

    value: float | str
    same_model: ValueRange | None
    score: Estimate


def compare_levels(
    levels: Sequence[Level],
    dataset: str | None = None,
    reference: int = -1,
    *,
    best: Level | None = None,
    significance: float = SIGNIFICANCE,
) -> ParameterCurve:
    """Compares each level with the reference and with the best.

    Args:
        levels: Two or more distinct models, in ascending order of their values.
        dataset: The dataset's name, or None for all datasets together.
        reference: The index of the level that `versus_one_layer` compares with.
        best: The selected model, which need not be in `levels`. By default, the lowest level.
        significance: The error rate for the whole curve.
    """
    off = levels[reference]
    # In reverse order, an exact tie goes to the last level, which is the simpler model.
    selected = best or min(reversed(levels), key=lambda level: level.score.loss)
    models = [*(level for level in levels if level is not selected), selected]

    def has_clear_difference(other: Level, error_rate: float) -> bool:
        outcomes = (model.score.compare_with(other.score, error_rate).outcome for model in models)
        return any(outcome in ("better", "worse") for outcome in outcomes)

    # A large grid selects on its curve's seeds, which overstates the differences from the best.
    # Until a comparison with the reference shows an effect, they must hold among all pairs.
    significance /= len(models) - 1
    among_all_pairs = significance / (len(models) / 2)
    if not (
        has_clear_difference(off, significance) or has_clear_difference(selected, among_all_pairs)
    ):
        significance = among_all_pairs

    def build_point(level: Level) -> CurvePoint:
        versus_off, versus_best = (
            None if level is other else level.score.compare_with(other.score, significance)
            for other in (off, selected)
        )
        return CurvePoint(
            alpha=level.value,
            same_model=level.same_model,
            score=level.score.compute_interval(),
            versus_one_layer=versus_off,
            versus_best=versus_best,
            is_like_best=versus_best is None or versus_best.outcome == "no clear difference",
        )

    points = [build_point(level) for level in levels]
    return ParameterCurve(
        dataset=dataset,
        points=points,
        best=build_point(selected),
        like_best=_merge_tied_ranges(points),
        beats_one_layer=any(
            point.versus_one_layer and point.versus_one_layer.outcome == "better"
            for point in points
        ),
        significance=significance,
    )


def _merge_tied_ranges(points: Sequence[CurvePoint]) -> list[ValueRange]:
    runs = [
        [point.same_model for point in run if point.same_model]
        for is_like_best, run in groupby(points, lambda point: point.is_like_best)
        if is_like_best
    ]
    return [run[-1].model_copy(update={"low": run[0].low}) for run in runs if run]
