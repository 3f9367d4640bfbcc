"""Fixtures for every tier, and the distribution of tests over xdist workers."""

import contextlib
import gc
import os
import signal

import pytest

from tests.support.paths import CHECKOUT

# The product does this for itself; some tests also call MLflow's client or server directly.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
os.environ.pop("MLFLOW_EXPERIMENT_NAME", None)

# Under `nohup ... &` SIGINT is ignored, and so it would be in the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


gc.set_threshold(50_000)  # The default traverses the libraries' many objects too often.

TIERS = ("system", "integration", "unit")
"""In the order in which they run: the short tests come last, so that workers finish together."""


class SharedRay(contextlib.ExitStack):
    """An embedded Ray with two CPUs, which runs for as long as consecutive tests request it."""

    is_running = False

    def start(self):
        from sweeps import embedded_ray

        if not self.is_running:
            self.enter_context(embedded_ray(2))
            self.is_running = True

    def stop(self):
        self.close()
        self.is_running = False


_shared_ray = SharedRay()


@pytest.fixture
def shared_ray():
    """Starts Ray, which `sweeps.run` and `Tuner` then use instead of starting their own."""
    _shared_ray.start()


@pytest.fixture
def without_mlflow(monkeypatch):
    """Makes the process that logs a sweep to MLflow exit as it starts, through `sitecustomize`."""
    directory = CHECKOUT / "tests" / "support" / "cluster"
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    """Stops Ray unless the next test requests it: it would change that test, and it uses CPU."""
    try:
        return (yield)
    finally:
        if nextitem is None or "shared_ray" not in nextitem.fixturenames:
            _shared_ray.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Orders the tests by tier."""
    tests_directory = config.rootpath / "tests"
    items.sort(key=lambda item: TIERS.index(item.path.relative_to(tests_directory).parts[0]))
