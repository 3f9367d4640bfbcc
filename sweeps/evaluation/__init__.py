"""The task-independent types of an evaluation: its model, objective, seeds and result."""
