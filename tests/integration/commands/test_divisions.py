"""Any division of the rows into runs equals one pass over their union, or is refused."""

import dataclasses
import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from sweeps.data.timeline import is_ambiguous_hour
from sweeps.errors import UserError
from sweeps.models import MODELS
from sweeps.predict import Deployment, Monitor, series_update
from tests.support.strategies import fuzzing

ROW_COUNT, HORIZON, CORRECTABLE_ROWS = 64, 2, 10
SERIES_NAMES = ("a", "b", "new")


def create_autumn_times(frequency):
    """Returns times in Berlin whose row 32 starts the second pass through 02:00."""
    change, step = pd.Timestamp("2024-10-27 01:00Z"), pd.Timedelta(frequency)
    times = pd.date_range(change - 32 * step, periods=ROW_COUNT + HORIZON, freq=frequency)
    return times.tz_convert("Europe/Berlin")


CLOCKS = {
    "none": None,
    "daily": pd.date_range("2024-01-01", periods=ROW_COUNT + HORIZON),
    "offsets": create_autumn_times("15min"),
    **{step: create_autumn_times(step).tz_localize(None) for step in ("15min", "30min", "1h")},
}


@dataclasses.dataclass(frozen=True)
class Scenario:
    command: str
    clock: str
    is_grouped: bool = False
    has_known_input: bool = False

    @property
    def series_names(self):
        return SERIES_NAMES if self.is_grouped else SERIES_NAMES[:1]

    @functools.cached_property
    def ambiguous_indices(self):
        """The rows whose wall clock time occurs twice, and the two before them."""
        times = CLOCKS[self.clock]
        indices = [] if times is None else np.flatnonzero(times.duplicated(keep=False))
        return range(indices[0] - 2, indices[-1] + 1) if len(indices) else range(0)

    def is_ambiguous_start(self, index):
        """Returns whether a file from this row on could start with a repeated hour."""
        if not self.ambiguous_indices:
            return False
        time = CLOCKS[self.clock][index]
        return index == 32 or (time.hour != 2 and is_ambiguous_hour(time.to_datetime64()))

    def create_model(self, state=None):
        options = {"column": "y", "time_column": self.clock != "none" and "time"}
        if self.command == "detect":
            return Monitor(options=options | {"warm_up": 20}, state=state)
        return Deployment(self.config, options=options, state=state)

    @functools.cached_property
    def config(self):
        known = ("promo",) if self.has_known_input else ()
        rng = np.random.default_rng(0)
        inputs = {name: rng.integers(0, 2, 40) * 1.0 for name in known}
        calibration = cla.Calibration.fit(
            cla.Rows(rng.normal(50, 5, 40), None, inputs), known=known
        )
        entries = [
            {
                "name": f"data/{member}" if member else "data",
                "member": member,
                "score_from": 16,
                "source": {"known": known, "group_by": ["series"] if member else []},
                "calibration": calibration.model_dump(mode="json"),
            }
            for member in (SERIES_NAMES[:2] if self.is_grouped else [None])
        ]
        params = {"horizon": f"1..{HORIZON}"} | {f"shares.{name}": 1 for name in known}
        flat = MODELS["linear"].parse(params).to_flat_dict()
        return {"format": 2, "model": "linear", "params": flat, "seed": 0, "datasets": entries}

    def build_frame(self, rows):
        """Converts `{(series, index): (value, promo)}` to a table in order of series and time."""
        keys = sorted(rows)
        names, indices = map(list, zip(*keys, strict=True))
        frame = pd.DataFrame([rows[key] for key in keys], columns=["y", "promo"], dtype=float)
        if self.clock != "none":
            frame["time"] = CLOCKS[self.clock][indices]
        return frame.assign(series=names) if self.is_grouped else frame


SCENARIOS = [
    *(Scenario(command, clock) for command in ("predict", "detect") for clock in CLOCKS),
    *(Scenario("predict", clock, is_grouped=True) for clock in ("none", "daily", "15min", "1h")),
    *(Scenario("predict", clock, has_known_input=True) for clock in ("none", "daily")),
    Scenario("predict", "offsets", is_grouped=True, has_known_input=True),
]


def run_model(model, frame, overlap):
    """Returns the output of one run by series."""
    chunks = [chunk.to_frame() for chunk in model.advance(model.read(frame, overlap=overlap))]
    if not chunks:
        return {}
    output = pd.concat(chunks, ignore_index=True)
    return dict(list(output.groupby("series"))) if "series" in output else {"a": output}


