"""The report's sections on forecasters."""
