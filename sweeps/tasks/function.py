"""The function task: tunes any Python function that maps a config to a number or to metrics."""

import contextlib
import inspect
import json
import math
import random
import re
import statistics
from annotationlib import Format
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from cla.io.formats import check_format
from sweeps.errors import UserError, describe_error
from sweeps.evaluation.model import ModelDefinition
from sweeps.evaluation.objective import Direction, Objective
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.record import Case, Manifest, Record
from sweeps.record.verdict import Verdict
from sweeps.spec import Confirm, ModelSpec, Spec
from sweeps.spec.parsing import NameResolver, as_list, validate_unique_names
from sweeps.tasks.base import Capture, Task
from sweeps.usercode import (
    Code,
    capture_code,
    get_attribute_name,
    get_code_name,
    restore_source_paths,
)

_SUPPLIED_KEYWORDS = ("seed", "case")
_DEFAULT_TIMEOUT_SECONDS = 24 * 3600.0
# Without `seed`, a few repeats suffice to show whether the function is random all the same.
_UNSEEDED_CONFIRMATION = Confirm(selection_seeds=1, seeds=3)

CaseValue = StrictBool | StrictInt | StrictFloat | StrictStr


class FunctionSpec(Spec):
    """A sweep of a function. `model` holds the function's name."""

    function: None = Field(
        None,
        exclude=True,
        description="The function to tune: `file.py:name` or `package.module:name`.",
    )
    cases: list[CaseValue] = Field(
        [], max_length=10_000, description="Values that are each passed as `case`."
    )
    direction: Direction = Field("minimize", description="`minimize` or `maximize` the objective.")

    def dump_keys(self) -> dict[str, Any]:
        keys = super().dump_keys() | {"function": self.model}
        return {key: value for key, value in keys.items() if value != "" and key != "model"}

    def get_fixed_params(self, model_spec: ModelSpec) -> dict[str, Any]:
        """A rival with the same function starts from the sweep's `fixed`."""
        return (self.fixed if model_spec.model == self.model else {}) | model_spec.fixed


class FunctionCase(Case):
    """One value of `cases`; None for a sweep without cases."""

    value: CaseValue | None = None


class FunctionManifest(Manifest):
    """The manifest of a function sweep."""

    spec: FunctionSpec
    cases: Sequence[FunctionCase]


class FunctionDefinition(ModelDefinition):
    """A function accepts any parameter. It is seeded even without `seed`, by the global RNGs."""

    parameters: ClassVar[Mapping[str, Any]] = {}  # type: ignore[misc]
    description = "The user's function"
    is_seeded = True

    def __init__(self, code: Code) -> None:
        self.key, self._code = code.digest, code

    def get_schema(self, name: str) -> Mapping[str, Any]:
        return {}

    def complete_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _convert_to_json(name, params[name]) for name in sorted(params)}

    def is_integer(self, name: str, low: float, step: float | None) -> bool:
        return step is not None and step.is_integer() and low.is_integer()

    def warm_up(self, params: Mapping[str, Any]) -> None:
        self._code.load()


def capture_function(reference: Any, base: Path) -> tuple[str, Code]:
    """Returns a function's name and code, or raises a UserError for its signature."""
    name, code = capture_code(reference, base)
    function = code.load()
    usage = f"{get_attribute_name(name)}(config), with optional keywords `seed` and `case`"
    is_deferred = inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function)
    if isinstance(function, type) or is_deferred:
        raise UserError(f"{name} must be a plain function {usage}")
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    keywords = [key for key in _SUPPLIED_KEYWORDS if key in signature.parameters]
    try:
        signature.bind({}, **dict.fromkeys(keywords))
    except TypeError as error:
        raise UserError(f"{name} must be callable as {usage}, but: {error}") from None
    is_case_required = (
        "case" in keywords and signature.parameters["case"].default is signature.empty
    )
    declared = {"keywords": keywords, "is_case_required": is_case_required}
    return name, code.model_copy(update={"declared": declared})


