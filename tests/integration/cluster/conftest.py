from tests.support.cluster.fixtures import faults, reference_outcome  # noqa: F401
