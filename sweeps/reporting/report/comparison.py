"""The tables of measured models."""

from collections.abc import Callable, Sequence
from typing import Any

from sweeps.record import Confirmation, Record
from sweeps.record.verdict import Comparison, Interval, Verdict
from sweeps.reporting import create_presentation
from sweeps.verdicts.analysis import create_analysis
from sweeps.verdicts.naming import format_params, get_display_names
from tracking.page import Block, Cell, ReportFigure, Score, Section, Table, draw_scores


class ModelTables:
    """Builds the blocks that compare a verdict's distinct models.

    Attributes:
        models: Those that have not failed, best first, under their display names.
    """

    def __init__(self, record: Record, confirmation: Confirmation, verdict: Verdict[Any]) -> None:
        names = get_display_names(record, confirmation)
        self._objective = record.manifest.spec.resolved_objective
        self._indices = {names.get(model.name): n for n, model in enumerate(verdict.models)}
        shown = [
            m.model_copy(update={"name": names[m.name]}) for m in verdict.models if m.name in names
        ]
        self._failed = [model for model in shown if model.failure]
        self.models = create_analysis(record).rank_models(shown)
        self.models += [model for model in shown if not (model.score or model.failure)]
        relation = "Over" if self._objective.is_ratio else "Minus"
        self._header = ["Model", "Score", f"{relation} the winner's", "Against the winner"]

    def build_table(
        self,
        caption: str,
        columns: Sequence[str] = (),
        get_cells: Callable[[Any], list[Cell]] = lambda _: [],
    ) -> Table:
        """Returns a row for each model, with further `columns` whose cells `get_cells` gives."""
        header = [*self._header, *columns]
        rows = [[*self._build_row(model.name, model), *get_cells(model)] for model in self.models]
        rows += [
            [Cell(m.name), Cell(f"Failed: {m.failure}", css_class="bad", n_columns=len(header) - 1)]
            for m in self._failed
        ]
        return Table("All models", caption, header, rows)

    def build_case_table(
        self,
        title: str,
        caption: str,
        columns: Sequence[str] = (),
        get_cells: Callable[[Any], list[Cell]] = lambda _: [],
    ) -> Table:
        """Returns a group of rows for each case. `get_cells` takes a `CaseVerdict`."""
        rows: list[Sequence[Cell] | str] = []
        for cases in zip(*(model.datasets for model in self.models), strict=True):
            pairs = list(zip(self.models, cases, strict=True))
            if cases[0].score:
                pairs.sort(key=lambda pair: self._objective.to_loss(pair[1].score.estimate))
            rows.append(cases[0].dataset)
            rows += [
                [*self._build_row(model.name, case), *get_cells(case)] for model, case in pairs
            ]
        return Table(title, caption, [*self._header, *columns], rows)

    def draw_scores(self, x_label: str, caption: str, uncoloured: str = "") -> ReportFigure:
        """Draws each score with its interval. The model named `uncoloured` is the reference."""
        scores = [
            Score(m.name, None if m.model == uncoloured else self._indices[m.name], **dict(m.score))
            for m in self.models
            if m.score
        ]
        caption += (
            " Intervals may overlap where the paired comparison still shows a clear difference."
        )
        drawing = draw_scores(scores, x_label=x_label, is_ratio=self._objective.is_ratio)
        return ReportFigure("scores", "Scores", caption, drawing)

    def _build_row(self, name: str, verdict: Any) -> list[Cell]:
        is_winner = self._indices[name] == 0
        comparison = build_comparison_cells(verdict.versus_winner)
        if not verdict.versus_winner:
            comparison[1] = Cell("the winner" if is_winner else "not tested")
        score = build_interval_cell(verdict.score) if verdict.score else Cell("no ratio")
        return [Cell(name, css_class="strong" if is_winner else ""), score, *comparison]


def build_comparison_section(
    record: Record, confirmation: Confirmation, verdict: Verdict
) -> Section:
    """Compares the measured models by their mean score, overall and on each case."""
    tables = ModelTables(record, confirmation, verdict)
    objective = record.manifest.spec.resolved_objective
    direction = "higher" if objective.direction == "maximize" else "lower"
    caption = (
        f"The score is the mean {objective.label} over cases and fresh seeds; {direction} is "
        "better. Differences are paired by seed. The 95% intervals cover other seeds, but not "
        "other cases."
    )
    blocks: list[Block] = [tables.build_table(caption)]
    if tables.models:
        blocks.append(tables.draw_scores(objective.label, "With 95% intervals."))
    if tables.models and record.manifest.cases[1:]:
        blocks.append(tables.build_case_table("By case", "The same, on each case alone."))
    return Section("Comparison", [*blocks, build_config_table(record, confirmation)])


def build_interval_cell(interval: Interval | None) -> Cell:
    """An estimate with its interval beside it."""
    if interval is None:
        return Cell("")
    is_exact = interval.low == interval.high == interval.estimate
    return Cell(interval.estimate_text, "" if is_exact else f"({interval.ends})")


def build_comparison_cells(comparison: Comparison | None) -> list[Cell]:
    """A ratio and its outcome."""
    if comparison is None:
        return [Cell(""), Cell("")]
    outcome = comparison.outcome
    return [
        Cell("") if outcome == "depends on the series" else build_interval_cell(comparison.effect),
        Cell(
            outcome,
            css_class="good" if outcome == "better" else "bad" if outcome == "worse" else "",
        ),
    ]


def build_config_table(record: Record, confirmation: Confirmation) -> Table:
    """Says what each measured model is."""
    spec = record.manifest.spec
    model_specs = {rival.name: rival for rival in spec.compare}
    rows, presentation = [], create_presentation(record)
    for index, entry in enumerate(confirmation.measured):
        model_spec = model_specs.get(entry.name) if index else None
        # What is not a named rival comes from the sweep's own search.
        source = model_spec or spec.main
        names = [*source.dimensions, *source.fixed]
        definition = spec.get_model_definition(entry.model)
        params = record.manifest.omit_inactive(entry.model, entry.params)
        settings = format_params({name: params[name] for name in names if name in params})
        if definition.curve_parameter and definition.curve_parameter.name in names:
            settings += presentation.annotate_config(entry.model, entry.params)
        is_inherited = source.from_winner or definition.inherit_params(
            confirmation.measured[0].params
        )
        origin = (
            "the winner"
            if index and is_inherited
            else f"preset {source.preset}"
            if source.preset
            else "fixed"
        )
        if source.search:
            origin = f"trial {entry.trial} of {spec.count_trials(source):,}"
        if confirmation.adjusted and not index:
            origin = confirmation.finalists[0].name
        rows.append(
            [
                Cell(entry.name),
                Cell(definition.description),
                Cell(origin),
                Cell(settings or "defaults"),
            ]
        )
    return Table(
        "What each model is",
        "Parameters that are not listed have their defaults, or those of their origin.",
        ["Model", "Kind", "Origin", "Parameters"],
        rows,
    )
