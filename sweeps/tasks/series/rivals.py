"""The rivals that are known by name, their presets, and the limit on their memory."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cla
from sweeps.data.series import Series
from sweeps.errors import UserError
from sweeps.models import BASELINES, MODELS, REFERENCE
from sweeps.spec import ModelSpec
from sweeps.spec.checks import estimate_peak_memory
from sweeps.spec.parsing import get_named_rival
from sweeps.tasks import get_task
from sweeps.tasks.series.spec import SeriesSpec

NAMED_RIVALS: Mapping[str, Mapping[str, Any]] = {
    "paper": {"model": "cla", "preset": "double_layer", "fixed": {"alpha": 0.25}},
    "columns_only": {"model": "cla", "fixed": {"temporal_memory": False}, "from_winner": True},
    "without_cla": {"model": "detector", "fixed": {"cla_weight": 0.0}, "from_winner": True},
}
MAX_MEMORY_RATIO = 2.25
"""The most memory that a default rival may need, as a multiple of the swept model's."""
_PROCESS_BYTES = 280_000_000  # The interpreter, the libraries and the compiled kernels.


def validate_rival_name(spec: SeriesSpec, rival: ModelSpec) -> None:
    """Raises a UserError if `rival` has the name of another model, as verdicts use those names."""
    is_misnamed = rival.name in MODELS and rival.model != rival.name
    if rival.name in NAMED_RIVALS:
        fixed = dict(rival.fixed)
        if not rival.from_winner:
            fixed.pop("second_layer_start", None)  # A resolved spec may have scaled it.
        expected = get_named_rival(get_task(spec.task), rival.name)
        is_misnamed = rival.preset not in (None, NAMED_RIVALS[rival.name].get("preset"))
        is_misnamed |= dict(rival) | {"preset": None, "fixed": fixed} != dict(expected)
    if is_misnamed:
        raise UserError(f"compare: {rival.name!r} is the name of another model; choose a new one")


def add_rivals(spec: SeriesSpec, names: Sequence[str], all_series: Sequence[Series]) -> SeriesSpec:
    """Returns `spec` with the rivals of these `names` appended, and with every CLA's preset."""
    task, rivals = get_task(spec.task), {rival.name: rival for rival in spec.compare}
    rivals |= {name: get_named_rival(task, name) for name in names if name not in rivals}
    # If the second layer of `paper` would start in the scored half, it starts in the warm-up.
    step_count = min((series.test_from for series in all_series if series.test_from), default=0)
    if (paper := rivals.get("paper")) and step_count // 2 < cla.Params().second_layer_start:
        fixed = {"second_layer_start": step_count // 4} | paper.fixed
        rivals["paper"] = paper.model_copy(update={"fixed": fixed})
    compare = [_add_preset(spec, rival) for rival in rivals.values()]
    return spec.model_copy(
        update={"preset": _add_preset(spec, spec.main).preset, "compare": compare}
    )


def _add_preset(spec: SeriesSpec, model_spec: ModelSpec) -> ModelSpec:
    if model_spec.preset or model_spec.from_winner or model_spec.model != "cla":
        return model_spec
    named_preset = (
        NAMED_RIVALS.get(model_spec.name, {}).get("preset")
        if model_spec.name != spec.name
        else None
    )
    # Real series are too noisy for most cells to be predicted, so active cells are decoded.
    default = "nupic" if spec.has_only_files else "double_layer"
    return model_spec.model_copy(update={"preset": named_preset or spec.preset or default})


def exceeds_memory_limit(spec: SeriesSpec, rival: ModelSpec, row_count: int) -> bool:
    """Returns whether `rival` needs over `MAX_MEMORY_RATIO` times the swept model's memory."""
    if rival.from_winner or rival.name == REFERENCE:
        return False
    needed, swept = (_estimate_bytes(spec, model, row_count) for model in (rival, spec.main))
    return needed > MAX_MEMORY_RATIO * swept


def describe_omitted_rivals(spec: SeriesSpec, row_count: int) -> Iterator[str]:
    """Yields a sentence for each default rival that a resolved spec omits for its memory."""
    present = {rival.name for rival in spec.compare}
    for name in dict.fromkeys(["paper", "linear", *BASELINES]):
        rival = _add_preset(spec, get_named_rival(get_task(spec.task), name))
        if name not in present and exceeds_memory_limit(spec, rival, row_count):
            needed, swept = (_estimate_bytes(spec, m, row_count) / 1e9 for m in (rival, spec.main))
            yield (
                f"The rival {name} is not run: it needs up to {needed:,.1f} GB of memory, against "
                f"{swept:,.1f} GB for the swept model. List it in `compare` to run it."
            )


def _estimate_bytes(spec: SeriesSpec, model_spec: ModelSpec, row_count: int) -> int:
    return _PROCESS_BYTES + estimate_peak_memory(spec, model_spec, row_count)
