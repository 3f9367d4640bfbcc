"""Reads saved models of format 1, which were memory images of the kernels' state.

The names and dtypes in this module belong to that format, and must never change.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cla.io.archives import Archive
from cla.io.state_dict import flatten_dict, pack_sets, pack_synapses

# The file does not store dtypes. An array that matches no pattern is float64, or is unused and has
# the same item size.
_DTYPE_PATTERNS = {
    "u1": r"is_member|is_fed_back|is_spared|synapses\.counts|is_touched",
    "u4": r"members|window|pool|predicting|winners|pooler\.active|contenders|history\.cells"
    r"|segments\.(cells|columns|first_on_cell|next_on_cell|numbers|places)"
    r"|synapses\.(blocks|capacities|counted_blocks|inputs|lengths|starts)",
    "i4": r"first_tiles|stop_tiles|odds|n_on_cell|permanences|past_entries",
    "f4": r"classifier\.(logits|weights)",
    "i8": r"history\.sizes|n_wins|last_used|counts|last_buckets",
}
_CACHE_LINE, _SLOTS, _TILE = 64, 32, 16


def read_fields(archive: Archive) -> dict[str, Any]:
    """Returns every field by its dotted path. The file stores only the nonzero cache lines."""
    masks = np.unpackbits(archive.arrays["is_kept"]).view(bool)
    lines, tails = archive.arrays["lines"], archive.arrays["tails"]
    fields = {}
    for path, value in archive.header["fields"].items():
        if isinstance(value, list):
            types = (
                code for code, names in _DTYPE_PATTERNS.items() if re.search(rf"\b({names})$", path)
            )
            dtype = np.dtype(next(types, "f8"))
            n_lines, n_tail_bytes = divmod(math.prod(value) * dtype.itemsize, _CACHE_LINE)
            if not 0 <= n_lines <= len(masks):
                raise ValueError(f"{path} is larger than what is stored")
            is_stored, masks = np.split(masks, [n_lines])
            content = np.zeros(n_lines * _CACHE_LINE + n_tail_bytes, np.uint8)
            full_lines, tail = np.split(content, [n_lines * _CACHE_LINE])
            stored_lines, lines = np.split(lines, [np.count_nonzero(is_stored)])
            full_lines.view(np.uint64).reshape(-1, _CACHE_LINE // 8)[is_stored] = stored_lines
            tail[:], tails = np.split(tails, [n_tail_bytes])
            value = content.view(dtype).reshape(value)
        fields[path] = value
    return fields


def read_cla(archive: Archive, horizon: int) -> dict[str, Any]:
    """Returns a CLA's state dict, with the array names of the current format."""
    fields = read_fields(archive)
    decoder = _select_prefix(fields, "decoder")
    regression = _select_prefix(decoder, "regression")
    return flatten_dict(
        {
            "step": fields["step"],
            "encoder": _select_prefix(fields, "encoder"),
            "layer_1": _read_layer(fields),
            "layer_2": _read_layer(_select_prefix(fields, "second_layer")),
            "readout": _read_history(_select_prefix(decoder, "history"), fields["step"], horizon),
            "classifier": _read_classifier(_select_prefix(decoder, "classifier")),
            "regression": {
                "weights": np.column_stack([regression["offsets"], regression["slopes"]]),
                "past_values": regression["past_values"],
            },
            "local": {"lines": regression["local.lines"], "past_values": regression["past_values"]},
            "linear": _select_prefix(decoder, "linear"),
        }
    )


def _select_prefix(fields: Mapping[str, Any], owner: str) -> dict[str, Any]:
    prefix = f"{owner}."
    return {k.removeprefix(prefix): v for k, v in fields.items() if k.startswith(prefix)}


def _read_layer(fields: Mapping[str, Any]) -> dict[str, Any]:
    pooler, memory = _select_prefix(fields, "pooler"), _select_prefix(fields, "memory")
    segments = _select_prefix(memory, "segments")
    columns, indices = slice(pooler["n_columns"]), segments["places"][: segments["size"]]
    return {
        "pooler": {
            "n_wins": pooler["n_wins"][columns],
            "duty_cycles": pooler["duty_cycles"],
            "n_boosted_steps": pooler["n_boosted_steps"],
            "synapses": _read_synapses(_select_prefix(pooler, "synapses"), columns),
        },
        "memory": {
            "active": memory["active.members"][: memory["active.size"]],
            "winners": memory["winners"][: memory["n_winners"]],
            "segments": {
                **{name: segments[name][indices] for name in ("cells", "last_used", "is_spared")},
                "hand": segments["hand"],
                "synapses": _read_synapses(_select_prefix(segments, "synapses"), indices),
            },
        },
    }


def _read_synapses(synapses: Mapping[str, Any], segments: Any) -> dict[str, Any]:
    inputs, permanences = (synapses[name].reshape(-1, _SLOTS) for name in ("inputs", "permanences"))
    return pack_synapses(inputs[segments], permanences[segments], synapses["no_input"])


def _read_history(history: Mapping[str, Any], step: int, horizon: int) -> dict[str, Any]:
    rows = [past % len(history["sizes"]) for past in range(step - horizon, step)]
    cells = [history["cells"][row, : history["sizes"][row]] for row in rows]
    return {"cells": pack_sets(history["sizes"][rows], np.concatenate(cells))}


def _read_classifier(classifier: Mapping[str, Any]) -> dict[str, Any]:
    n_cells, n_tiles = classifier["n_cells"], len(classifier["logits"]) // _TILE
    by_cell = classifier["weights"].reshape(n_tiles, n_cells, _TILE).swapaxes(0, 1)
    cells, tiles, lanes = np.nonzero(by_cell)
    return {
        "bucket_values": classifier["bucket_values"],
        "buckets": pack_sets(np.bincount(cells, minlength=n_cells), tiles * _TILE + lanes),
        "weights": by_cell[cells, tiles, lanes],
    }
