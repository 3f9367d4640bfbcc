"""The detection task: a model raises alarms on labelled series, and their cost is scored."""
