"""Building blocks for kernels. No other package uses Numba's internals."""
