"""Fills Numba's cache with the kernels that take longest to compile."""

import numpy as np

import cla

if __name__ == "__main__":
    cla.compile_kernels()
    cla.Predictor(cla.Params(decoder="regression", linear_part=True)).step(0.5)
    cla.Detector(warm_up=100).run(np.sin(np.arange(200)))
