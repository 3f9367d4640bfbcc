"""The checks that every forecaster and detector must pass, built-in or not."""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import cla
from cla.rows import to_forecast_table
from sweeps.errors import CodeError, UserError
from sweeps.models import Forecaster, SeriesModel, find_model
from sweeps.models.check_inputs import (
    choose_boundaries,
    list_fixed_boundaries,
    make_unrelated_rows,
    replace_future_rows,
)
from sweeps.models.user.declaration import capture_model
from sweeps.usercode import get_attribute_name, is_user_code_name, isolate_imports

type Passes[T] = Generator[None, None, T]
"""A computation that yields before each call of the model, so that each has its own timeout."""

_SAMPLE_ROW_COUNT = 400
_MAX_SHORT_ROW_COUNT = 1000
# Threads reorder sums, and a vectorised float32 sum rounds by the length of its input.
_CHANGE_TOLERANCE = 1e-6
_REPEAT_TOLERANCE = 1e-13
_CHUNKING_TOLERANCE = 1e-6

_RANDOMNESS_FAULT = (
    "is not deterministic. Give its constructor the keyword `seed`, draw all randomness from "
    "that, as with `np.random.default_rng(seed)`, and keep all state on the instance"
)
_STATE_FAULT = (
    "keeps state that outlives an evaluation, in a class attribute, a global or a cache. Keep all "
    "state on the instance, and create random generators in the constructor from its keyword `seed`"
)
_LOOK_AHEAD_FAULT = "has look-ahead bias: its output for a row depends on later rows"
_CHUNKING_FAULT = "depends on how rows are split over calls. `trace` must keep its own history"
_RESTORE_FAULT = "has other outputs after `save` and `load`. `save` must write all of its state"


class CheckError(UserError, AssertionError):
    """A model is not causal, deterministic, stateless or independent of chunking."""


def check_forecaster(model: Any, **params: Any) -> None:
    """Checks that a model is causal, deterministic, self-contained and unaffected by chunking.

    One that can be saved must also continue with the same outputs once it is loaded.

    Args:
        model: A class, `file.py:Class`, `package.module:Class` or a built-in model's name.
        **params: Its parameters, `horizon` among them.

    Raises:
        CheckError: It fails a check. This is both a `UserError` and an `AssertionError`.
        SweepError: The model itself raised.
    """
    steps = np.arange(_SAMPLE_ROW_COUNT)
    noise = np.random.default_rng(0).normal(0, 0.05, _SAMPLE_ROW_COUNT)
    values = 0.5 + 0.3 * np.sin(steps * np.pi / 12) + noise
    values[[40, 300, 301]] = np.nan
    rows = cla.Rows(values, np.datetime64("2024-01-01T00") + steps)
    calibration = cla.Calibration.fit(rows[:100])
    with isolate_imports():
        code = dict([capture_model(model, Path.cwd())]) if is_user_code_name(model) else {}
        name = next(iter(code), model)
        definition, name = find_model(name, code), get_attribute_name(name)
        check = ModelCheck(
            name,
            definition,
            definition.parse(params).to_flat_dict(),
            rows,
            lambda params, seed: definition.build(params, seed=seed, calibration=calibration),
            is_strict=True,
        )
        passes = check.prepare_comparison(), check.run_pass(rows), check.compare_outputs()
        for _ in itertools.chain(*passes):
            pass
    if (is_missing := np.isfinite(values) & ~np.isfinite(check.expected).all(axis=1)).any():
        raise CheckError(f"{name} gives no finite forecast at row {is_missing.argmax()}")


