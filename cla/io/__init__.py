"""Stored data: atomic files, archives, state dicts, exports and older formats."""
