"""`python -m sweeps` is `cla-sweep`."""

from sweeps.cli import main

main()
