"""The interface between the sweep core and one kind of work."""

import abc
import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sweeps.usercode import Code

if TYPE_CHECKING:
    from sweeps.evaluation.model import ModelDefinition
    from sweeps.evaluation.objective import Objective
    from sweeps.evaluation.request import EvaluationRequest, Failure, Result
    from sweeps.record import Case, Confirmation, Manifest, Record
    from sweeps.record.verdict import Verdict
    from sweeps.search.evaluator import Executor
    from sweeps.spec import ModelSpec, Spec
    from sweeps.spec.parsing import NameResolver

Capture = Callable[[Any, Path], tuple[str, Code]]
"""Validates a user's class or function, or its `file.py:name`, and returns its name and code."""


class Task[SpecT: Spec = Any, RecordT: Record = Any, DataT = Any](abc.ABC):
    """One kind of work. It is stateless, and its methods follow the order of a sweep's stages.

    A sweep evaluates configs on *cases*, such as datasets. `DataT` is a case as a worker receives
    it, and a `Case` is its description in the record.

    Attributes:
        spec_class: Adds the task's keys to `Spec`.
        manifest_class: Gives the stored spec and cases their types.
        verdict_class: The type of the stored verdict.
        analysis_class: `module:Class` of its statistics, which load SciPy.
        presentation_class: `module:Class` of its tables, report sections and MLflow metrics.
        case_key: The key of a spec and an export that lists the cases.
        case_plural: What sentences call several cases.
        scores_each_case: Whether a single case has a meaningful score, and so its own winner.
        requires_determinism: Whether user code must repeat its results exactly.
        supports_stop: Whether `evaluate` heeds a request's `stop`.
        models: The built-in models, by name.
        named_rivals: Configs that `compare` accepts by name, in a spec's syntax.
        captures: For `model` and `objective`, if that key may name user code.
        table_parameters: Parameters whose entries have dotted names, such as `shares.value`.
    """

    spec_class: type[SpecT]
    manifest_class: type[Manifest]
    verdict_class: type[Verdict[Any]]
    analysis_class = "sweeps.verdicts.analysis:Analysis"
    presentation_class = "sweeps.reporting.presentation:Presentation"
    case_key = case_plural = "cases"
    scores_each_case = True
    requires_determinism = True
    supports_stop = False
    models: ClassVar[Mapping[str, ModelDefinition]] = {}
    named_rivals: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    captures: ClassVar[Mapping[str, Capture]]
    table_parameters: tuple[str, ...] = ()

    def __init__(self, name: str) -> None:
        self.name = name

    # Reading a spec.

    def wrap_source(self, source: Any) -> dict[str, Any] | None:
        """Returns the spec keys for a source that is not a spec, such as a data file, or None."""
        return None

    def matches_keys(self, keys: Mapping[str, Any]) -> bool:
        """Returns whether the keys of a spec or an export without `task` imply this task."""
        return False

    def expand_override(self, keys: dict[str, Any], key: str, base: Path) -> str:
        """Returns the full dotted key for `--set KEY`. It may normalise `keys` in place."""
        return key

    @abc.abstractmethod
    def parse_keys(self, keys: dict[str, Any], resolver: NameResolver) -> dict[str, Any]:
        """Returns `keys` with the task's own ones, `model` and `objective` parsed."""

    @abc.abstractmethod
    def validate_spec(self, spec: SpecT) -> None:
        """Raises a UserError if the keys of a parsed spec contradict each other."""

    @abc.abstractmethod
    def get_model(self, name: str, code: Mapping[str, Code]) -> ModelDefinition:
        """Returns a built-in model, or one among `code`, without running user code."""

    @abc.abstractmethod
    def get_objective(self, spec: SpecT) -> Objective:
        """Returns the spec's objective."""

    # Cases and defaults.

    @abc.abstractmethod
    def load_cases(self, spec: SpecT, record: RecordT | None = None) -> list[DataT]:
        """Returns the spec's cases. `record` is the stored sweep that is resumed, if any."""

    @abc.abstractmethod
    def describe_case(self, data: DataT) -> Case:
        """Returns what the manifest stores about a case."""

    def store_cases(self, record: RecordT, cases: Sequence[DataT]) -> None:
        """Writes any files that `load_stored_case` needs and the sweep's directory lacks."""
        return

    def load_stored_case(self, record: RecordT, index: int) -> Any:
        """Returns a case from the sweep's directory."""
        return record.manifest.cases[index]

    def add_default_rivals(self, spec: SpecT, cases: Sequence[DataT]) -> SpecT:
        """Returns `spec` with the rivals that run unasked, and with each model's preset."""
        return spec

    def resolve_model(
        self, spec: SpecT, model_spec: ModelSpec, cases: Sequence[DataT], main: ModelSpec | None
    ) -> ModelSpec:
        """Applies the default search and parameters. For a rival, `main` is the resolved search."""
        return model_spec

    def is_affordable(self, spec: SpecT, rival: ModelSpec, cases: Sequence[DataT]) -> bool:
        """Returns whether a rival that the user did not list may run."""
        return True

    @abc.abstractmethod
    def get_defaults(self, spec: SpecT, cases: Sequence[DataT]) -> dict[str, Any]:
        """Returns defaults for `trials`, `seeds`, `prune`, `timeout` and `confirm`."""

    def validate_options(self, spec: SpecT, cases: Sequence[DataT]) -> None:
        """Raises a UserError if a new sweep's resolved spec has an option without any effect."""
        return

    def list_notices(
        self, loaded_spec: SpecT, spec: SpecT, cases: Sequence[DataT]
    ) -> Iterable[str]:
        """Returns what to tell the user about a spec, as it was loaded and as it is resolved."""
        return ()

    # Evaluating.

    def is_compiled(self) -> bool:
        """Returns whether this machine has the task's compiled code."""
        return True

    def compile_kernels(self) -> None:
        """Compiles that code into this machine's cache."""
        return

    @abc.abstractmethod
    def evaluate(self, request: EvaluationRequest, data: DataT) -> Result | Failure:
        """Runs one evaluation. An error that is not a fact about the config is raised."""

    def run_request(
        self, request: EvaluationRequest, data: DataT
    ) -> Iterator[Result | Failure | None]:
        """Runs a request in an executor. Yields None where the timeout starts, then the outcome."""
        from sweeps.evaluation.request import Result  # That module imports this one.

        yield None
        start_time = time.process_time()
        outcome = self.evaluate(request, data)
        if isinstance(outcome, Result):
            outcome = dataclasses.replace(outcome, cpu_seconds=time.process_time() - start_time)
        yield outcome

    @abc.abstractmethod
    def combine_scores(self, results: Sequence[Result], first_format: int) -> float:
        """Returns a config's score from its evaluations, under the rules of `first_format`."""

    def has_score(self, record: RecordT, result: Result) -> bool:
        """Returns whether the objective is defined on the case of a stored result."""
        return result.has_score

    def get_early_stop(self, record: RecordT) -> int | None:
        """Returns a step at which a trial with a single evaluation can be pruned, if any."""
        return None

    async def check_before_search(self, manifest: Any, executor: Executor) -> None:
        """Raises a UserError if user code fails a check. It must write nothing."""
        return

    async def check_confirmation(
        self, record: RecordT, confirmation: Confirmation, executor: Executor
    ) -> str | None:
        """Returns why user code invalidates the confirmed scores, if it does."""
        return None

    # Exporting.

    @abc.abstractmethod
    def export_case(self, record: RecordT, index: int) -> dict[str, Any]:
        """Returns a case's entry in an export."""

    @abc.abstractmethod
    def extend_export(self, record: RecordT, config: dict[str, Any]) -> None:
        """Adds the task's own keys to an exported config."""

    def check_export(
        self, record: RecordT, configs: Sequence[Mapping[str, Any]], allowed: Sequence[Any]
    ) -> None:
        """Runs the checks that `configs` still need, with the user code in `allowed`."""
        return

    @abc.abstractmethod
    def upgrade_export(self, config: dict[str, Any], source: object) -> dict[str, Any]:
        """Returns an exported config in the current format, or raises a ValueError."""

    @abc.abstractmethod
    def load_exported_cases(
        self, config: Mapping[str, Any], runs_directory: Path, *, is_final: bool
    ) -> list[DataT]:
        """Returns the cases on which an export's search score or confirmed score was measured."""
