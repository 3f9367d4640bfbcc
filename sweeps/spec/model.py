"""The keys that the specs of all tasks have."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from cla.params.conditions import find_inactive
from sweeps.evaluation.model import CurveParameter, ModelDefinition
from sweeps.evaluation.objective import Objective
from sweeps.spec.dimensions import MAX_TRIALS, Conditions, Dimension, Range, SpecModel, count_cells
from sweeps.tasks import get_task
from sweeps.usercode import Code

SAMPLERS = ("tpe", "random", "qmc", "grid", "cmaes")
MAX_SMALL_GRID = 8
"""A grid of up to this many cells is an experiment about all of them, so all are measured."""
MODEL_KEYS = ("model", "preset", "fixed", "search", "conditions", "start_from")
"""The keys that a `Spec` shares with a `ModelSpec`."""


def _validate_name(name: str) -> str:
    if not re.fullmatch(r'(?![-. ])[^<>:"/\\|?*\x00-\x1f\x7f]{1,100}', name):
        raise ValueError(
            'a name has at most 100 characters, none of them < > : " / \\ | ? *, and does not '
            "start with a dot, a dash or a space"
        )
    if name.lower().startswith("mlflow."):
        raise ValueError("names that start with `mlflow.` belong to the MLflow store")
    return name


class ModelSpec(SpecModel):
    """A model with its fixed parameters and its search: the swept one, or a rival.

    Attributes:
        conditions: The `when` of each entry of `search` that has one.
    """

    name: str = Field(min_length=1, description="Its name in tables; by default the model's.")
    model: str = Field("", description="Any model or function that the spec could sweep.")
    preset: str | None = Field(None, description="Its preset; by default the sweep's.")
    fixed: dict[str, Any] = Field({}, description="Parameters that differ from the preset's.")
    search: dict[str, Dimension] | Literal["default"] = Field(
        {}, description="Parameters to search with the sweep's trial budget, or `default`."
    )
    conditions: Conditions = Field({}, exclude_if=lambda conditions: not conditions)
    start_from: list[dict[str, Any]] = Field([], description="The first trials of its search.")
    from_winner: bool = Field(False, description="Start from the winner's parameters: an ablation.")

    @property
    def dimensions(self) -> dict[str, Dimension]:
        """The searched parameters by name; none until a default search is resolved."""
        return {} if self.search == "default" else dict(sorted(self.search.items()))

    @property
    def n_cells(self) -> float:
        """The number of distinct configs in its search."""
        return count_cells(self.dimensions, self.conditions)

    def select_active(self, searched: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `searched` without the parameters whose `when` does not hold."""
        inactive = find_inactive(self.conditions, self.fixed | dict(searched))
        return {name: value for name, value in searched.items() if name not in inactive}


class Confirm(SpecModel):
    """The evaluations that follow the search, all on seeds that it never used."""

    finalists: int = Field(3, ge=1, le=100, description="Top configs that are run again.")
    selection_seeds: int = Field(
        5, ge=1, le=1000, description="Seeds on which the winner is chosen among them."
    )
    seeds: int = Field(
        10, ge=1, le=1000, description="Further seeds on which it and its rivals are measured."
    )
    alpha_levels: int = Field(
        4,
        ge=0,
        le=100,
        description="Values of the curve's parameter tried on the winner, beside its own.",
    )
    curve: str | None = Field(
        None,
        description="The searched parameter that gets a curve: by default `alpha`, or that of a "
        "grid over one number.",
    )


