"""The limit on a process's address space, which `ulimit -v` and some batch schedulers set."""

import resource


def get_address_space_limit() -> int | None:
    """Returns the soft RLIMIT_AS in bytes, or None if there is none."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def describe_address_space_limit() -> str | None:
    """Returns a clause that names the limit, for an error that it may have caused."""
    if (limit := get_address_space_limit()) is None:
        return None
    return f"`ulimit -v` limits each process's address space to {limit // 2**20:,} MB"
