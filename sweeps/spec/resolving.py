"""Fills in a spec's defaults, from its task or from the stored sweep that it resumes."""

from collections.abc import Sequence
from typing import Any

from sweeps.errors import UserError
from sweeps.spec.conditions import resolve_conditions
from sweeps.spec.dimensions import MAX_TRIALS
from sweeps.spec.model import MODEL_KEYS, ModelSpec, Spec
from sweeps.spec.resuming import find_stored_model, list_stored_rivals
from sweeps.spec.starts import resolve_starts
from sweeps.tasks import get_task


def load_cases(spec: Spec) -> list[Any]:
    """Returns the cases of a new sweep."""
    return get_task(spec.task).load_cases(spec)


def resolve_spec[SpecT: Spec](
    spec: SpecT, cases: Sequence[Any], *, stored: Spec | None = None, is_timed: bool = False
) -> SpecT:
    """Returns `spec` with every default filled in, or raises a UserError.

    Args:
        spec: A loaded spec. For a resume, `inherit_keys` has been applied to it.
        cases: What `Task.load_cases` returned for it.
        stored: The resolved spec of the sweep to resume. Its unchanged models are kept as stored.
        is_timed: Whether a time budget ends the search, so that `trials` has no default limit.
    """
    task, explicit_keys = get_task(spec.task), set(spec.model_fields_set)
    listed_names = {rival.name for rival in spec.compare}
    spec = task.add_default_rivals(spec, cases)

    def resolve_model(model_spec: ModelSpec, main: ModelSpec | None = None) -> ModelSpec:
        if stored and (unchanged := find_stored_model(spec, stored, model_spec.name)):
            return unchanged
        model_spec = task.resolve_model(spec, model_spec, cases, main)
        # Formats 1 and 2 sampled every parameter, so their grids have more cells.
        is_unconditional = stored and stored.requested is None and not model_spec.conditions
        conditions = {} if is_unconditional else resolve_conditions(spec, model_spec)
        model_spec = model_spec.model_copy(update={"conditions": conditions})
        return model_spec.model_copy(update={"start_from": resolve_starts(spec, model_spec)})

    start_count = max(len(model_spec.start_from) for model_spec in [spec.main, *spec.compare])
    main = resolve_model(spec.main)
    spec = spec.model_copy(update={key: getattr(main, key) for key in MODEL_KEYS})
    rivals = list_stored_rivals(spec, stored, listed_names) if stored else None
    if rivals is None:
        required_names = listed_names | {rival.name for rival in (stored.compare if stored else [])}
        rivals = [
            rival
            for rival in (resolve_model(rival, main) for rival in spec.compare)
            if rival.name in required_names or task.is_affordable(spec, rival, cases)
        ]
    spec = spec.model_copy(update={"compare": rivals})
    if spec.sampler == "grid" and main.n_cells > MAX_TRIALS and not stored:
        raise UserError(
            f"the grid has {main.n_cells:,.0f} cells but may have at most {MAX_TRIALS:,}; use "
            "fewer values, or another sampler"
        )
    spec = spec.model_copy(update=_get_defaults(spec, cases, explicit_keys, is_timed))
    if spec.confirm.curve and not (spec.curve_parameter and spec.confirm.alpha_levels):
        raise UserError(
            f"confirm.curve is {spec.confirm.curve!r} but must be a searched parameter of numbers "
            "on which no `when` depends, with confirm.alpha_levels above 0"
        )
    if start_count > spec.trials:
        raise UserError(f"start_from has {start_count} configs, but trials is {spec.trials}")
    return spec


def _get_defaults(
    spec: Spec, cases: Sequence[Any], explicit_keys: set[str], is_timed: bool
) -> dict[str, Any]:
    defaults = get_task(spec.task).get_defaults(spec, cases)
    trials = MAX_TRIALS if is_timed else defaults.get("trials", spec.trials)
    if spec.sampler == "grid":
        defaults |= {"trials": int(min(spec.main.n_cells, MAX_TRIALS)), "prune": False}
    else:
        defaults["trials"] = trials if spec.searches[1:] else int(min(trials, spec.main.n_cells))
    confirm = defaults.pop("confirm", spec.confirm)
    explicit = spec.confirm.model_dump(exclude_unset=True)
    if spec.confirm.curve:
        explicit["alpha_levels"] = spec.confirm.alpha_levels
    unset = {key: value for key, value in defaults.items() if key not in explicit_keys}
    return unset | {"confirm": confirm.model_copy(update=explicit)}
