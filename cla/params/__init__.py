"""The CLA's parameters, declared once, with one module per stage."""

from typing import Any, Self

from cla.params.base import ModelParams, match_case, parameter
from cla.params.decoder import DecoderParams
from cla.params.encoder import EncoderParams
from cla.params.linear import LinearParams
from cla.params.presets import PRESETS
from cla.params.stack import StackParams

__all__ = ["ModelParams", "Params", "parameter"]

_BYTES_PER_COLUMN, _BYTES_PER_CELL = 400, 64
_BYTES_PER_SEGMENT = 1200  # Measured on noise, for which the index is largest.


# Pydantic lists the fields of the last base first. Members that span several stages are here.
class Params(LinearParams, DecoderParams, StackParams, EncoderParams):
    """All parameters of a CLA. The defaults are Table 1 of the double-layer paper, one layer."""

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """Returns a named model with some parameters changed.

        Args:
            name: `double_layer`, the defaults; `synapse_update`, that paper's model; or `nupic`,
                which decodes active cells and punishes nothing, as NuPIC does by default.
            **changes: Parameters that replace the preset's.
        """
        name = match_case(name, PRESETS)
        if name not in PRESETS:
            raise ValueError(f"preset is {name!r} but must be one of {', '.join(PRESETS)}")
        return cls.model_validate(PRESETS[name] | changes)

    @property
    def reads_predictive_cells(self) -> bool:
        """Whether the decoder reads predictive cells, and not active cells or columns."""
        return self.temporal_memory and (self.decoder == "vote" or self.decode_from == "predictive")

    @property
    def n_decoded_cells(self) -> int:
        """The number of cells that the decoder can read, or of columns without temporal memory."""
        return self.n_columns * (self.cells_per_column if self.temporal_memory else 1)

    @property
    def max_history_cells(self) -> int:
        """The maximum number of cells per step that the decoder stores until its target arrives."""
        if self.decoder == "vote":
            return 0
        if self.reads_predictive_cells:
            return self.n_decoded_cells
        return self.n_decoded_cells // self.n_columns * self.n_active_columns

    @property
    def uses_only_value_range(self) -> bool:
        return self.used_fields == ["value"] and not self.has_linear_part

    def get_inactive_parameters(self, n_steps: int) -> dict[str, str]:
        reasons = super().get_inactive_parameters(n_steps)
        return (
            reasons if self.temporal_memory else reasons | {"decode_from": "temporal_memory is off"}
        )

    def estimate_memory_bytes(self, n_steps: int) -> int:
        n_cells = self.n_decoded_cells
        n_buckets = self.resolutions["value"] if self.decoder == "classifier" else 0
        total = 4 * (self.max_horizon + 1) * self.max_history_cells
        if self.has_linear_part:
            total += self.estimate_linear_bytes(n_steps, n_cells)
        else:
            total += len(self.horizons) * n_cells * (4 * n_buckets + 56)
        for layer, start in self.layers():
            total += _BYTES_PER_COLUMN * layer.n_columns
            if self.temporal_memory:
                n_segments = max(n_steps - start, 0) * layer.n_active_columns // 2
                total += _BYTES_PER_CELL * layer.n_columns * layer.cells_per_column
                total += _BYTES_PER_SEGMENT * min(n_segments, layer.max_segments)
        return total
