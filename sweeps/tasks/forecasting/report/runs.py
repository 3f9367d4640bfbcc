"""Which evaluations the report's curves are drawn from."""

import functools
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sweeps.data.series import Series
from sweeps.models import REFERENCE
from sweeps.record import Confirmation, Entry
from sweeps.spec.model import MAX_SMALL_GRID
from sweeps.tasks.series.record import SeriesRecord
from sweeps.verdicts.naming import format_params, get_display_names, is_rival
from tracking.page import LineStyle


class _CachedRecord(SeriesRecord):
    """Unpacks each evaluation's curves once, however many figures and tables use them."""

    @functools.cached_property
    def _unpacked(self) -> dict[str, dict[str, np.ndarray]]:
        return {}

    @functools.cached_property
    def _series(self) -> dict[int, Series]:
        return {}

    def load_case(self, index: int) -> Series:
        if index not in self._series:
            self._series[index] = super().load_case(index)
        return self._series[index]

    def get_curves(self, key: str, names: Container[str] | None = None) -> dict[str, np.ndarray]:
        if key not in self._unpacked:
            self._unpacked[key] = super().get_curves(key)
        arrays = self._unpacked[key]
        return {name: arrays[name] for name in arrays if names is None or name in names}


@dataclass(frozen=True)
class Runs:
    """The configs to draw, the winner or best trial first.

    Attributes:
        entries: By place in the comparison table. Those that failed are left out.
        is_final: Whether these are the confirmation's evaluations and not the search's.
    """

    record: SeriesRecord
    entries: Mapping[int, Entry]
    is_final: bool

    def __iter__(self) -> Iterator[tuple[Entry, int | None, LineStyle]]:
        """Yields each entry with its colour and look."""
        for index, entry in self.entries.items():
            style: LineStyle = (
                "dashed"
                if self.record.manifest.spec.get_model_definition(entry.model).is_baseline
                else "solid"
            )
            yield entry, get_colour_index(index, entry.model), style if index else "bold"

    def filter_entries(self, is_kept: Callable[[Entry], bool]) -> Runs:
        """Returns some of the entries, with the colours that they have here."""
        kept = {index: entry for index, entry in self.entries.items() if is_kept(entry)}
        return Runs(self.record, kept, self.is_final)

    def select_cells(self) -> Runs | None:
        """Returns a small grid's cells, if there are several and other models beside them."""
        cells = self.filter_entries(
            lambda entry: not is_rival(self.record, entry.name.partition(" = ")[0])
        )
        return cells if 1 < len(cells.entries) < len(self.entries) else None

    @property
    def seeds(self) -> str:
        """Which seeds the curves come from, for captions."""
        n_seeds = max(len(entry.keys[0]) for entry in self.entries.values())
        return f"{n_seeds} {'fresh' if self.is_final else 'search'} seed{'s' * (n_seeds != 1)}"


def choose_runs(record: SeriesRecord, confirmation: Confirmation | None) -> Runs:
    """Returns the confirmation's models, or else a small grid's cells or the best trial so far."""
    spec = record.manifest.spec
    if confirmation:
        names = get_display_names(record, confirmation)
        entries = [
            entry.model_copy(update={"name": names.get(entry.name)})
            for entry in confirmation.measured
        ]
    else:
        entries = [
            Entry(
                name=format_params(trial.params) if spec.is_small_grid else f"trial {trial.number}",
                model=spec.model,
                params=trial.params,
                keys=trial.keys,
            )
            for trial in record.get_ranking()[: MAX_SMALL_GRID if spec.is_small_grid else 1]
        ]
    successful = {
        index: entry
        for index, entry in enumerate(entries)
        if entry.name and not record.find_failure(entry.keys)
    }
    return Runs(_CachedRecord(record.directory), successful, is_final=confirmation is not None)


def get_colour_index(index: int, model: str) -> int | None:
    """A model's colour. The last value is the reference, which has none."""
    return None if model == REFERENCE else index