@dataclasses.dataclass
class ModelCheck:
    """Compares a config's outputs in a new import of its code with those after other runs.

    Call `prepare_comparison`, run the config once more in any way, and call `compare_outputs`. Both
    start from a new import, so what this process ran earlier cannot change the outcome.

    Attributes:
        name: The model's name in messages.
        model: Its definition.
        params: The config, with dotted keys.
        rows: The rows to run, with their `known` inputs.
        build: Returns a new forecaster from a config and a seed.
        seed: The seed of the compared runs.
        other_params: Another config, which runs first to expose a cache that ignores parameters.
        max_chunk_size: The most rows in one call.
        is_strict: Whether to raise every error of the model. Otherwise one on inputs that a sweep
            never gives, such as a single row, only skips that comparison.
        expected: [row, step], the outputs of the first run.
    """

    name: str
    model: SeriesModel
    params: Mapping[str, Any]
    rows: cla.Rows
    build: Callable[[Mapping[str, Any], int], Forecaster]
    seed: int = 1
    other_params: Mapping[str, Any] | None = None
    max_chunk_size: int = _MAX_SHORT_ROW_COUNT
    is_strict: bool = False
    expected: np.ndarray = dataclasses.field(init=False)

    def prepare_comparison(self) -> Passes[None]:
        """Computes `expected`, imports the code again, and runs it on unrelated rows.

        Raises:
            CheckError: Two runs on the unrelated rows differ.
            CodeError: The model raised on `rows`.
        """
        yield from self._reload_code()
        self.expected = yield from self.run_pass(self.rows)
        yield from self._reload_code()
        unrelated_rows = make_unrelated_rows(self.rows, repr((self.params, self.seed)))
        with self._skip_errors():
            yield
            self.build(self.other_params or self.params, self.seed + 1).trace(unrelated_rows)
        with self._skip_errors():
            first = yield from self.run_pass(unrelated_rows)
            second = yield from self.run_pass(unrelated_rows)
            if difference := self._find_difference(second, first):
                yield from self._check_determinism(difference)
                raise self._create_error(_STATE_FAULT, difference)

    def compare_outputs(self) -> Passes[None]:
        """Runs the config in chunks and with altered later rows, and compares with `expected`.

        Raises:
            CheckError: An output differs, or the model raises in every test for look-ahead.
        """
        chunked_outputs = yield from self._compare_chunked_run()
        is_chunked = chunked_outputs is not None
        has_one_horizon = self.expected.shape[1] == 1
        if not self.model.reads_all_inputs and self.model.is_user_code and has_one_horizon:
            return  # A single instance that receives one value a call cannot read ahead.
        # On a series with a high level, the tolerance for chunking could hide a leak.
        is_exact = chunked_outputs is not None and not self._find_difference(
            chunked_outputs, self.expected
        )
        if is_exact and len(self.rows) > _MAX_SHORT_ROW_COUNT:
            return  # A chunk's last row has no later rows to read, and its output was equal.
        is_tested, boundaries = is_chunked, list_fixed_boundaries(len(self.rows))
        if self.model.reads_all_inputs and not is_chunked:
            boundaries = choose_boundaries(self.rows, self.expected)
        for boundary in boundaries:
            with self._skip_errors():
                yield from self._compare_altered_run(boundary)
                is_tested = True
        if boundaries and not is_tested:
            raise CheckError(
                f"{self.name} cannot be checked for look-ahead: it raises both when the rows are "
                "split over calls and when later rows are reordered"
            )

    def run_pass(
        self, rows: cla.Rows, boundaries: Sequence[int] = (), *, restores: bool = False
    ) -> Passes[np.ndarray]:
        """Returns a new forecaster's [row, step] outputs.

        Args:
            rows: Its input.
            boundaries: The indices at which a new call starts.
            restores: Whether to save and load the forecaster after each call.
        """
        yield
        starts = sorted({*boundaries, *range(0, len(rows), self.max_chunk_size)})
        forecaster, outputs = self.build(self.params, self.seed), []
        for start, stop in itertools.pairwise([*starts, len(rows)]):
            yield  # A model may fit its whole history again in each call.
            outputs.append(forecaster.trace(rows[start:stop]).forecasts)
            if restores:
                forecaster.save(file := io.BytesIO())
                forecaster = self.model.load(io.BytesIO(file.getvalue()), self.params["horizon"])
        return to_forecast_table(np.concatenate(outputs))

    def _compare_chunked_run(self) -> Passes[np.ndarray | None]:
        """Compares a run in chunks and returns its outputs, or else compares one in one call."""
        boundaries = choose_boundaries(self.rows, self.expected)
        if self.model.can_save:
            with self._skip_errors():
                return (yield from self._compare_run(boundaries, restores=True))
        if self.model.reads_all_inputs or not self.model.is_user_code:
            with self._skip_errors():
                return (yield from self._compare_run(boundaries))
        try:
            yield from self._compare_run([])
        except CodeError as error:
            raise self._create_error(_STATE_FAULT, f"a second run raises {error}") from None
        return None

    def _compare_run(
        self, boundaries: Sequence[int], *, restores: bool = False
    ) -> Passes[np.ndarray]:
        tolerance = _CHUNKING_TOLERANCE if boundaries else _REPEAT_TOLERANCE
        actual = yield from self.run_pass(self.rows, boundaries, restores=restores)
        if not (difference := self._find_difference(actual, self.expected, tolerance)):
            return actual
        yield from self._check_determinism(difference)
        yield from self._reload_code()
        actual = yield from self.run_pass(self.rows, boundaries, restores=restores)
        if not (boundaries and self._find_difference(actual, self.expected, tolerance)):
            raise self._create_error(_STATE_FAULT, difference)
        yield from self._reload_code()
        if restores:
            actual = yield from self.run_pass(self.rows, boundaries)
            if not self._find_difference(actual, self.expected, tolerance):
                raise self._create_error(_RESTORE_FAULT, difference)
            yield from self._reload_code()
        # If the first wrong output is also wrong without the earlier boundaries, the rows after
        # its chunk were needed for it.
        row_index = self._locate_differences(actual, self.expected, tolerance)[0, 0]
        stop = min(index for index in [*boundaries, len(self.rows)] if index > row_index)
        truncated = yield from self.run_pass(self.rows[:stop])
        is_look_ahead = self._find_difference(truncated, self.expected[:stop], tolerance)
        raise self._create_error(
            _LOOK_AHEAD_FAULT if is_look_ahead else _CHUNKING_FAULT, difference
        )

    def _compare_altered_run(self, boundary: int) -> Passes[None]:
        actual = yield from self.run_pass(replace_future_rows(self.rows, boundary))
        if difference := self._find_difference(actual[:boundary], self.expected[:boundary]):
            yield from self._check_determinism(difference)
            raise self._create_error(_LOOK_AHEAD_FAULT, difference)

    def _check_determinism(self, difference: str) -> Passes[None]:
        """Attributes `difference` to randomness if a run after a new import also differs."""
        yield from self._reload_code()
        actual = yield from self.run_pass(self.rows)
        if self._find_difference(actual, self.expected):
            raise self._create_error(_RANDOMNESS_FAULT, difference)

    def _reload_code(self) -> Passes[None]:
        yield
        self.model.reload_code()

    @contextlib.contextmanager
    def _skip_errors(self) -> Iterator[None]:
        """Ends the block at an error of the model, unless `is_strict`."""
        try:
            yield
        except CheckError, MemoryError:
            raise
        except Exception:
            if self.is_strict:
                raise

    def _locate_differences(
        self, actual: np.ndarray, expected: np.ndarray, relative_tolerance: float
    ) -> np.ndarray:
        """Returns the [row, step] indices that differ: for user code, by more than rounding."""
        if not self.model.is_user_code:
            relative_tolerance = absolute_tolerance = 0.0
        else:
            scale = min(_measure_change(self.rows.values), _measure_change(self.expected[:, 0]))
            absolute_tolerance = _CHANGE_TOLERANCE * scale
        with np.errstate(all="ignore"):
            is_close = np.isclose(
                actual, expected, relative_tolerance, absolute_tolerance, equal_nan=True
            )
        return np.argwhere(~is_close)

    def _find_difference(
        self,
        actual: np.ndarray,
        expected: np.ndarray,
        relative_tolerance: float = _REPEAT_TOLERANCE,
    ) -> str | None:
        """Returns a description of the first output that differs, or None."""
        if not len(indices := self._locate_differences(actual, expected, relative_tolerance)):
            return None
        row_index, step_index = indices[0]
        return (
            f"the output for row {row_index} is {expected[row_index, step_index]} in one run and "
            f"{actual[row_index, step_index]} in another"
        )

    def _create_error(self, fault: str, difference: str) -> CheckError:
        config = ", ".join(f"{name}={value!r}" for name, value in self.params.items())
        return CheckError(f"{self.name} {fault}. With {config}, {difference}")


def _measure_change(values: np.ndarray) -> float:
    """Returns the mean absolute difference between consecutive finite values."""
    with np.errstate(over="ignore"):
        changes = np.abs(np.diff(values[np.isfinite(values)]))
        return float(changes.mean()) if len(changes) else 0.0
