"""How many finished trials a trial may learn from.

The count depends on the trial's number alone, never on the number of workers, on timing or on
`trials`. So a sweep gives the same trials on any cluster, and when it is extended.
"""

# A proposal waits for the slowest trial that it sees, so a search takes at least one such wait for
# each multiplication of its trials by `_GROWTH_FACTOR`. Smaller values inform the sampler better,
# and leave more of a large cluster idle: `benchmarks.scaling` measures that.
_INITIAL_WINDOW = 32
_GROWTH_FACTOR = 4
_LOOKAHEAD_PER_BATCHED_TRIAL = 32
_MIN_BATCH_COUNT = 16


def count_visible_trials(number: int, lookahead: int | None) -> int:
    """Returns n such that trial `number` sees trials 0 to n - 1. The rest may run concurrently.

    By default the first trials see none, and each later one sees about a quarter of its
    predecessors. In a wide window the count is rounded down, so that consecutive trials can share
    one fit of the sampler's model. It never decreases with `number`.

    Args:
        number: The trial's number.
        lookahead: A fixed number of predecessors that are not seen, in place of the default.
    """
    if lookahead is not None:
        batch_size = 1 + lookahead // _LOOKAHEAD_PER_BATCHED_TRIAL
        return max(number - number % batch_size - lookahead, 0)
    if number < _INITIAL_WINDOW:
        return 0
    count = (number + _INITIAL_WINDOW) // _GROWTH_FACTOR
    step = 1 << max((count // _MIN_BATCH_COUNT).bit_length() - 1, 0)  # A power of two.
    return count - count % step
