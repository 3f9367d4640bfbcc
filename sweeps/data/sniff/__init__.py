"""Infers unset options from positive evidence, and raises `UserError` where it is ambiguous."""
