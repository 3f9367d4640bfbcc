"""Formats counts and users' text for messages."""

from collections.abc import Sequence

_MAX_LISTED = 8
_MAX_QUOTED = 60


def format_count(number: int, noun: str) -> str:
    """Formats `number` and `noun`, as in `1 row` or `2,000 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Formats `seconds` as H:MM:SS."""
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole_seconds:02}"


def quote_value(cell: object) -> str:
    """Quotes a user's text, shortened and with control characters escaped."""
    text = str(cell)
    return repr(text if len(text) <= _MAX_QUOTED else text[:_MAX_QUOTED] + "...")


def format_list(names: Sequence[object]) -> str:
    """Quotes the first `_MAX_LISTED` of `names`, and counts the remainder."""
    remainder = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(quote_value, names[:_MAX_LISTED])) + remainder
