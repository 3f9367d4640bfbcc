"""User-defined model classes."""
