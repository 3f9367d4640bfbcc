"""Skips slow work that a cluster test does not examine, in each interpreter that it starts.

Python imports this module at startup when its directory is on PYTHONPATH, as `Faults.variables`
arranges.
"""

import os
import sys

# Creating an MLflow store and logging the winner take longer than the sample sweep. The driver
# treats this exit as a failed mirror, and continues.
if "sweeps.reporting.mirror.follower" in sys.orig_argv and "CLA_TEST_USE_MLFLOW" not in os.environ:
    os._exit(1)

_IS_DRIVER_OR_COMPILER = any(
    argument == "sweeps" or argument.endswith("compilation.py") for argument in sys.orig_argv
)
if _IS_DRIVER_OR_COMPILER and "CLA_TEST_COMPILE_SECONDS" in os.environ:
    import faults

    faults.simulate_empty_kernel_cache(is_worker=False)
