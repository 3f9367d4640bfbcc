"""Finds task-independent keys that a spec sets without effect."""

from collections.abc import Iterator

from sweeps.spec.model import Confirm, Spec


def find_unused_options(
    loaded_spec: Spec, spec: Spec, can_prune: bool
) -> Iterator[tuple[str, str]]:
    """Yields each key without effect, with the reason.

    Args:
        loaded_spec: The spec as the user wrote it.
        spec: The resolved spec.
        can_prune: Whether a trial has a rung before its last.
    """
    explicit = loaded_spec.model_dump(exclude_unset=True, include=set(Spec.model_fields) - {"code"})
    is_seeded = any(spec.get_model_definition(search.model).is_seeded for search in spec.searches)
    if explicit.get("prune") and not can_prune:
        yield "prune", "a trial is a single evaluation"
    if explicit.get("seeds", 1) > 1 and not is_seeded:
        yield "seeds", f"{spec.model} makes no random choice"
    is_only_grid = spec.sampler == "grid" and not spec.searches[1:]
    if is_only_grid and explicit.get("trials", 0) > spec.main.n_cells:
        yield f"trials above {spec.main.n_cells:.0f}", "the grid has no more cells"
    if (
        loaded_spec.confirm.alpha_levels not in (0, Confirm().alpha_levels)
        and not spec.curve_parameter
    ):
        yield "confirm.alpha_levels", "its parameter is not searched"
