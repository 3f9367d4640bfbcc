"""A sweep's curves as one long table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from sweeps.evaluation.seeds import derive_stage_seeds
from sweeps.record import Entry
from sweeps.tasks.forecasting.evaluation import TRANSITIONS, WINDOW
from sweeps.tasks.series.record import SeriesRecord

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("model", "dataset", "seed", "step", "e_t", *TRANSITIONS)


def scale_to_window(curves: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    """Returns a curve for drawing. The last window may be short, and its count is scaled up."""
    steps = curves["steps"]
    return curves[name] * (1.0 if name == "error" else WINDOW / np.diff(steps, prepend=0))


def list_curves(record: SeriesRecord) -> pd.DataFrame:
    """Returns every window of every seed, for the measured models or else the best trial so far.

    A model without a seed is listed once, and one without temporal memory has no counts.
    """
    import pandas as pd

    spec = record.manifest.spec
    if confirmation := record.confirmation:
        entries = confirmation.measured
        seeds = derive_stage_seeds(spec.seed, "measurement", spec.confirm.seeds)
    else:
        seeds = derive_stage_seeds(spec.seed, "search", spec.seeds)
        entries = [
            Entry(name=f"trial {best.number}", model=spec.model, params=best.params, keys=best.keys)
            for best in record.get_ranking()[:1]
        ]
    parts = []
    for entry in entries:
        model = spec.get_model_definition(entry.model)
        counts = TRANSITIONS if has_transitions(record, entry) else ()
        for dataset, keys in zip(record.manifest.cases, entry.keys, strict=True):
            for key, seed in dict(zip(keys, seeds, strict=False)).items():
                if curves := record.get_curves(key):
                    labels = entry.name, dataset.name, seed if model.is_seeded else np.nan
                    columns = *labels, curves["steps"], curves["error"], *map(curves.get, counts)
                    parts.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=False))))
    table = pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(columns=COLUMNS)
    return table.astype(dict.fromkeys(["seed", "step", *TRANSITIONS], "Int64"))


def has_transitions(record: SeriesRecord, entry: Entry) -> bool:
    """Returns whether an entry's evaluations count cell state transitions."""
    keys = [seed_keys[0] for seed_keys in entry.keys if seed_keys][:1]
    is_counted = all(len(record.get_curves(key, TRANSITIONS)) == len(TRANSITIONS) for key in keys)
    return is_counted and entry.params.get("temporal_memory", True)
