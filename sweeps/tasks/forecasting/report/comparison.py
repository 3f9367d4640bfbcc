"""The tables of measured forecasters."""

from sweeps.evaluation.objective import SCORE_FLOOR
from sweeps.models import REFERENCE
from sweeps.record import Confirmation
from sweeps.record.verdict import format_number
from sweeps.reporting.report.comparison import ModelTables, build_config_table
from sweeps.tasks.forecasting.ranking import depends_on_score_floor
from sweeps.tasks.series.record import (
    DatasetVerdict,
    SeriesRecord,
    SeriesVerdict,
)
from sweeps.verdicts.naming import join_case_names
from tracking.page import Block, Cell, Section, Table

_COLUMNS = ["Fallbacks", "MAE", "RMSE", "Bias", "WAPE", "Mean e(t)", "Clips", "Size"]
_CAPTION = (
    "The score is the {label} over that of repeating the last value, as a geometric "
    "mean over seeds and datasets; lower is better. Ratios are paired by seed and row. The 95% "
    "intervals cover both the seeds and the autocorrelated rows. Fallbacks are forecasts that only "
    "repeat the last value."
)
_FLOOR_CAPTION = (
    f" Some scores are at their floor of {SCORE_FLOOR:g}, which these means depend on. So models "
    "are listed by their ranks on the single datasets, and the floor decides no outcome."
)
_DATASET_CAPTION = (
    "MAE, RMSE and bias (forecast less truth) are in the data's units. "
    "WAPE is MAE over the mean absolute truth, and e(t) is the error "
    "summed over 100 steps: means over the seeds, on the scored rows. Clips are values outside the "
    "encoder's range."
)


def build_comparison_section(
    record: SeriesRecord, confirmation: Confirmation, verdict: SeriesVerdict
) -> Section:
    """Ranks the measured models overall and on each dataset, and says what each one is."""
    tables = ModelTables(record, confirmation, verdict)
    label = record.manifest.spec.resolved_objective.label
    is_floored, is_single = depends_on_score_floor(tables.models), len(record.manifest.cases) == 1
    caption = _CAPTION.format(label="mean absolute error" if label == "error" else label)
    if is_single:
        caption += f" {_DATASET_CAPTION}"
    if is_floored:
        caption += _FLOOR_CAPTION
    if unscored := [dataset.dataset for dataset in verdict.winner.datasets if not dataset.score]:
        caption += (
            f" Repeating the last value is exact on {join_case_names(unscored)}, so no ratio "
            "exists there."
        )
    if verdict.study:
        caption += " Two models that the curve above has on these rows are compared as there."
    blocks: list[Block] = [
        tables.build_table(caption, _COLUMNS, lambda model: _build_cells(model.datasets[0]))
        if is_single
        else tables.build_table(caption, _COLUMNS[:1], lambda m: [Cell(f"{m.fallback_share:.1%}")])
    ]
    if any(model.score for model in tables.models) and not is_floored:
        caption = "With 95% intervals. Left of the dashed line a model beats the last value."
        blocks.append(tables.draw_scores(f"{label} over the last value's", caption, REFERENCE))
    if tables.models and not (is_single or record.manifest.has_many_cases):
        blocks.append(
            tables.build_case_table("By dataset", _DATASET_CAPTION, _COLUMNS, _build_cells)
        )
    if covered := [model for model in tables.models if model.coverage]:
        rows = [[Cell(m.name), *(Cell(f"{x:.1%}") for x in m.coverage.values())] for m in covered]
        header = ["Model", *(f"Within the {level}% interval" for level in covered[0].coverage)]
        caption = "The share of held-out values within the intervals that predict would give."
        blocks.append(Table("Coverage", caption, header, rows, is_collapsed=True))
    return Section("Comparison", [*blocks, build_config_table(record, confirmation)])


def _build_cells(dataset: DatasetVerdict) -> list[Cell]:
    errors = (dataset.mae, dataset.rmse, dataset.bias)
    return [
        Cell(f"{dataset.fallback_share:.1%}"),
        *(Cell("" if error is None else format_number(error)) for error in errors),
        Cell("" if dataset.wape is None else f"{format_number(100 * dataset.wape)}%"),
        Cell(format_number(dataset.mean_e)),
        Cell(f"{dataset.n_clips:,.0f}"),
        Cell(next((f"{size:,.0f} {name}" for name, size in dataset.size.items()), "")),
    ]
