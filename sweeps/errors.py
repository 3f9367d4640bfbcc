"""The errors that users see as one message, without a traceback."""

import contextlib
import difflib
import importlib
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path


class UserError(ValueError):
    """A mistake in a spec, a file or a command. The command exits 2."""


class SweepError(RuntimeError):
    """A sweep that cannot go on or has no answer, such as on a full disk. The command exits 1."""


class CodeError(SweepError):
    """An error that a user's own model or loss raised. Its message has the traceback."""


@contextlib.contextmanager
def wrap_user_code_errors() -> Iterator[None]:
    """Turns a block's errors into a CodeError, but for those that are a machine's fault."""
    try:
        yield
    except MemoryError, ImportError, OSError:
        raise
    except (Exception, SystemExit) as error:
        raise CodeError(describe_error(error)) from error


@contextlib.contextmanager
def reraise_as_user_error() -> Iterator[None]:
    """Turns a block's ValueError, which is how `cla` refuses its input, into a UserError."""
    try:
        yield
    except ValueError as error:
        raise UserError(str(error)) from None


def create_unknown_name_error(kind: str, name: object, known: Iterable[str]) -> UserError:
    """Returns the error for a misspelt name, with the nearest known one or else all of them."""
    by_lower_case = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return UserError(f"unknown {kind} {name!r}; did you mean {by_lower_case[nearest[0]]!r}?")
    options = ", ".join(by_lower_case.values()) or "none"
    return UserError(f"unknown {kind} {name!r}; the known ones are: {options}")


def describe_error(error: BaseException) -> str:
    """Returns an error of a user's code in one line, and then its traceback from that code on."""
    summary = " ".join(f"{type(error).__name__}: {error}".split())
    own_paths = (
        str(Path(__file__).parent),
        "<frozen importlib",
        str(Path(importlib.__file__).parent),
    )
    frames = traceback.extract_tb(error.__traceback__)
    shown = traceback.format_list(
        [frame for frame in frames if not frame.filename.startswith(own_paths)]
    )
    return (
        f"{summary}\nTraceback (most recent call last):\n{''.join(shown)}".rstrip()
        if shown
        else summary
    )
