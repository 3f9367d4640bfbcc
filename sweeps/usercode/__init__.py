"""User-defined classes and functions, as data that can be hashed, stored and sent to a worker."""

from sweeps.usercode.code import (
    Code,
    capture_code,
    get_attribute_name,
    get_code_name,
    is_user_code_name,
    reload_code,
)
from sweeps.usercode.importing import restore_source_paths
from sweeps.usercode.isolation import isolate_imports, unload_user_modules

__all__ = [
    "Code",
    "capture_code",
    "get_attribute_name",
    "get_code_name",
    "is_user_code_name",
    "isolate_imports",
    "reload_code",
    "restore_source_paths",
    "unload_user_modules",
]
