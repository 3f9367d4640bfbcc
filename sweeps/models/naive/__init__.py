"""Naive baseline forecasters."""
