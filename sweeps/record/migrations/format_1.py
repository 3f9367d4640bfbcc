"""Reads the directories of format 1, whose database held only evaluations.

Their manifest, trials and outcome were files of their own, and their CLAs had other defaults.
"""

import collections
import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cla.io.exports import upgrade_params
from cla.io.files import path_exists
from cla.io.formats import FORMAT, check_format
from cla.params.presets import FORMAT_1_PRESET
from sweeps.errors import UserError, reraise_as_user_error
from sweeps.record import contents
from sweeps.record.contents import Confirmation, Manifest, Trial
from sweeps.record.migrations import parse_manifest, parse_outcome

OUTCOME = "outcome.json"

_CREATE_STUDY, _CREATE_TRIAL = 0, 4
_STATES = {1: "complete", 2: "pruned", 3: "failed"}


def read_files(directory: Path, database: sqlite3.Connection) -> None:
    """Imports `sweep.json`, `study.journal` and `outcome.json` from `directory` into `database`.

    It stops at the first trial that references a missing evaluation. So for a later format that
    has lost its database, only the manifest is imported.
    """
    keys = {key for (key,) in database.execute("SELECT key FROM evaluations")}
    path = directory / contents.MANIFEST
    if not path_exists(path) and not keys:
        return
    manifest = _read_manifest(path)
    database.execute("INSERT INTO documents VALUES ('manifest', ?)", [manifest.model_dump_json()])
    counts: collections.Counter[str] = collections.Counter()
    # What follows a damaged line is derived again from the evaluations, when the sweep goes on.
    with contextlib.suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        for study, entry in _read_journal(directory / contents.JOURNAL):
            trial = _read_trial(entry, counts[study])
            if not all(map(keys.issuperset, trial.keys)):
                break
            row = study, trial.number, trial.model_dump_json()
            database.execute("INSERT INTO trials VALUES (?, ?, ?)", row)
            counts[study] += 1
    spec = manifest.spec
    if all(counts[search.name] == spec.count_trials(search) for search in spec.searches):
        with contextlib.suppress(FileNotFoundError, ValueError):
            outcome = parse_outcome(json.loads((directory / OUTCOME).read_bytes()), manifest)
            entries = _list_entries(outcome.confirmation)
            for entry in entries:
                entry.params.update(upgrade_params(entry.model, entry.params, 1))
            if all(keys.issuperset(repeats) for entry in entries for repeats in entry.keys):
                text = outcome.model_dump_json()
                database.execute("INSERT INTO documents VALUES ('outcome', ?)", [text])


def find_retry_limit(failure: str, timeout: float | None) -> float | None:
    """Returns `Result.retry_above` for a failure of format 1, which kept machines' faults too."""
    if failure.startswith(("diverged", "no row can be scored", "ValueError")):
        return None
    return timeout if failure.startswith("timed out") else 0.0


def _read_manifest(path: Path) -> Manifest:
    try:
        stored = json.loads(path.read_bytes())
        with reraise_as_user_error():
            check_format(stored["format"], path.parent)
        if stored["format"] == 1:
            stored |= {"format": FORMAT, "first_format": 1}
            stored["spec"]["objective"] = "mae"
            for keys in [stored["spec"], *stored["spec"]["compare"]]:
                if keys["model"] == "cla" and not keys.get("from_winner"):
                    keys["preset"] = FORMAT_1_PRESET
        return parse_manifest(stored)
    except UserError:
        raise
    except FileNotFoundError, ValueError, LookupError, TypeError:
        condition = "damaged" if path_exists(path) else "missing"
        raise UserError(
            f"{path} is {condition}, and nothing else tells which "
            "spec and data the sweep's results belong to. Restore it from a copy, or delete the "
            "directory, or use another --name"
        ) from None


def _read_journal(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each trial's line with its study. Edits by optuna-dashboard are passed over."""
    studies = []
    with path.open("rb") as file:
        for entry in map(json.loads, file):
            if entry["op_code"] == _CREATE_STUDY:
                studies.append(entry["study_name"])
            elif entry["op_code"] == _CREATE_TRIAL:
                yield studies[entry["study_id"]], entry


def _read_trial(entry: dict[str, Any], number: int) -> Trial:
    params = {}
    for name, value in entry["params"].items():
        distribution = json.loads(entry["distributions"][name])
        if choices := distribution["attributes"].get("choices"):
            value = choices[int(value)]
        params[name] = int(value) if distribution["name"] == "IntDistribution" else value
    return Trial.model_validate(
        {
            "number": number,
            "state": _STATES[entry["state"]],
            "params": params,
            "score": entry["value"],
            "failure": entry["user_attrs"]["failure"],
            "keys": entry["user_attrs"]["evaluations"],
            "rung_scores": list(entry["intermediate_values"].values()),
            "started": entry["datetime_start"],
            "finished": entry["datetime_complete"],
        }
    )


def _list_entries(confirmation: Confirmation | None) -> list[Any]:
    if confirmation is None:
        return []
    return [*confirmation.finalists, *confirmation.measured, *confirmation.levels]
