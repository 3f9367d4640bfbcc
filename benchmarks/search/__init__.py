"""The search benchmark: recorded problems, peers, and their comparison on a virtual clock."""
