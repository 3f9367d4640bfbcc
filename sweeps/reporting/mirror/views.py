"""A sweep's saved views and links in the MLflow UI. They select runs by tag, so none gets stale."""

from sweeps.record import Record
from sweeps.reporting import create_presentation
from sweeps.reporting.mirror import trial_tables
from sweeps.reporting.staleness import REPORT
from tracking.runs.experiment import LEADER_FILTER, Experiment
from tracking.runs.internals import format_run_path
from tracking.runs.records import sanitise_key

EXPORT_FILE_NAME = "best.json"
_TABLE_FILTER = f"tags.kind = '{trial_tables.TABLE_KIND}'"


def save_views(record: Record, experiment: Experiment) -> None:
    """Saves the views of the leaders, the trials, their tables, and the curve's parameter."""
    spec = record.manifest.spec
    params = [*map(sanitise_key, spec.main.dimensions)]
    is_minimized = spec.resolved_objective.direction == "minimize"
    options = {"is_ascending": is_minimized, "metrics": ["score"], "params": params}
    experiment.save_view("trials", "tags.kind = 'trial'", **options)
    if study := spec.curve_parameter:
        curve_options = options | {"params": [sanitise_key(study.name)]}
        experiment.save_view("curve", f"tags.kind = '{study.name}'", **curve_options)
    table_metrics = ["first_trial", "last_trial"]
    experiment.save_view(
        "tables", _TABLE_FILTER, is_ascending=True, metrics=table_metrics, params=[]
    )
    options |= {"metrics": ["score", "score_low", "score_high"]}
    experiment.save_view(
        "comparison", LEADER_FILTER, curves=create_presentation(record).list_curve_keys(), **options
    )


def list_links(record: Record, experiment: Experiment) -> dict[str, str]:
    """Returns relative URLs by link text, or none until the parent run exists."""
    if not (experiment.find_existing() and (parent := experiment.find_parent())):
        return {}
    links = {
        "Leaders": experiment.format_view_path("comparison", "CHART"),
        "Trials": experiment.format_view_path("trials", "TABLE"),
        "Score by parameter": experiment.format_view_path("trials", "CHART"),
    }
    if experiment.search_runs(_TABLE_FILTER):
        links["Tables of all trials"] = experiment.format_view_path("tables", "TABLE")
    confirmation, study = record.confirmation, record.manifest.spec.curve_parameter
    if confirmation and confirmation.levels and study:
        links[f"Score against {study.name}"] = experiment.format_view_path("curve", "CHART")
    links["Verdict"] = format_run_path(parent.info)
    links["Report"] = format_run_path(parent.info, REPORT)
    if confirmation:
        links[EXPORT_FILE_NAME] = format_run_path(parent.info, EXPORT_FILE_NAME)
    if not experiment.store.is_database:  # An older server cannot read these saved views.
        links["Leaders without layout"] = experiment.format_filter_path(LEADER_FILTER)
    return links
