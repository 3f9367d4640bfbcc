"""Sizes a Ray node to the limits of its process. Ray itself sees only the machine or container."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from sweeps.address_space import describe_address_space_limit, get_address_space_limit
from sweeps.errors import SweepError
from sweeps.executors.ray import internals

_MB = 2**20
_DEFAULT_OBJECT_STORE_SHARE = 0.3  # Of the machine's memory.
_OBJECT_STORE_SHARE_OF_JOB_MEMORY = 0.1
_OBJECT_STORE_SHARE_OF_ADDRESS_SPACE = 1 / 8  # Each Ray process maps the whole store.
_MIN_OBJECT_STORE_BYTES = 80 * _MB
_RAY_ADDRESS_SPACE_BYTES = 1536 * _MB  # Ray's libraries, thread stacks and malloc arenas.
_DAEMON_BYTES = 384 * _MB
_DRIVER_BYTES = 640 * _MB  # With the process that logs to MLflow.
_MIN_TASK_SHARE_OF_JOB_MEMORY = 1 / 3


class MemoryOptions(NamedTuple):
    """Ray's options in bytes, or None for its defaults."""

    memory: int | None
    object_store_memory: int | None


def count_allowed_cpus() -> int | None:
    """Returns how many CPUs the affinity mask and a Slurm job allow, or None if they allow all."""
    cpu_count = os.process_cpu_count() or 1
    cpu_count = min(cpu_count, get_slurm_cpu_count() or cpu_count)
    return None if cpu_count == os.cpu_count() else cpu_count


def get_slurm_cpu_count() -> int:
    """Returns the Slurm job's number of CPUs on this machine; 0 on a login node."""
    return int(os.environ.get("SLURM_CPUS_ON_NODE", 0)) if "SLURMD_NODENAME" in os.environ else 0


def choose_memory_options(*, has_driver: bool) -> MemoryOptions:
    """Returns options that fit in the job's memory limit and the address space limit.

    Raises:
        SweepError: Ray cannot run under the address space limit. Its workers would crash as they
            start, and it would restart them indefinitely.
    """
    machine_bytes = internals.get_memory_limit()
    job_bytes = min(_list_job_memory_limits(), default=machine_bytes)
    default_store_bytes = store_bytes = int(_DEFAULT_OBJECT_STORE_SHARE * machine_bytes)
    task_bytes = None
    if job_bytes < machine_bytes:
        store_bytes = int(_OBJECT_STORE_SHARE_OF_JOB_MEMORY * job_bytes)
        store_bytes = max(store_bytes, _MIN_OBJECT_STORE_BYTES)
        reserved_bytes = store_bytes + _DAEMON_BYTES + (_DRIVER_BYTES if has_driver else 0)
        task_bytes = max(job_bytes - reserved_bytes, int(_MIN_TASK_SHARE_OF_JOB_MEMORY * job_bytes))
    if (address_space_bytes := get_address_space_limit()) is not None:
        _validate_address_space(address_space_bytes)
        store_bytes = min(
            store_bytes, int(address_space_bytes * _OBJECT_STORE_SHARE_OF_ADDRESS_SPACE)
        )
    return MemoryOptions(task_bytes, None if store_bytes == default_store_bytes else store_bytes)


def _list_job_memory_limits() -> Iterator[int]:
    """Yields Slurm's limit, which not every cluster enforces, and each enclosing cgroup's."""
    if cpu_count := get_slurm_cpu_count():
        megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
        if megabytes := megabytes or cpu_count * int(os.environ.get("SLURM_MEM_PER_CPU", 0)):
            yield megabytes * _MB
    with contextlib.suppress(FileNotFoundError):  # Only Linux has cgroups.
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", "memory"):  # Versions 2 and 1.
                file_name = "memory.limit_in_bytes" if controllers else "memory.max"
                cgroup = Path(name.lstrip("/"))
                for ancestor in (cgroup, *cgroup.parents):
                    path = Path("/sys/fs/cgroup", controllers, ancestor, file_name)
                    with contextlib.suppress(OSError, ValueError):  # ValueError: "max".
                        yield int(path.read_text())


def _validate_address_space(limit_bytes: int) -> None:
    required_bytes = psutil.Process().memory_info().vms + _RAY_ADDRESS_SPACE_BYTES
    minimum_bytes = required_bytes / (1 - _OBJECT_STORE_SHARE_OF_ADDRESS_SPACE)
    if limit_bytes < minimum_bytes:
        raise SweepError(
            f"{describe_address_space_limit()}, but Ray needs at least "
            f"{minimum_bytes / _MB:,.0f} MB. Raise the limit, or run without Ray: --workers 0"
        )
