from tests.support.searches import read_results, small_spec, sweep  # noqa: F401
