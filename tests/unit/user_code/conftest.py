import pytest

from sweeps.api import run_inline
from tests.support.user_code import make_spec, write_source


@pytest.fixture
def run_sweep(tmp_path):
    """Runs a sweep of a class, a name, or the source of a module with a class `Model`."""

    def run(model, **keys):
        if isinstance(model, str) and "\n" in model:
            model = write_source(tmp_path / "model.py", model)
        return run_inline(make_spec(model, **keys), tmp_path / "runs")

    return run