class FileGenerator:
    """Generates the files of a division, and tracks their union by true row index."""

    def __init__(self, scenario, rng):
        self.scenario, self.rng, self.union = scenario, rng, {}

    def count_learned(self, name):
        """Returns the index after the last row that the series has learned."""
        learns_blanks = self.scenario.clock == "none" and not self.scenario.has_known_input
        indices = [
            index
            for (series, index), (value, _) in self.union.items()
            if series == name and (learns_blanks or not np.isnan(value))
        ]
        return max(indices, default=-1) + 1

    def create_rows(self, name, overlap_count, new_count, change_rate):
        """Returns one series' rows of a file: old ones, new ones, and blank ones at the end."""
        scenario, rng, learned_count = self.scenario, self.rng, self.count_learned(name)
        start, stop = (
            max(learned_count - overlap_count, 0),
            min(learned_count + new_count, ROW_COUNT),
        )
        has_times, rows = scenario.clock != "none", {}
        for index in range(start, stop):
            row = (rng.normal(50, 5), rng.integers(0, 2))
            is_ambiguous, is_last = index in scenario.ambiguous_indices, index == stop - 1
            if index < learned_count:
                # No rule can tell a correction at the start of a file from a repeated hour.
                is_fixed = is_ambiguous and start in scenario.ambiguous_indices
                if is_fixed or rng.random() >= change_rate:
                    row = self.union.get((name, index))
            elif not (is_ambiguous or is_last) and rng.random() < 0.15:
                is_absent = has_times and (name, index) not in self.union and rng.random() < 0.5
                row = None if is_absent else (np.nan, row[1])
            if row:
                rows[name, index] = row
        if scenario.has_known_input:
            blank_count = HORIZON
        elif has_times and rows and not {stop, stop + 1} & set(scenario.ambiguous_indices):
            blank_count = rng.integers(0, 3)
        else:
            blank_count = 0
        blank_indices = range(stop, stop + blank_count)
        return rows | {(name, index): (np.nan, rng.integers(0, 2)) for index in blank_indices}

    def list_changes(self, rows):
        """Returns the keys of the rows whose value is new, late or corrected."""
        return [
            key
            for key, (value, _) in rows.items()
            if not np.isnan(value) and self.union.get(key, [None])[0] != value
        ]


RUNS = st.fixed_dictionaries(
    {
        "overlap": st.sampled_from(["skip", "refuse", "skip"]),
        "overlap_count": st.sampled_from([0, 0, 1, 3, CORRECTABLE_ROWS - 4, 25, ROW_COUNT]),
        "new_count": st.sampled_from([9, 1, 0, 2, 3, 14]),
        "change_rate": st.sampled_from([0.3, 0, 0.05, 1]),
        "uses_file": st.booleans(),
    }
)


def check_division(scenario, first_count, runs, seed, state):
    generator = FileGenerator(scenario, np.random.default_rng(seed))
    model = scenario.create_model()
    first_run = {"overlap": "refuse", "overlap_count": 0, "change_rate": 0, "uses_file": True}
    for run in [first_run | {"new_count": first_count}, *runs]:
        overlap, overlap_count, change_rate = (
            run["overlap"],
            run["overlap_count"],
            run["change_rate"],
        )
        if scenario.clock == "none":  # Only position and value identify such a row.
            overlap_count = ROW_COUNT if overlap == "skip" else overlap_count
            change_rate = min(change_rate, 0.05) if overlap == "skip" else 0
        rows = {}
        for name in scenario.series_names:
            if not rows or generator.rng.random() < 0.7:
                rows |= generator.create_rows(name, overlap_count, run["new_count"], change_rate)
        if all(np.isnan(value) for value, _ in rows.values()):
            continue
        changes = generator.list_changes(rows)
        is_overlap = any(
            index < generator.count_learned(name) and (scenario.clock != "none" or value == value)
            for (name, index), (value, _) in rows.items()
        )
        is_correction = any(index < generator.count_learned(name) for name, index in changes)
        is_recent = overlap_count <= CORRECTABLE_ROWS - HORIZON
        is_whole = overlap_count == ROW_COUNT and not is_correction
        try:
            outputs = run_model(model, scenario.build_frame(rows), overlap)
        except UserError:
            is_ordinary = not is_overlap or (overlap == "skip" and (is_recent or is_whole))
            # Unless overlaps are ruled out, a file that starts in a repeated hour is ambiguous.
            is_ambiguous = overlap == "skip" and any(
                scenario.is_ambiguous_start(min(index for series, index in rows if series == name))
                for name, _ in rows
            )
            if is_ordinary and not is_ambiguous:
                raise
            continue
        assert not (is_overlap and overlap == "refuse")

        generator.union |= rows
        one_pass = run_model(scenario.create_model(), scenario.build_frame(generator.union), "keep")
        for name, output in outputs.items():
            expected = one_pass[name][-len(output) :]
            pd.testing.assert_frame_equal(
                *(frame.reset_index(drop=True) for frame in (output, expected)), check_exact=True
            )
        for name, index in changes:
            if is_recent or index >= generator.count_learned(name) - run["new_count"]:
                assert rows[name, index][0] in outputs[name].value.to_numpy()
        if run["uses_file"]:
            model.save(state)
            model = scenario.create_model(state)


@pytest.mark.parametrize("command", ["predict", "detect"])
def test_any_division_equals_one_pass_or_is_refused(command, monkeypatch):
    # Low limits let short series reach the checkpoints and lose their oldest rows.
    monkeypatch.setattr(series_update, "CORRECTABLE_ROWS", CORRECTABLE_ROWS)
    monkeypatch.setattr(series_update, "MAX_REPLAYED_ROWS", 24)

    @settings(fuzzing, max_examples=fuzzing.max_examples // 5)
    @given(
        st.sampled_from([scenario for scenario in SCENARIOS if scenario.command == command]),
        st.sampled_from([30, 31, 32, 33, 29, 20, 1, 40]),
        st.lists(RUNS, min_size=3, max_size=6),
        st.integers(0, 2**16),
    )
    def check_example(scenario, first_count, runs, seed):
        with tempfile.TemporaryDirectory() as directory:
            check_division(scenario, first_count, runs, seed, Path(directory) / "state.npz")

    check_example()
