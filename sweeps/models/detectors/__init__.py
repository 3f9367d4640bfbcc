"""Anomaly detectors as models. Where a forecaster gives a forecast, they give 1 for an alarm."""
