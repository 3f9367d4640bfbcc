"""Rejecting a search that its sampler cannot run, before anything is stored."""

import math
from typing import Any

from sweeps.errors import CodeError, UserError
from sweeps.search.proposals import create_sampler
from sweeps.search.protocols import Observation
from sweeps.search.window import count_visible_trials
from sweeps.spec import Spec

_CHECKED_TRIAL_COUNT = 24


def validate_sampler(spec: Spec) -> None:
    """Checks the sampler of the sweep's own search.

    Raises:
        UserError: It cannot search the space, is not reproducible, or would never see a result.
    """
    try:
        startup_count = create_sampler(spec, spec.main).startup_trial_count
        if spec.sampler in spec.code and _list_proposals(spec) != _list_proposals(spec):
            raise UserError(
                f"sampler {spec.sampler} proposes other trials each time that it is run, so the "
                "sweep could not resume or be repeated. Its constructor must take `seed`, and all "
                "its randomness must come from that"
            )
    except CodeError as error:
        raise UserError(f"sampler {spec.sampler} cannot be used: {error}") from None
    if spec.lookahead is None or math.isinf(startup_count):
        return
    default_count, count = (
        count_visible_trials(spec.trials - 1, lookahead) for lookahead in (None, spec.lookahead)
    )
    if count < startup_count <= default_count:
        raise UserError(
            f"lookahead is {spec.lookahead}, so with {spec.trials} trials the sampler "
            f"{spec.sampler} would never see enough results. Remove lookahead, or raise trials"
        )


def _list_proposals(spec: Spec) -> list[dict[str, Any]]:
    """Returns a new sampler's first proposals, under arbitrary fixed losses."""
    sampler = create_sampler(spec, spec.main)
    finished: list[Observation] = []
    for number in range(min(_CHECKED_TRIAL_COUNT, spec.trials)):
        params = next(iter(sampler.propose_candidates(number, finished, ())))
        losses = (math.sin(number * number),)
        finished.append(Observation(number, params, "complete", losses, losses))
    return [trial.params for trial in finished]
