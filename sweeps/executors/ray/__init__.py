"""The Ray executor, on an embedded instance or an existing cluster."""

from sweeps.executors.ray.embedded import embedded_ray
from sweeps.executors.ray.pool import RayExecutor, open_executor

__all__ = ["RayExecutor", "embedded_ray", "open_executor"]
