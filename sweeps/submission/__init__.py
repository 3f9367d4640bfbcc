"""Runs a sweep as a cluster job, and copies its record between machines."""
