"""Formats pydantic's validation errors in the style of this project's other messages."""

from pydantic import ValidationError


def format_validation_error(error: ValidationError, prefix: str = "") -> str:
    """Formats the first error as the key (after `prefix`), its value and the violated rule."""
    first = error.errors()[0]
    # A union reports one error per member type, and satisfying any one of them suffices.
    related = [
        other
        for other in error.errors()
        if other["loc"][:1] == first["loc"][:1] and other["input"] is first["input"]
    ]
    location = first["loc"][: 1 if len(related) > 1 else None]
    key = prefix + ".".join(map(str, location))
    rules = (
        entry["msg"].removeprefix("Value error, ").replace("Input should", "must")
        for entry in related
    )
    rule = ", or ".join(dict.fromkeys(rules))
    if first["type"] == "missing":
        return f"{key} is missing"
    if not location:
        return f"{key.rstrip('.')}: {rule}" if key else rule
    return (
        f"{key} is {repr(first['input'])[:200]}{' but' if rule.startswith('must') else ':'} {rule}"
    )
