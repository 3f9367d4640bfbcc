"""The same results without the CPU's vector extensions, and no index out of bounds."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[2] / "unit" / "cla"


def test_a_generic_cpu_with_bounds_checks():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    test_selection = "every_machine or capacity or at_the_cap or into_calls or forged"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", test_selection]
    process = subprocess.run(
        [*command, TESTS / "test_predictor.py", TESTS / "test_storage.py"],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout
