"""The page's heading, its verdict and the order of its sections."""

from sweeps.formatting import format_count
from sweeps.record import Entry, Record
from sweeps.record.verdict import format_number
from sweeps.reporting import create_presentation
from sweeps.reporting.report.history import build_history_section
from sweeps.reporting.report.parameters import build_parameter_section
from sweeps.reporting.report.sizes import build_size_section
from sweeps.reporting.staleness import compute_revision
from sweeps.spec.writing import write_spec
from tracking.page import Cell, Listing, Page, Section, Table


def build_page(record: Record) -> Page:
    """Returns the report of a sweep in any state. Sections with nothing to show are left out."""
    # Read once, since a running sweep may finish while the figures are drawn.
    revision, confirmation = compute_revision(record), record.confirmation
    verdict = record.verdict if confirmation else None
    sections = [
        _build_spec_section(record, confirmation.measured[0] if confirmation else None),
        _build_data_section(record),
    ]
    # The scores of user code that failed a check are invalid, so they are not shown.
    if not ((outcome := record.outcome) and outcome.check_failure):
        sections[:0] = [
            *create_presentation(record).build_sections(confirmation, verdict),
            build_history_section(record, confirmation),
            build_size_section(record),
            build_parameter_section(record),
        ]
    return Page(
        title=record.manifest.spec.name,
        metadata=_list_facts(record),
        sentences=verdict.sentences if verdict else _explain_no_verdict(record),
        sections=[section for section in sections if section],
        notes=verdict.notes if verdict else (),
        revision=revision,
    )


def _list_facts(record: Record) -> list[str]:
    manifest, spec = record.manifest, record.manifest.spec
    trials = format_count(record.count_trials(spec.name), f"{spec.sampler} trial")
    return [
        f"model {spec.model}",
        f"{len(manifest.cases)} {record.task.case_key}"
        if manifest.cases[1:]
        else manifest.cases[0].name,
        *create_presentation(record).list_facts(),
        trials if spec.search else "no search",
        f"started {manifest.created:%Y-%m-%d}",
    ]


def _explain_no_verdict(record: Record) -> list[str]:
    spec, trials, state = record.manifest.spec, record.list_trials(), record.state
    if (outcome := record.outcome) and outcome.check_failure:
        return [f"There is no winner: {outcome.check_failure}"]
    if state == "finished":
        failures = [f"The first failure: {trial.failure}." for trial in trials if trial.failure]
        return ["There is no winner: no config could be confirmed.", *failures[:1]]
    sentences = [
        f"There is no verdict yet: the sweep is {state}, with {len(trials):,} of "
        f"{spec.count_trials(spec.main):,} trials done."
    ]
    for best in record.get_ranking()[:1]:
        objective, score = spec.resolved_objective, format_number(best.rung_scores[-1])
        unit = (
            f"times the {objective.label} of {objective.reference}"
            if objective.is_ratio
            else objective.label
        )
        sentences.append(
            f"The best so far is trial {best.number}, at {score} {unit}. That figure is "
            "optimistic, since the trial was selected on the same evaluations."
        )
    return sentences


def _build_spec_section(record: Record, winner: Entry | None) -> Section:
    manifest = record.manifest
    listings = [Listing("The spec, with its defaults filled in", write_spec(manifest.spec))]
    if winner:
        settings = ", ".join(
            f"{name}={value}"
            for name, value in manifest.omit_inactive(winner.model, winner.params).items()
        )
        listings.append(Listing("All the winner's parameters", settings))
    rows = [[Cell(name), Cell(version)] for name, version in manifest.versions.items()]
    versions = Table("Versions", "As when the sweep was started.", ["Package", "Version"], rows)
    return Section("Spec and versions", [*listings, versions])


def _build_data_section(record: Record) -> Section | None:
    summaries = [dataset.summary for dataset in record.manifest.cases if dataset.summary]
    if not summaries:
        return None
    listing = Listing("How it was read", "\n".join(summaries))
    return Section("The data", [listing], has_raw_rows=True)
