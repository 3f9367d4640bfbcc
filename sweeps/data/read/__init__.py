"""Strict parsers for a user's data. They take explicit options and infer nothing."""
