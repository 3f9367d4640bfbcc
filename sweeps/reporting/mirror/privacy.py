"""Removes the rows of a user's data from what is logged to a remote store."""

import dataclasses
import re
import shlex
from collections.abc import Callable

import markupsafe

from sweeps.record import Record
from sweeps.reporting import create_presentation
from tracking.runs.records import Run, escape_markdown
from tracking.runs.store import UPLOAD_VARIABLE, Store

_EXCEPTION_MESSAGE = re.compile(r"(\b[A-Z]\w*): .*", re.DOTALL)
_DESCRIPTION_TAG = "mlflow.note.content"


def describe_omissions(record: Record, store: Store) -> str | None:
    """Returns a notice of what is not uploaded to `store`, or None if everything is."""
    presentation = create_presentation(record)
    if not store.is_remote or store.is_upload_requested or not presentation.has_user_data:
        return None
    consequence = presentation.describe_omitted_rows()
    arguments = ["cla-sweep", "sync", record.directory.name, "--dir", str(record.directory.parent)]
    return (
        f"Raw rows are not uploaded, so {consequence}. "
        f"To upload them: {UPLOAD_VARIABLE}=1 {shlex.join(arguments)}"
    )


def redact_manifest(record: Record) -> str:
    """Returns `sweep.json` without pickles and without the summaries, which quote cells."""
    excluded = {
        "cases": {"__all__": {"summary"}},
        "spec": {"code": {"__all__": {"pickled"}}},
    }
    return record.manifest.model_dump_json(indent=1, exclude=excluded)  # type: ignore[arg-type]


def redact_run(record: Record, run: Run) -> Run:
    """Returns `run` without the messages of exceptions, which may quote a row."""
    tags = dict(run.tags)
    if "failure" in tags:
        tags["failure"] = _redact_failure(str(tags["failure"]))
    if _DESCRIPTION_TAG in tags and record.verdict:
        tags[_DESCRIPTION_TAG] = _redact_text(record, str(tags[_DESCRIPTION_TAG]), escape_markdown)
    return dataclasses.replace(run, tags=tags)


def redact_html(record: Record, html: str) -> str:
    """Returns a report without the messages of exceptions."""
    return _redact_text(record, html, lambda text: str(markupsafe.escape(text)))


def _redact_failure(failure: str) -> str:
    return _EXCEPTION_MESSAGE.sub(r"\1 (message not uploaded)", failure)


def _redact_text(record: Record, text: str, escape: Callable[[str], str]) -> str:
    """Redacts every failure message of the sweep that occurs in `text` as `escape(message)`."""
    searches = record.manifest.spec.searches
    failures = {trial.failure for search in searches for trial in record.list_trials(search.name)}
    if confirmation := record.confirmation:
        entries = [*confirmation.measured, *confirmation.finalists, *confirmation.levels]
        failures |= {record.find_failure(entry.keys) for entry in entries}
    # Longest first, since one message may be a prefix of another.
    for failure in sorted(filter(None, failures), key=len, reverse=True):
        text = text.replace(escape(failure), escape(_redact_failure(failure)))
    return text