class FunctionTask(Task[FunctionSpec, Record, FunctionCase]):
    """A score is the mean of a metric over cases and seeds, in the metric's own units."""

    spec_class, manifest_class, verdict_class = FunctionSpec, FunctionManifest, Verdict
    captures: ClassVar[Mapping[str, Capture]] = {"model": capture_function}
    requires_determinism = False

    def wrap_source(self, source: Any) -> dict[str, Any] | None:
        if isinstance(source, str) and re.fullmatch(r".+\.py:\w+", source):
            return {"name": get_attribute_name(source), "function": source}
        if not callable(source):
            return None
        name = get_attribute_name(get_code_name(source))
        return {"name": name if name.isidentifier() else "sweep", "function": source}

    def matches_keys(self, keys: Mapping[str, Any]) -> bool:
        return "function" in keys

    def parse_keys(self, keys: dict[str, Any], resolver: NameResolver) -> dict[str, Any]:
        if "function" not in keys or "model" in keys:
            raise UserError("a function sweep needs `function: file.py:name`, and takes no `model`")
        if keys.get("search", "default") == "default":
            raise UserError("a function has no default search; give `search` its parameters")
        resolver.default_model = resolver.resolve_model(keys.pop("function"), "function")
        if "cases" in keys:
            cases = list(keys["cases"]) if isinstance(keys["cases"], range) else keys["cases"]
            keys["cases"] = as_list(_convert_to_json("cases", cases))
        if "compare" in keys:
            keys["compare"] = [_rename_function_key(rival) for rival in as_list(keys["compare"])]
        return keys | {"model": resolver.default_model}

    def validate_spec(self, spec: FunctionSpec) -> None:
        validate_unique_names("case", map(str, spec.cases))
        for model_spec in [spec.main, *spec.compare]:
            name, declared = model_spec.model, spec.code[model_spec.model].declared
            if model_spec.search == "default":
                raise UserError(f"compare: {model_spec.name!r} has no default search")
            if spec.cases and "case" not in declared["keywords"]:
                raise UserError(f"the spec has `cases`, but {name} has no keyword `case`")
            if declared["is_case_required"] and not spec.cases:
                raise UserError(f"{name} needs `case`, but the spec has no `cases`")

    def get_model(self, name: str, code: Mapping[str, Code]) -> FunctionDefinition:
        return FunctionDefinition(code[name])

    def get_objective(self, spec: FunctionSpec) -> Objective:
        return Objective(f"metric {spec.objective}", spec.objective or "score", spec.direction)

    def load_cases(self, spec: FunctionSpec, record: Record | None = None) -> list[FunctionCase]:
        cases = [FunctionCase(name=str(x), digest=json.dumps(x), value=x) for x in spec.cases]
        return cases or [FunctionCase(name=get_attribute_name(spec.model), digest="")]

    def describe_case(self, data: FunctionCase) -> FunctionCase:
        return data

    def get_defaults(self, spec: FunctionSpec, cases: Sequence[FunctionCase]) -> dict[str, Any]:
        defaults = {"timeout": _DEFAULT_TIMEOUT_SECONDS}
        if any("seed" in code.declared.get("keywords", ()) for code in spec.code.values()):
            return defaults
        return defaults | {"seeds": 1, "confirm": _UNSEEDED_CONFIRMATION}

    def evaluate(self, request: EvaluationRequest, data: FunctionCase) -> Result | Failure:
        code = request.code[request.model]
        supplied = {"seed": request.seed, "case": data.value}
        keywords = {
            key: supplied[key] for key in code.declared["keywords"] if supplied[key] is not None
        }
        config = json.loads(json.dumps(request.params))  # The function may mutate it.
        try:
            with _seed_global_generators(request.seed):
                returned = code.load()(config, **keywords)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            # A missing file or package may be one node's fault, so a later run tries again.
            retry_above = 0.0 if isinstance(error, ImportError | OSError) else None
            return Failure(request.key, restore_source_paths(describe_error(error)), retry_above)
        return _parse_returned(request, returned)

    def combine_scores(self, results: Sequence[Result], first_format: int) -> float:
        return statistics.mean(result.score for result in results)

    def export_case(self, record: Record, index: int) -> dict[str, Any]:
        return record.manifest.cases[index].model_dump(exclude={"summary"})

    def extend_export(self, record: Record, config: dict[str, Any]) -> None:
        config["direction"] = record.manifest.spec.resolved_objective.direction

    def upgrade_export(self, config: dict[str, Any], source: object) -> dict[str, Any]:
        check_format(config["format"], source)
        return config

    def load_exported_cases(
        self, config: Mapping[str, Any], runs_directory: Path, *, is_final: bool
    ) -> list[FunctionCase]:
        return [FunctionCase.model_validate(case) for case in config["cases"]]


def _convert_to_json(name: str, value: Any) -> Any:
    """Returns `value` as JSON would store it. NumPy's scalars and arrays become Python's."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=lambda item: item.tolist()))
    except AttributeError, TypeError, ValueError:
        raise UserError(f"{name} is {value!r:.80} but must be finite JSON data") from None


def _rename_function_key(rival: Any) -> Any:
    """Returns a rival's keys with `function` under its stored name, `model`."""
    if not isinstance(rival, Mapping) or "model" in rival:
        return rival
    return {"model" if key == "function" else key: value for key, value in rival.items()}


def _parse_returned(request: EvaluationRequest, returned: Any) -> Result | Failure:
    """Returns the result for a number or a dict of metrics, or the reason why it is unusable."""
    function, metrics = get_attribute_name(request.model), {}
    if isinstance(returned, Mapping):
        if (name := request.objective) not in returned:
            problem = f"no metric {name!r}" if name else "a dict, but `objective` names no key"
            return Failure(request.key, f"{function} returned {problem}; it has {list(returned)}")
        numbers = {str(key): _convert_to_finite(value) for key, value in returned.items()}
        metrics = {key: number for key, number in numbers.items() if number is not None}
        returned, function = returned[name], f"{function}'s metric {name!r}"
    if (score := _convert_to_finite(returned)) is None:
        return Failure(request.key, f"{function} gave {returned!r:.80}, not a finite number")
    return Result(request.key, score, metrics)


def _convert_to_finite(value: Any) -> float | None:
    with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(value, str | bytes) and math.isfinite(number := float(value)):
            return number
    return None


@contextlib.contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """Seeds `random` and `numpy.random` within a block, so that results depend on no worker."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
