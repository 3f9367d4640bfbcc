"""Executors, which run evaluations in this process, on Ray or in a Slurm allocation."""
