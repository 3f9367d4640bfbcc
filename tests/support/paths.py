"""Directories that tests read."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
SHARED = CHECKOUT.parent / "shared"
"""Optional data beside the checkout. A test that reads it skips when it is absent."""
