"""The names of measured configs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sweeps.record import Confirmation, Entry, Record
from sweeps.record.verdict import ModelVerdict, format_value

_MAX_NAMED_PARAMS, _MAX_NAMED_DATASETS = 2, 6


def format_winner_name(record: Record, winner: Entry) -> str:
    """Returns `winner`, and which config that is if it takes only a few words."""
    searched = record.manifest.spec.main.dimensions
    params = record.manifest.omit_inactive(winner.model, winner.params)
    searched = {name: params[name] for name in searched if name in params}
    if not 0 < len(searched) <= _MAX_NAMED_PARAMS:
        return winner.name
    return f"{winner.name} ({format_params(searched)})"


def get_display_names(record: Record, confirmation: Confirmation) -> dict[str, str]:
    """Returns the name under which each distinct model is shown, with those of its equals."""
    if not (verdict := record.verdict):
        return {entry.name: entry.name for entry in confirmation.measured}
    firsts = (model.name for model in verdict.models if model.same_as is None)
    names = dict(zip(firsts, (model.name for model in verdict.distinct), strict=True))
    winner = confirmation.measured[0]
    names[winner.name] = format_winner_name(record, winner) + names[winner.name].removeprefix(
        winner.name
    )
    return names


def is_rival(record: Record, name: str) -> bool:
    """Whether a measured model is one that the spec compares, and not a config of its search."""
    return any(rival.name == name for rival in record.manifest.spec.compare)


def format_params(params: Mapping[str, Any]) -> str:
    """Writes parameters on one line."""
    return ", ".join(f"{name}={format_value(value)}" for name, value in params.items())


def join_names(words: Iterable[str]) -> str:
    """Lists names. One that has a comma of its own goes in brackets."""
    *first, last = (f"[{word}]" if ", " in word else word for word in words)
    return f"{', '.join(first)} and {last}" if first else last


def join_case_names(names: Sequence[str], plural: str = "series") -> str:
    """Lists a few datasets, and counts many."""
    return join_names(names) if len(names) <= _MAX_NAMED_DATASETS else f"{len(names):,} {plural}"


def list_outcomes(model: ModelVerdict, outcome: str) -> list[str]:
    """Returns the cases on which a model is "better" or "worse" than the winner."""
    return [
        case.dataset
        for case in model.datasets
        if case.versus_winner and case.versus_winner.outcome == outcome
    ]
