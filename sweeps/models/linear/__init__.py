"""The CLA's linear part as a model of its own."""
