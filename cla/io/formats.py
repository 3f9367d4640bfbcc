"""The format version of all stored data: sweep directories, exports, saved models and states."""

FORMAT = 3


class NewerFormatError(ValueError):
    """The file was written by a newer version."""


def check_format(stored_format: int, source: object) -> None:
    """Raises `NewerFormatError`, naming `source`, if `stored_format` exceeds `FORMAT`."""
    if stored_format > FORMAT:
        raise NewerFormatError(
            f"{source} has format {stored_format} but this version reads formats up to {FORMAT}; "
            "upgrade cla-sweep"
        )
