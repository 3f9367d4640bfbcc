"""Counts the evaluations that a sweep's stages will run, before they are requested."""

from collections import Counter

from sweeps.record import Manifest
from sweeps.spec import ModelSpec, Spec


def count_trial_evaluations(manifest: Manifest, search: ModelSpec) -> int:
    """Returns the evaluations of a trial that is not pruned."""
    seed_count = manifest.spec.seeds if _is_seeded(manifest.spec, search) else 1
    return seed_count * len(manifest.list_case_indices(is_final=False))


def count_confirmation_evaluations(manifest: Manifest) -> Counter[str]:
    """Returns, by model, about how many evaluations follow the searches."""
    return sum(list_confirmation_stages(manifest, count_curve_configs(manifest)), Counter())


def count_curve_configs(manifest: Manifest) -> int:
    """Returns an upper bound on the number of configs on the winner's curve."""
    spec = manifest.spec
    if not (spec.curve_parameter and spec.confirm.alpha_levels):
        return 0
    if _is_curve_searched(spec):
        return spec.count_trials(spec.main)
    dimension = spec.main.dimensions[spec.curve_parameter.name]
    level_count = spec.confirm.alpha_levels + 1
    return min(level_count, len(dimension)) if isinstance(dimension, list) else level_count


def list_confirmation_stages(manifest: Manifest, curve_count: int) -> list[Counter[str]]:
    """Returns about how many new evaluations each stage of `Confirmer.confirm` runs, by model.

    The stages run in sequence: the finalists, the `curve_count` configs of the curve, and the
    measurement.
    """
    spec, confirm = manifest.spec, manifest.spec.confirm
    case_count = len(manifest.list_case_indices(is_final=False))
    final_case_count = len(manifest.list_case_indices(is_final=True))
    finalists, curve, measurement = Counter[str](), Counter[str](), Counter[str]()
    for search in spec.searches:
        if (trial_count := spec.count_trials(search)) > 1 and _is_seeded(spec, search):
            finalist_count = min(confirm.finalists, trial_count)
            finalists[search.model] += finalist_count * confirm.selection_seeds * case_count
    cell_count = spec.count_trials(spec.main) if spec.is_small_grid else 1
    for model_spec in [spec.main] * cell_count + list(spec.compare):
        seed_count = confirm.seeds if _is_seeded(spec, model_spec) else 1
        measurement[model_spec.model] += seed_count * final_case_count
    if _is_curve_searched(spec):
        curve_runs = (curve_count - confirm.finalists) * confirm.selection_seeds
        curve_seed_count = 0 if spec.is_small_grid else max(confirm.seeds - spec.seeds, 0)
    else:
        curve_runs = (curve_count - 1) * (spec.seeds + confirm.selection_seeds)
        curve_seed_count = confirm.seeds
    curve[spec.model] = curve_runs * case_count
    measurement[spec.model] += max(curve_count - 1, 0) * curve_seed_count * case_count
    return [finalists, +curve, measurement]


def _is_curve_searched(spec: Spec) -> bool:
    """Returns whether the curve's configs are the trials of a grid."""
    return spec.sampler == "grid" and (spec.is_small_grid or len(spec.main.dimensions) == 1)


def _is_seeded(spec: Spec, model_spec: ModelSpec) -> bool:
    return spec.get_model_definition(model_spec.model).is_seeded
