"""Runs a sweep as a Slurm job: submission, Ray on the allocation, and requeueing."""

ADDRESS = "slurm"
"""The value of `--address` that selects the current allocation."""

MAX_REQUEUES_VARIABLE = "CLA_SWEEP_MAX_REQUEUES"
DEFAULT_MAX_REQUEUES = 20
