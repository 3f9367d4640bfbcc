"""The Keras model, and the compiled scan that trains it one row at a time."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

BLOCK_ROWS = 1024
"""Rows in one call of the scan. Shorter inputs are padded, so their length compiles nothing."""

# XLA runs a loop as one kernel only below a size threshold; otherwise it dispatches each of the
# body's tiny operations on its own, which takes three times as long.
_SINGLE_KERNEL_FLAG = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
)
_PROGRAM_CACHE_SIZE = 8  # Each holds about 7 MB; a trial's evaluations share one.
_OUTPUT_BIAS_INDEX = 6  # The last weight array. Each dense layer has two, and the LSTM three.


class Shape(NamedTuple):
    """The static arguments of a compiled scan."""

    n_features: int
    units: int
    window: int
    optimizer: str
    batch_size: int = 1


class Steps(NamedTuple):
    """The scan's input. Each step learns a batch, if it has one, and then forecasts.

    Attributes:
        example_windows: float32[n, batch_size, window, n_features], the rows before `targets`.
        targets: float32[n, batch_size]; NaN where there is nothing to learn.
        rates: float32[n], the learning rate.
        windows: float32[n, window, n_features], the rows to forecast from.
    """

    example_windows: np.ndarray
    targets: np.ndarray
    rates: np.ndarray
    windows: np.ndarray


@functools.cache
def load_keras() -> Any:
    """Imports Keras on JAX, on one CPU thread: the sweep's workers supply the parallelism."""
    os.environ["KERAS_BACKEND"] = "jax"
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "false"
    os.environ["PJRT_NPROC"] = "1"
    os.environ["XLA_FLAGS"] = f"{_SINGLE_KERNEL_FLAG} {os.environ.get('XLA_FLAGS', '')}"
    import keras

    if keras.backend.backend() != "jax":
        raise RuntimeError(
            f"the LSTM needs Keras on JAX, but this process has it on {keras.backend.backend()}; "
            "set KERAS_BACKEND=jax"
        )
    return keras


def build_model(shape: Shape, seed: int) -> Any:
    """Returns the Keras model with its optimizer built, and weights drawn as Keras draws them."""
    keras = load_keras()
    rng = np.random.default_rng(seed)

    # Keras' own initializers would compile JAX programs for about a second for each width.
    def draw_glorot_weights(size: tuple[int, int], dtype: str) -> np.ndarray:
        return (rng.uniform(-1, 1, size) * np.sqrt(6 / sum(size))).astype(dtype)

    def draw_orthogonal_weights(size: tuple[int, int], dtype: str) -> np.ndarray:
        q, r = np.linalg.qr(rng.normal(size=size[::-1]))
        return (q * np.sign(np.diag(r))).T.astype(dtype)

    model = keras.Sequential(
        [
            keras.Input((shape.window, shape.n_features), dtype="float32"),
            keras.layers.Dense(
                shape.units, kernel_initializer=draw_glorot_weights, dtype="float32"
            ),
            keras.layers.LSTM(
                shape.units,
                activation="tanh",
                kernel_initializer=draw_glorot_weights,
                recurrent_initializer=draw_orthogonal_weights,
                dtype="float32",
            ),
            keras.layers.Dense(1, kernel_initializer=draw_glorot_weights, dtype="float32"),
        ]
    )
    model.compile(optimizer=shape.optimizer, loss="mean_squared_error")
    model.optimizer.build(model.trainable_variables)
    return model


def create_initial_state(shape: Shape, seed: int) -> list[np.ndarray]:
    """Returns the weights, followed by the optimizer's variables."""
    model = build_model(shape, seed)
    return [v.numpy() for v in (*model.trainable_variables, *model.optimizer.variables)]


def has_diverged(state: list[np.ndarray]) -> bool:
    """Returns whether every output from now on will be NaN."""
    return bool(np.isnan(state[_OUTPUT_BIAS_INDEX]).any())


def run_block(
    shape: Shape, state: list[np.ndarray], steps: Steps
) -> tuple[list[np.ndarray], np.ndarray]:
    """Takes up to `BLOCK` steps, and returns the new state and each step's output."""
    n_steps = len(steps.targets)
    padded = Steps(*(np.zeros((BLOCK_ROWS, *array.shape[1:]), np.float32) for array in steps))
    for block, array in zip(padded, steps, strict=True):
        block[:n_steps] = array
    padded.targets[n_steps:] = np.nan
    state, outputs = _compile_scan(shape)(state, padded, np.arange(BLOCK_ROWS) < n_steps)
    return [np.asarray(array) for array in state], np.asarray(outputs)[:n_steps]


@functools.lru_cache(_PROGRAM_CACHE_SIZE)
def _compile_scan(shape: Shape) -> Callable[..., Any]:
    model = build_model(shape, seed=0)  # Only its structure is used; the state is an argument.
    import jax
    import jax.numpy as jnp

    optimizer = model.optimizer
    n_weights = len(model.trainable_variables)
    rate_index = [v is optimizer.learning_rate for v in optimizer.variables].index(True)
    frozen_variables = [v.value for v in model.non_trainable_variables]

    def forecast_batch(weights: list[Any], windows: Any) -> Any:
        return model.stateless_call(weights, frozen_variables, windows)[0][:, 0]

    def forecast_window(weights: list[Any], window: Any) -> Any:
        return forecast_batch(weights, window[None])[0]

    def compute_loss(weights: list[Any], step: Steps) -> Any:
        is_known = ~jnp.isnan(step.targets)
        errors = forecast_batch(weights, step.example_windows) - jnp.nan_to_num(step.targets)
        return jnp.sum(is_known * errors**2) / jnp.sum(is_known)

    def update_weights(state: list[Any], step: Steps) -> list[Any]:
        weights, variables = state[:n_weights], state[n_weights:]
        variables[rate_index] = step.rates
        gradients = jax.grad(compute_loss)(weights, step)
        weights, variables = optimizer.stateless_apply(variables, gradients, weights)
        return [*weights, *variables]

    def run_step(state: list[Any], row: tuple[Steps, Any]) -> tuple[list[Any], Any]:
        step, is_unpadded = row
        state = jax.lax.cond(
            jnp.isnan(step.targets[0]), lambda s, _: s, update_weights, state, step
        )
        weights = state[:n_weights]
        return state, jax.lax.cond(
            is_unpadded, forecast_window, lambda *_: np.float32(0), weights, step.windows
        )

    return jax.jit(
        lambda state, steps, is_unpadded: jax.lax.scan(run_step, state, (steps, is_unpadded))
    )
