"""An export runs a user's code only if that code is handed to it."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sweeps.errors import UserError
from sweeps.formatting import quote_value
from sweeps.tasks import infer_task
from sweeps.usercode import Code, get_attribute_name, get_code_name, is_user_code_name


def resolve_trusted_code(
    config: Mapping[str, Any], keys: Sequence[str], allowed: Sequence[Any]
) -> dict[str, Code]:
    """Returns the outside code that these keys of a config name. The config's paths are not used.

    Args:
        allowed: Classes and functions, or their `file.py:name`, which are matched by name.

    Raises:
        UserError: One is not allowed.
    """
    by_name = {
        item.attribute if isinstance(item, Code) else get_attribute_name(get_code_name(item)): item
        for item in allowed
    }
    code = {}
    for key in keys:
        name = str(config.get(key))
        # In a task without users' losses, a colon is part of a metric's name.
        if not is_user_code_name(name) or (
            key != "model" and key not in infer_task(config).captures
        ):
            continue
        if (reference := by_name.get(get_attribute_name(name))) is None:
            raise UserError(
                f"the export's {key} is outside code, {quote_value(name)}, which is not run "
                f"unasked. If you trust it, give its location: --model {shlex.quote(name)}"
            )
        if not isinstance(reference, Code):
            _, reference = infer_task(config).captures[key](reference, Path.cwd())
        code[name] = reference
    return code
