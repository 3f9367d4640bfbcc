"""Named parameter sets, each given by its differences from the defaults."""

from cla.params.base import Scalar

PRESETS: dict[str, dict[str, Scalar]] = {
    "double_layer": {},
    "synapse_update": {
        "pooler": "conventional",
        "n_column_synapses": 26,  # 80% of the 33 bits within radius 16.
        "cells_per_column": 32,
        "punishment": 0.0,
        "decoder": "vote",
        "empty_forecast": "middle",
    },
    "nupic": {"decode_from": "active", "punishment": 0.0, "fed_back_cells_learn": True},
}

FORMAT_1_PRESET = "nupic"
"""The preset that equals the defaults of format 1."""
