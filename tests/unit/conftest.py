"""Holds the unit tier to its rule: no new interpreter and no Ray."""

import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def _forbid_interpreters_and_ray(monkeypatch):
    """Other programs may start, since libraries run `uname` or `fc-list` as they are imported."""
    start_process = subprocess.Popen.__init__

    def start_allowed_process(process, args, *arguments, **options):
        if sys.prefix in str(args):  # The interpreter and Ray's programs are in the environment.
            pytest.fail(f"a unit test started {args}; move it to tests/integration")
        start_process(process, args, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", start_allowed_process)
