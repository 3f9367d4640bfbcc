from tests.support.searches import read_results, sweep  # noqa: F401
