"""Short SHA-256 digests. Stored keys and package names contain them, so they must not change."""

import hashlib
import json
from typing import Any


def digest_bytes(content: bytes, length: int = 20) -> str:
    """Returns the first `length` hexadecimal digits of the SHA-256 digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:length]


def digest_json(*values: Any) -> str:
    """Returns the digest of the JSON array of `values`, with the keys of objects sorted."""
    return digest_bytes(json.dumps(values, sort_keys=True).encode())
