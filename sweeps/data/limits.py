"""Size limits on input data."""

from sweeps.errors import UserError

MAX_ROWS = 20_000_000
MAX_BYTES = 4_000_000_000
# Allowance for title and header lines, since lines are counted before the layout is known.
MAX_PREAMBLE_LINES = 300


def check_size(origin: str, *, n_rows: int = 0, n_bytes: int = 0) -> None:
    """Raises `UserError` if `n_rows` exceeds `MAX_ROWS` or `n_bytes` exceeds `MAX_BYTES`."""
    if n_rows > MAX_ROWS or n_bytes > MAX_BYTES:
        limit = f"{MAX_ROWS:,} rows" if n_rows > MAX_ROWS else f"{MAX_BYTES / 1e9:g} GB"
        raise UserError(f"{origin} is over the limit of {limit}; truncate or resample it")
