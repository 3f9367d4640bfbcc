"""The estimate of the remaining time, for built-in specs on a simulated cluster."""

import random

import pytest

from benchmarks.time_estimate import measure_ratios, prepare_spec
from benchmarks.virtual_clock import VirtualCluster
from sweeps.evaluation.request import Result

MODEL_SECONDS = {"cla": 2.0, "lstm": 30.0}


def compute_result(request):
    """Costs vary by model, config, case and seed, and nothing announces the slow rivals."""
    config, seed = random.Random(repr(request.params)), random.Random(request.key)
    seconds = MODEL_SECONDS.get(request.model, 0.05) * (1 + request.case % 3)
    seconds *= config.lognormvariate(0, 0.3) * seed.lognormvariate(0, 0.1)
    score = config.lognormvariate(0, 0.5) * seed.lognormvariate(0, 0.1)
    return Result(request.key, score, cpu_seconds=seconds)


@pytest.mark.parametrize(
    ("name", "cpu_count"),
    [("quickstart", 2), ("alpha", 8), ("layers", 8), ("double-layer", 32), ("benchmark", 8)],
)
def test_the_estimate_is_within_a_factor_of_1_5_from_a_third_on(name, cpu_count):
    ratios = measure_ratios(*prepare_spec(name), VirtualCluster(cpu_count, compute_result))
    assert len(ratios) > 20
    assert 1 / 1.5 < min(ratios) <= max(ratios) < 1.5
