"""Any spec gives a sweep that can start, or a `UserError`."""

import contextlib
import json
from pathlib import Path

import yaml
from hypothesis import given
from hypothesis import strategies as st

import cla
from sweeps import UserError, api
from sweeps.data import DataFile, SyntheticDatasetSpec
from sweeps.record.migrations import parse_manifest
from sweeps.search.driver import create_manifest
from sweeps.search.progress import Progress
from sweeps.spec import Confirm, ModelSpec, Range, Spec
from sweeps.spec.space import Space
from tests.support.strategies import EDGE_CASE_VALUES, corrupt_bytes, fuzzing, mutate_document

SPEC = {
    "datasets": ["sine", {"series": "noisy_sine", "noise": 0.1}, {"path": "a.csv", "column": 2}],
    "steps": 60,
    "fixed": {"n_columns": 64, "shares": {"change": 1}},
    "search": {"n_ar": {"low": 8, "high": 12}, "update_method": ["A", "B"], "delta_a": [0.1, 0.2]},
    "sampler": "grid",
    "compare": ["lookup", {"name": "other", "model": "lstm", "search": {"units": [2, 4]}}],
    "confirm": {"seeds": 2},
}
KINDS = (Spec, ModelSpec, Confirm, Range, DataFile, SyntheticDatasetSpec, cla.Params)
KEYS = sorted({key for kind in KINDS for key in kind.model_fields})
YAML_TOKENS = [b"&a ", b"*a ", b"<<: ", b"!!set ", b"? ", b"[", b"{", b"'", b"2024-13-01", b"\n"]


def try_prepare_sweep(directory, text, overrides=()):
    (directory / "a.csv").write_text("".join(f"{2000 + n},{n * 7 % 11}.5\n" for n in range(60)))
    (directory / "spec.yaml").write_bytes(text)
    with contextlib.suppress(UserError):
        quiet = Progress(is_quiet=True)
        spec, series = api.prepare_sweep(
            directory / "spec.yaml", Path("absent"), quiet, overrides=overrides
        )
        stored = json.loads(create_manifest(spec, series).model_dump_json())
        assert parse_manifest(stored).spec == spec
        for space in (Space(spec, search) for search in spec.searches):
            space.map_point([0.999] * len(space.distributions))
        return spec


def test_the_unmodified_spec_is_valid(tmp_path):
    # For each of 5 `n_ar`: method A with 2 `delta_a`, and method B, on which it is inactive.
    assert try_prepare_sweep(tmp_path, yaml.safe_dump(SPEC).encode()).trials == 15


@fuzzing
@given(spec=mutate_document(SPEC, KEYS))
def test_any_values(spec, tmp_path):
    try_prepare_sweep(tmp_path, yaml.safe_dump(spec).encode())


@fuzzing
@given(text=corrupt_bytes(yaml.safe_dump(SPEC, default_flow_style=None).encode(), YAML_TOKENS))
def test_any_text(text, tmp_path):
    try_prepare_sweep(tmp_path, text)


@fuzzing
@given(
    path=st.lists(st.sampled_from([*SPEC, *KEYS, "0", "2", "-1", ""]), min_size=1, max_size=3),
    value=st.sampled_from(EDGE_CASE_VALUES).map(yaml.safe_dump) | st.text(max_size=5),
)
def test_any_override(path, value, tmp_path):
    try_prepare_sweep(tmp_path, yaml.safe_dump(SPEC).encode(), [f"{'.'.join(path)}={value}"])
