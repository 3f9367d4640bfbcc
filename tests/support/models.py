"""The built-in models that forecast."""

from sweeps.models import MODELS

FORECASTERS = [name for name, model in MODELS.items() if model.task != "detect"]
