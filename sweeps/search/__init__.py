"""Takes a sweep from its resolved spec to its verdict."""
