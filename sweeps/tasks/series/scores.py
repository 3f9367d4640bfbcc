"""What the evaluations of both series tasks share: their scored rows, curves and failures."""

import functools
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sweeps.data.series import Series
from sweeps.errors import CodeError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.usercode import restore_source_paths

_MAX_SEARCHED_MEMBERS = 128


def get_scored_span(split: Any, *, is_final: bool) -> tuple[int, int]:
    """Returns the first scored row of a series or dataset, and the row before which a run stops."""
    if is_final and split.test_from < split.n_rows:
        return max(split.test_from, split.score_from), split.n_rows
    return split.score_from, split.test_from


def list_scored_indices(splits: Sequence[Any], *, is_final: bool) -> list[int]:
    """Returns the datasets of a stage.

    If some are held out whole, the last has only those. Of a grouped file's series, the others
    have only the first, which are a fair sample.
    """
    is_apart = is_final and not all(split.test_from for split in splits)
    members = [index for index, split in enumerate(splits) if split.member is not None]
    unused = set(() if is_final else members[_MAX_SEARCHED_MEMBERS:])
    return [
        index
        for index, split in enumerate(splits)
        if (split.test_from == 0) == is_apart and index not in unused
    ]


def pack_curves(curves: Mapping[str, Any]) -> bytes:
    """Returns arrays as `Result.curves` holds them."""
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **curves)
    return packed.getvalue()


class DivergedError(ArithmeticError):
    """A model gave a forecast that is not finite."""


type Evaluate = Callable[[EvaluationRequest, Series], Result | Failure]


def capture_failures(evaluate: Evaluate) -> Evaluate:
    """Makes `evaluate` return a `Failure` if the model diverges or refuses, or user code raises.

    Any other error, such as a lack of memory or a failed import, is no fact about the config.
    """

    @functools.wraps(evaluate)
    def evaluate_or_fail(request: EvaluationRequest, series: Series) -> Result | Failure:
        try:
            return evaluate(request, series)
        except (DivergedError, CodeError) as error:
            return Failure(request.key, restore_source_paths(str(error)))
        except (ValueError, ArithmeticError) as error:
            return Failure(request.key, f"{type(error).__name__}: {error}")

    return evaluate_or_fail
