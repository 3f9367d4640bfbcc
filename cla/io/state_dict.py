"""State dicts: a model's learned state as named arrays, and their validation on load.

Compiled code has no bounds checks, so every stored index is validated before a kernel uses it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

MAX_COUNT = 2**53


def flatten_dict(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Converts nested dicts to one dict with dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{inner}": leaf for inner, leaf in flatten_dict(value).items()}
        else:
            flat[name] = value
    return flat


def count_numbers(tree: Mapping[str, Any]) -> int:
    """Returns the total number of elements in nested dicts of arrays."""
    return sum(map(np.size, flatten_dict(tree).values()))


def narrow_dtype(integers: np.ndarray) -> np.ndarray:
    """Returns non-negative `integers` in the smallest dtype that can represent them."""
    return integers.astype(np.min_scalar_type(integers.max(initial=0)))


def pack_sets(sizes: np.ndarray, members: np.ndarray) -> dict[str, np.ndarray]:
    """Packs sets of indices for `read_sets`. `members` concatenates the sets, each ascending."""
    return {"sizes": narrow_dtype(sizes), "members": narrow_dtype(members)}


def pack_synapses(inputs: np.ndarray, permanences: np.ndarray, no_input: int) -> dict[str, Any]:
    """Packs each segment's inputs and permanences, omitting the slots that hold `no_input`."""
    order = np.argsort(inputs, axis=1)
    inputs, permanences = (np.take_along_axis(rows, order, 1) for rows in (inputs, permanences))
    is_filled = inputs != no_input
    return {
        "inputs": pack_sets(is_filled.sum(axis=1), inputs[is_filled]),
        "permanences": permanences[is_filled],
    }


class StateDictReader:
    """Reads and validates the arrays of a flat state dict. `reader[name]` reads a nested dict.

    Its methods raise KeyError for a missing array, and ValueError for an invalid one.
    """

    def __init__(self, arrays: Mapping[str, Any], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def __getitem__(self, prefix: str) -> StateDictReader:
        return StateDictReader(self._arrays, f"{self._prefix}{prefix}.")

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def check_rule(self, is_met: Any, name: str, rule: str) -> None:
        """Raises a ValueError, which states that array `name` must `rule`, unless `is_met`."""
        if not is_met:
            raise ValueError(f"{self._prefix}{name} must {rule}")

    def read_floats(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Returns the float array `name`, which must have `shape`."""
        return self._read_array(name, "f", shape)

    def read_integers(
        self, name: str, shape: tuple[int, ...] | None, maximum: Any = MAX_COUNT
    ) -> Any:
        """Returns array `name` as int64 in [0, maximum]. With `shape` None, any vector fits."""
        array = self._read_array(name, "iub", shape)
        is_within = ((array >= 0) & (array <= maximum)).all()
        self.check_rule(is_within, name, f"lie between 0 and {np.max(maximum)}")
        return array.astype(np.int64)

    def read_like(self, name: str, template: Any) -> np.ndarray:
        """Returns array `name` in the dtype of `template`, whose shape it must have."""
        template = np.asarray(template)
        read = self.read_floats if template.dtype.kind == "f" else self.read_integers
        return read(name, template.shape).astype(template.dtype)

    def read_indices(self, name: str, max_size: int, n_possible: int) -> np.ndarray:
        """Returns one ascending set of at most `max_size` indices below `n_possible`."""
        members = self.read_integers(name, None, n_possible - 1)
        is_set = len(members) <= max_size and (np.diff(members) > 0).all()
        self.check_rule(is_set, name, f"be ascending, with at most {max_size} entries")
        return members

    def read_sets(
        self, name: str, n_sets: int, max_size: int, n_possible: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Unpacks `pack_sets` into each member's set, its rank in that set and its value."""
        sizes = self[name].read_integers("sizes", (n_sets,), max_size)
        members = self[name].read_integers("members", (int(sizes.sum()),), n_possible - 1)
        owners = np.repeat(np.arange(n_sets), sizes)
        ranks = np.arange(len(members)) - (np.cumsum(sizes) - sizes)[owners]
        self.check_rule(
            (np.diff(members)[ranks[1:] > 0] > 0).all(), name, "be ascending within each set"
        )
        return owners, ranks, members

    def _read_array(self, name: str, kinds: str, shape: tuple[int, ...] | None) -> np.ndarray:
        array = np.asarray(self._arrays[self._prefix + name])
        shape = (array.size,) if shape is None else shape
        expected_kind = "floats" if kinds == "f" else "integers"
        is_met = array.dtype.kind in kinds and array.shape == shape
        self.check_rule(
            is_met, name, f"be {expected_kind} of shape {shape}, not {array.dtype}{array.shape}"
        )
        return array
