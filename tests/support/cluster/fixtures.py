import pytest

import cla
from sweeps.api import run_inline
from tests.support.cluster.faults import Faults
from tests.support.cluster.sample import load_outcome, write_sample


@pytest.fixture(scope="session")
def reference_outcome(tmp_path_factory):
    """The outcome of the sample sweep, run without Ray."""
    cla.compile_kernels()
    directory = tmp_path_factory.mktemp("reference")
    return load_outcome(run_inline(write_sample(directory), directory).directory)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    faults = Faults(tmp_path_factory.mktemp("faults"))
    faults.reset()
    return faults