class Spec(SpecModel):
    """A sweep's keys. Each task has a subclass, and `resolve` fills in the task's defaults.

    Attributes:
        conditions: The `when` of each entry of `search` that has one.
        code: The user code that the keys name.
        requested: The keys that the user set, before any default; None in formats 1 and 2.
    """

    movable_keys: ClassVar[dict[str, Any]] = {}
    """The subclass's keys that may change on resume, as an `exclude` of pydantic."""

    name: Annotated[str, AfterValidator(_validate_name)] = Field(
        "sweep",
        description="The sweep's directory and MLflow experiment; by default the file's name.",
    )
    task: str = Field(
        "", description="`forecast`, `detect` or `function`; by default the other keys decide."
    )
    root: None = Field(
        None,
        exclude=True,
        description="The directory that paths start from; by default the spec's own.",
    )
    model: str = Field(
        "",
        description="The model to sweep: `cla`, `lstm`, `linear`, `detector`, a baseline, or your "
        "own `file.py:Class`. By default the first, and with `labels` the detector.",
    )
    preset: str | None = Field(
        None,
        description="The CLA that `fixed` and `search` change: `double_layer`, `synapse_update` or "
        "`nupic`. By default the first, and for files alone the last.",
    )
    fixed: dict[str, Any] = Field({}, description="Parameters that are the same in every trial.")
    search: dict[str, Dimension] | Literal["default"] = Field(
        "default", description="A range or a list of values for each searched parameter."
    )
    conditions: Conditions = Field({}, exclude_if=lambda conditions: not conditions)
    objective: str = Field(
        "",
        description="What is optimised. For forecasts: `mae` (the default), `rmse` or "
        "`file.py:function`. With `labels`: `nab` (the default), `nab_low_fp` or `nab_low_fn`. For "
        "a function: a key of the dict that it returns.",
    )
    limits: dict[str, Annotated[float, Field(gt=0)]] = Field(
        {}, description="Sizes past which a trial cannot win, as in `{synapses: 50000}`."
    )
    sampler: str = Field(
        "tpe",
        description="How configs are proposed: `tpe`, `random`, `qmc`, `cmaes`, `grid`, which "
        "tries each cell once, or an Optuna sampler's `module:Class`.",
    )
    start_from: list[dict[str, Any]] = Field(
        [], description="The first trials: searched parameters by name, or the path of an export."
    )
    trials: int = Field(
        100,
        ge=1,
        le=MAX_TRIALS,
        description="Configs to try. By default every cell of a grid, and fewer on long files.",
    )
    seeds: int = Field(
        3,
        ge=1,
        le=1000,
        description="Repeats of each trial on each case. By default 1 for files, and for a "
        "function without `seed`.",
    )
    seed: int = Field(0, ge=0, description="Decides every proposal and every evaluation's seed.")
    prune: bool = Field(
        True,
        description="Stop poor trials early. Off by default for a grid, a detector or a lone file.",
    )
    lookahead: int | None = Field(
        None,
        ge=0,
        le=MAX_TRIALS,
        description="Trial k is proposed from the trials before k − `lookahead`, so at most "
        "`lookahead` + 1 run at once. By default it grows with k, and suits any number of CPUs.",
    )
    compare: list[ModelSpec] = Field(
        [], description="Models measured beside the winner; for series, by default the baselines."
    )
    confirm: Confirm = Field(
        Confirm(), description="See below. `false` is one finalist, one seed and no `alpha` levels."
    )
    timeout: float = Field(
        600,
        gt=0,
        description="Seconds that an evaluation may run. The default gains 5 ms for each row of a "
        "series, and is 24 hours for a function.",
    )
    code: dict[str, Code] = Field({}, repr=False)
    requested: dict[str, Any] | None = Field(None, repr=False)

    def get_model_definition(self, model: str) -> ModelDefinition:
        """Returns one of the models that the spec names."""
        return get_task(self.task).get_model(model, self.code)

    @property
    def model_definition(self) -> ModelDefinition:
        """The swept model."""
        return self.get_model_definition(self.model)

    @property
    def resolved_objective(self) -> Objective:
        """The objective that `objective` names."""
        return get_task(self.task).get_objective(self)

    @property
    def curve_parameter(self) -> CurveParameter | None:
        """The searched parameter that gets a curve. It is numeric, and no `when` depends on it."""
        default, name = self.model_definition.curve_parameter, self.confirm.curve
        dimensions = self.main.dimensions
        for parents in self.conditions.values():
            dimensions = {key: values for key, values in dimensions.items() if key not in parents}
        if default and default.name in dimensions and name in (None, default.name):
            return default
        if name is None and self.sampler == "grid" and len(self.main.dimensions) == 1:
            [name] = dimensions
        values = dimensions.get(name or "", [None])
        is_numeric = isinstance(values, Range) or all(type(x) in (int, float) for x in values)
        return CurveParameter(name, name) if name and is_numeric else None

    @property
    def main(self) -> ModelSpec:
        """The sweep's own search."""
        keys = {key: getattr(self, key) for key in MODEL_KEYS}
        return ModelSpec.model_construct(name=self.name, **keys)

    @property
    def searches(self) -> list[ModelSpec]:
        """The sweep's own search, then the rivals that have one."""
        return [self.main, *(rival for rival in self.compare if rival.search)]

    @property
    def is_small_grid(self) -> bool:
        """Whether the confirmation measures every cell."""
        return self.sampler == "grid" and self.main.n_cells <= MAX_SMALL_GRID

    @property
    def input_paths(self) -> list[Path | None]:
        """The files that the sweep copies, with None for each input that is in memory."""
        paths = [Path(file.path) for code in self.code.values() for file in code.sources.values()]
        return [*paths, *(None for code in self.code.values() if code.pickled)]

    def dump_keys(self) -> dict[str, Any]:
        """Returns the JSON values of the keys that a user could write."""
        empty = [key for key in ("limits", "start_from") if not getattr(self, key)]
        keys = self.model_dump(
            mode="json", exclude_none=True, exclude={"code", "requested", *empty}
        )
        rivals = [rival.model_dump(mode="json", exclude_defaults=True) for rival in self.compare]
        return keys | {"compare": rivals}

    def get_sampler_name(self, model_spec: ModelSpec) -> str:
        """Returns a search's sampler. Rivals use TPE in place of one made for the sweep's space."""
        is_shared = model_spec.name == self.name or self.sampler in ("random", "qmc")
        return self.sampler if is_shared else "tpe"

    def get_fixed_params(self, model_spec: ModelSpec) -> dict[str, Any]:
        """Returns the parameters that every trial of a search sets: its preset and `fixed`."""
        presets = self.get_model_definition(model_spec.model).presets
        return {**presets.get(model_spec.preset or "", {}), **model_spec.fixed}

    def build_config(self, model_spec: ModelSpec, searched: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the parameters that a trial sets, given its active searched ones."""
        return {**self.get_fixed_params(model_spec), **searched}

    def build_params(self, model_spec: ModelSpec, searched: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `build_config` with the model's defaults, or raises a UserError."""
        model = self.get_model_definition(model_spec.model)
        return model.complete_params(self.build_config(model_spec, searched))

    def count_trials(self, model_spec: ModelSpec) -> int:
        """Returns the number of trials that a search will have."""
        is_grid = self.get_sampler_name(model_spec) == "grid" or not model_spec.search
        return int(min(self.trials, model_spec.n_cells if is_grid else math.inf))

    def find_exceeded_limit(self, size: Mapping[str, int]) -> str | None:
        """Returns why a model of the sweep's own search is too large to win, if it is."""
        for name, limit in self.limits.items():
            if size.get(name, math.inf) > limit:
                count = f"{size[name]:,}" if name in size else "an unknown number of"
                return f"it has {count} {name}, and the limit is {limit:,.0f}"
        return None
