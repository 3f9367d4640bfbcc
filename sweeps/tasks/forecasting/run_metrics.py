"""A forecaster's metrics and curves, as MLflow's runs show them."""

from collections.abc import Sequence

import numpy as np

from sweeps.evaluation.request import Result, average_metrics
from sweeps.tasks.forecasting.curves import scale_to_window
from sweeps.tasks.forecasting.evaluation import TRANSITIONS
from sweeps.tasks.forecasting.objectives import compute_geometric_mean
from sweeps.tasks.series.presentation import MAX_CURVE_POINTS
from sweeps.tasks.series.record import SeriesRecord
from tracking.runs.records import Curve, sanitise_key

_METRICS = ("mae", "rmse", "bias", "wape", "fallback_share", "n_clips")
_METRIC_KEYS_BY_CURVE = {"error": "e_t", **{name: name for name in TRANSITIONS}}


def collect_metrics(
    record: SeriesRecord, keys: Sequence[Sequence[str]], *, is_full: bool
) -> tuple[dict[str, float | Curve], dict[str, np.ndarray]]:
    """Returns each dataset's metrics averaged over seeds, and a table of every seed's curves."""
    keys = keys[: len(record.manifest.plotted_cases)]
    # One metric point costs MLflow about as much as a thousand rows of the table.
    n_points = MAX_CURVE_POINTS if is_full else int(np.clip(100 // max(len(keys), 1), 16, 50))
    metrics: dict[str, float | Curve] = {}
    table_chunks, sizes = [], dict[str, float]()
    for dataset, seed_keys in zip(record.manifest.cases, keys, strict=False):
        results = [
            result
            for result in map(record.get_result, dict.fromkeys(seed_keys))
            if isinstance(result, Result)
        ]
        if not results:
            continue
        name = sanitise_key(dataset.name)
        if record.has_score([result.key for result in results]):
            metrics[f"score/{name}"] = compute_geometric_mean(result.score for result in results)
        means = average_metrics(results)
        for metric in _METRICS if is_full else _METRICS[:1]:
            if metric in means:
                metrics[f"{metric}/{name}"] = means[metric]
        for measure in results[0].size:
            largest = max(result.size.get(measure, 0) for result in results)
            sizes[f"size/{measure}"] = max(largest, sizes.get(f"size/{measure}", 0))
        seed_curves = [record.get_curves(result.key) for result in results]
        steps = seed_curves[0]["steps"]
        curves_by_metric = {
            key: curve for curve, key in _METRIC_KEYS_BY_CURVE.items() if curve in seed_curves[0]
        }
        for key, curve in curves_by_metric.items():
            values = np.mean([scale_to_window(curves, curve) for curves in seed_curves], axis=0)
            max_points = n_points if key == "e_t" else n_points // 5
            metrics[f"{key}/{name}"] = Curve(steps, values).downsample_points(max_points)
        table_chunks += [
            {
                "dataset": np.full(len(steps), dataset.name, dtype=object),
                "repeat": np.full(len(steps), repeat),
                "step": steps,
                **{key: curves[curve] for key, curve in curves_by_metric.items()},
            }
            for repeat, curves in enumerate(seed_curves)
        ]
    columns = table_chunks[0] if table_chunks else ()
    return metrics | sizes, {
        name: np.concatenate([chunk[name] for chunk in table_chunks]) for name in columns
    }
