"""Seeded fault injection for sweeps and `predict`."""
