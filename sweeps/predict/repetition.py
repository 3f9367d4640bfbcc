"""Detects that data without timestamps repeats stored rows, from the values alone."""

import numpy as np
import pandas as pd

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_WINDOW_LENGTH = 16


def count_repeated_rows(stored: np.ndarray, new: np.ndarray, *, is_complete: bool = True) -> int:
    """Returns how many of the `new` values repeat `stored` ones, or 0 if all appear to be new.

    Equal values are no evidence in a series that repeats itself, such as one of counts. So a
    match counts only if `stored` contains no such repetition of its own.

    Args:
        is_complete: If False, the series has rows before `stored`, at which `new` may start.
    """
    stored, new = stored[~np.isnan(stored)], new[~np.isnan(new)]
    if not (len(stored) and len(new)):
        return 0
    stored_hashes, new_hashes = pd.util.hash_array(stored), pd.util.hash_array(new)
    length = _measure_overlap(stored_hashes, new_hashes)
    if length and not (_repeats_itself(stored, length) or _is_suffix_common(stored, length)):
        return length
    if not is_complete:
        content, pattern = new_hashes.tobytes(), stored_hashes.tobytes()
        if 0 <= (offset := content.find(pattern)) == content.rfind(pattern):
            return offset // new_hashes.itemsize + len(stored)
    return _count_shared_rows(stored, stored_hashes, new_hashes)


def _measure_overlap(stored: np.ndarray, new: np.ndarray) -> int:
    """Returns the length of the longest suffix of `stored` that is a prefix of `new`."""
    count = min(len(stored), len(new))
    stored, new = stored[-count:], new[:count]
    # Polynomial hashes modulo 2**64 give the candidates for all lengths in linear time.
    powers = np.cumprod(np.insert(np.full(count - 1, _MULTIPLIER), 0, 1))
    suffixes, prefixes = np.cumsum((stored * powers)[::-1]), np.cumsum(new * powers)
    lengths = np.flatnonzero(suffixes == prefixes * powers[::-1])[::-1] + 1
    return next((int(n) for n in lengths if np.array_equal(stored[-n:], new[:n])), 0)


def _repeats_itself(values: np.ndarray, length: int) -> bool:
    """Returns whether `length` rows are followed by a copy anywhere, or that is the period."""
    if length >= len(values):
        return False
    is_equal = values[length:] == values[:-length]
    boundaries = np.flatnonzero(~np.concatenate([[False], is_equal, [False]]))
    return bool(np.diff(boundaries).max() - 1 >= min(length, len(is_equal)))


def _is_suffix_common(values: np.ndarray, length: int) -> bool:
    """Returns whether the last `length` values are constant, or recur with any run lengths.

    In an intermittent series or during an outage, a long match is mostly runs of one value.
    """
    if not 1 < length < len(values):
        return False
    is_run_start = np.append(True, values[1:] != values[:-1])
    run_values = values[is_run_start]
    suffix = run_values[-1 - is_run_start[1 - length :].sum() :]
    return len(suffix) == 1 or suffix.tobytes() in run_values[:-1].tobytes()


def _count_shared_rows(values: np.ndarray, stored: np.ndarray, new: np.ndarray) -> int:
    """Counts the new rows in windows that also occur among the stored rows, at any index."""
    if min(len(stored), len(new)) < _WINDOW_LENGTH:
        return 0
    changes = values[1:] != values[:-1]

    def hash_varying_windows(length: int) -> np.ndarray:
        change_counts = np.convolve(changes, np.ones(length - 1), "valid")
        return _hash_windows(stored, length)[change_counts >= 0.75 * length]

    # If windows of half the length never recur, a whole window does not recur by chance.
    if not pd.Index(hash_varying_windows(_WINDOW_LENGTH // 2)).is_unique:
        return 0
    is_shared = np.isin(_hash_windows(new, _WINDOW_LENGTH), hash_varying_windows(_WINDOW_LENGTH))
    return int(np.count_nonzero(np.convolve(is_shared, np.ones(_WINDOW_LENGTH))))


def _hash_windows(hashes: np.ndarray, length: int) -> np.ndarray:
    window_hashes = np.zeros(len(hashes) - length + 1, np.uint64)
    for offset in range(length):
        window_hashes = window_hashes * _MULTIPLIER + hashes[offset:][: len(window_hashes)]
    return window_hashes
