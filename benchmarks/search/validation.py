"""Checks each surrogate against held-out real runs: `python -m benchmarks.search.validation`."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.search.surrogate import TABLE_DIRECTORY, Surrogate, Table, read_table
from benchmarks.table import print_table

_FOLD_COUNT = 5


class Validation(NamedTuple):
    """How well a surrogate predicts configs that it was not fitted to.

    Attributes:
        rank_correlation: Spearman's, of the predicted and the real mean loss.
        top_rank_correlation: The same among the third of the configs with the best prediction.
        loss_error: The median absolute error of the mean loss.
        real_deviation: The median standard deviation between a config's seeds, in one run.
        simulated_deviation: The same for as many of the surrogate's seeds.
        time_error: The median relative error of the CPU time.
    """

    rank_correlation: float
    top_rank_correlation: float
    loss_error: float
    real_deviation: float
    simulated_deviation: float
    time_error: float


def validate_surrogate(table: Table) -> Validation:
    """Cross-validates over the configs of `table`."""
    config_count, seed_count, _ = table.losses.shape
    means, seconds = np.zeros_like(table.losses[:, 0]), np.zeros(config_count)
    samples = np.zeros_like(table.losses)
    for fold in range(_FOLD_COUNT):
        kept = [index for index in range(config_count) if index % _FOLD_COUNT != fold]
        configs = [table.configs[index] for index in kept]
        surrogate = Surrogate(
            Table(table.search, table.runs, configs, table.losses[kept], table.seconds[kept])
        )
        for index in range(fold, config_count, _FOLD_COUNT):
            prediction = surrogate.predict_means(table.configs[index])
            means[index], seconds[index] = prediction.losses, prediction.seconds.sum()
            samples[index] = [surrogate.sample_losses(prediction, n) for n in range(seed_count)]
    is_whole = ["@" not in run for run in table.runs]
    predicted, real = means[:, is_whole].mean(axis=1), table.losses[..., is_whole].mean(axis=(1, 2))
    top = np.argsort(predicted)[: config_count // 3]
    return Validation(
        stats.spearmanr(predicted, real).statistic,
        stats.spearmanr(predicted[top], real[top]).statistic,
        np.median(np.abs(predicted - real)),
        np.median(table.losses[..., is_whole].std(axis=1, ddof=1)),
        np.median(samples[..., is_whole].std(axis=1, ddof=1)),
        np.median(np.abs(seconds / table.seconds.mean(axis=1).sum(axis=1) - 1)),
    )


def main() -> None:
    """Prints a row for each recorded table."""
    rows = []
    for path in sorted(TABLE_DIRECTORY.glob("*.csv")):
        table = read_table(path.stem)
        figures = (f"{figure:.2g}" for figure in validate_surrogate(table))
        rows.append([f"`{path.stem}`", len(table.configs), *figures])
    print_table(["problem", "config_count", *Validation._fields], rows)


if __name__ == "__main__":
    main()
