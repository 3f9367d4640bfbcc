"""Calibration: the ranges and cycles of a series, which a model needs before its first row."""

from cla.calibration.ranges import Calibration

__all__ = ["Calibration"]
