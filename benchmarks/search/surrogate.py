"""A surrogate of recorded evaluations: a forest for the means, and recorded residuals as noise."""

import csv
import json
import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

TABLE_DIRECTORY = Path(__file__).parent / "tables"
_TREE_COUNT = 60


class Table(NamedTuple):
    """Real evaluations. A run is a case, or with the suffix `@0.25` its first quarter.

    Attributes:
        search: The search space, in a spec's syntax.
        losses: Log scores, of shape (config, seed, run). `seconds` has the same shape.
    """

    search: dict[str, Any]
    runs: list[str]
    configs: list[dict[str, Any]]
    losses: np.ndarray
    seconds: np.ndarray


def read_table(name: str) -> Table:
    """Reads a table that `benchmarks.search.recording` wrote."""
    search = json.loads((TABLE_DIRECTORY / f"{name}.json").read_text())
    with (TABLE_DIRECTORY / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    runs = [column.removeprefix("score:") for column in rows[0] if column.startswith("score:")]
    configs = {row["config"]: {key: _parse_cell(row[key]) for key in search} for row in rows}

    def read_columns(prefix: str) -> np.ndarray:
        values = [[float(row[f"{prefix}:{run}"]) for run in runs] for row in rows]
        return np.reshape(values, (len(configs), -1, len(runs)))

    losses, seconds = np.log(read_columns("score")), read_columns("seconds")
    return Table(search, runs, list(configs.values()), losses, seconds)


def _parse_cell(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def encode_params(search: Mapping[str, Any], params: Mapping[str, Any]) -> list[float]:
    """Scales each range to [0, 1], and encodes each list one-hot."""
    features = []
    for name, dimension in search.items():
        if isinstance(dimension, list):
            features += [float(params[name] == choice) for choice in dimension]
        else:
            scale = math.log if dimension.get("log") else float
            low, high = scale(dimension["low"]), scale(dimension["high"])
            features.append((scale(params[name]) - low) / (high - low))
    return features


def hash_values(values: Sequence[float]) -> int:
    """Returns a checksum that ignores the last bits of `values`."""
    return zlib.crc32(np.float32(values).tobytes())


class Prediction(NamedTuple):
    """A config's mean loss and CPU seconds by run, and the recorded configs that they average."""

    losses: np.ndarray
    seconds: np.ndarray
    neighbours: np.ndarray
    checksum: int


class Surrogate:
    """Extremely randomised trees, whose leaves each hold one recorded config.

    A seed adds the residuals of one recorded seed of one neighbour. So the noise keeps its skew,
    its dependence on the config and its correlation between runs.
    """

    def __init__(self, table: Table) -> None:
        self._search = table.search
        self._means, self._seconds = table.losses.mean(axis=1), table.seconds.mean(axis=1)
        self._overall_losses = self._means.mean(axis=1).tolist()
        seed_count = table.losses.shape[1]
        correction = math.sqrt(seed_count / (seed_count - 1))
        self._residuals = (table.losses - self._means[:, None]) * correction
        features = np.array([encode_params(table.search, config) for config in table.configs])
        forest = ExtraTreesRegressor(_TREE_COUNT, random_state=0).fit(features, self._means)
        # `forest.predict` takes milliseconds for one config, so the trees are traversed as lists.
        self._trees = [
            (
                estimator.tree_.feature.tolist(),
                estimator.tree_.threshold.tolist(),
                estimator.tree_.children_left.tolist(),
                estimator.tree_.children_right.tolist(),
                {leaf: index for index, leaf in enumerate(estimator.apply(features).tolist())},
            )
            for estimator in forest.estimators_
        ]

    def predict_means(self, params: Mapping[str, Any]) -> Prediction:
        """Returns the means over all seeds."""
        point, neighbours = encode_params(self._search, params), []
        for features, thresholds, left, right, config_by_leaf in self._trees:
            node = 0
            while features[node] >= 0:
                node = left[node] if point[features[node]] <= thresholds[node] else right[node]
            neighbours.append(config_by_leaf[node])
        # An interquartile mean, so that one diverged config does not distort its whole region.
        neighbours.sort(key=self._overall_losses.__getitem__)
        indices = np.array(neighbours[_TREE_COUNT // 4 : -_TREE_COUNT // 4])
        losses, seconds = self._means[indices].mean(axis=0), self._seconds[indices].mean(axis=0)
        return Prediction(losses, seconds, indices, hash_values(point))

    def sample_losses(self, prediction: Prediction, seed: int) -> np.ndarray:
        """Returns one seed's loss by run."""
        random = np.random.default_rng([prediction.checksum, seed])
        residuals = self._residuals[prediction.neighbours[random.integers(_TREE_COUNT // 2)]]
        return prediction.losses + residuals[random.integers(len(residuals))]
