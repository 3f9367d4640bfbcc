"""The public classes keep their defining modules.

A sweep stores a notebook's model as a pickle, and keys its evaluations by a digest of that model.
Both name the module of each `cla` class that the model refers to, even in an annotation. If a class
moved, such a sweep would no longer load or resume.
"""

import pytest

import cla

MODULES = {
    "AnomalyLikelihood": "cla.likelihood",
    "Calibration": "cla.calibration.ranges",
    "Detection": "cla.rows",
    "Detector": "cla.detector",
    "DetectorParams": "cla.params.detector",
    "ModelParams": "cla.params.base",
    "Params": "cla.params",
    "Predictor": "cla.predictor",
    "Rows": "cla.rows",
    "Trace": "cla.rows",
}


@pytest.mark.parametrize(("name", "module"), MODULES.items())
def test_public_class_keeps_its_module(name, module):
    assert getattr(cla, name).__module__ == module
