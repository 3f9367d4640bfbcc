"""Avoids recompiling the copy of the code inside a logged MLflow model."""

import shutil

from sweeps.version import PACKAGES


def share_kernels(runs):
    """Copies compiled kernels and bytecode into each model under a directory of sweeps."""
    for code in runs.glob("mlflow.artifacts/*/models/*/artifacts/code"):
        for package in PACKAGES:
            for source in (code / package.name).rglob("*.py"):  # Bytecode records the mtime.
                shutil.copystat(package.parent / source.relative_to(code), source)
            for cache in package.rglob("__pycache__"):
                shutil.copytree(cache, code / cache.relative_to(package.parent), dirs_exist_ok=True)
