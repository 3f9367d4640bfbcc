"""Formats `--set` options for messages about a user's data."""

import json
import re
import shlex
from typing import Any

_PLAIN_WORD = re.compile(r"[A-Za-z][\w/-]*", re.ASCII)
_YAML_KEYWORDS = {"true", "false", "yes", "no", "on", "off", "null"}


def format_set_option(key: str, value: Any) -> str:
    """Formats a `--set` option, quoted for the shell and for YAML.

    >>> format_set_option("column", "kw")
    '--set column=kw'
    """
    is_plain = (
        isinstance(value, str)
        and _PLAIN_WORD.fullmatch(value)
        and value.lower() not in _YAML_KEYWORDS
    )
    text = value if is_plain else json.dumps(value, ensure_ascii=False)
    return f"--set {shlex.quote(f'{key}={text}')}"
