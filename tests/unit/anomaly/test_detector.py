import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from sweeps.predict import detect_frame
from tests.support.incidents import N_ROWS, START, generate_clean_series, inject_incident
from tests.support.paths import SHARED

INPUTS = SHARED / "inputs"
KINDS = ["daily", "exact", "square", "weekly", "trending", "growing", "noise"]
INCIDENTS = ["spike", "dip", "outage", "shift", "flat", "noise", "broken"]


def find_alarms(values, times=None, **options):
    return np.flatnonzero(cla.Detector(**options).run(values, times=times).alarms)


@pytest.mark.parametrize("period", [24, 96, 288])
@pytest.mark.parametrize("kind", KINDS)
def test_a_clean_series_gets_at_most_one_alarm_in_a_thousand_rows(kind, period):
    values, times = generate_clean_series(kind, period, seed=5)
    assert max(len(find_alarms(values, times)), len(find_alarms(values))) <= N_ROWS // 1000 - 1


@pytest.mark.parametrize("period", [24, 96, 288])
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_incident_gets_one_alarm(incident, period):
    values, times = generate_clean_series("daily", period, seed=5)
    disturbed, _ = inject_incident(values, incident, period, start := START + period // 4)
    [row] = np.setdiff1d(find_alarms(disturbed, times), find_alarms(values, times))
    assert start <= row <= start + 20


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (-1, 1e7)])
def test_the_scale_does_not_matter(scale, offset):
    values, times = generate_clean_series("daily", 48)
    values, _ = inject_incident(values, "shift", 48)
    np.testing.assert_equal(find_alarms(values * scale + offset, times), find_alarms(values, times))


@pytest.mark.skipif(not INPUTS.exists(), reason="needs the files on which the likelihood failed")
@pytest.mark.parametrize("name", ["spike", "outage", "flatline"])
def test_each_reported_file_gets_one_alarm(name):
    alarms = detect_frame(INPUTS / f"{name}.csv").alarm  # Each incident begins at row 2,100.
    assert alarms[2100:2112].sum() == alarms[2100:].sum() == 1


def test_each_alarm_names_its_signal():
    values, times = generate_clean_series("noise", 24)
    values[1000], values[2000:2100] = 200, values[2000]
    detection = cla.Detector().run(values, times=times)
    assert detection.signals[1000] == "range"
    assert set(detection.signals[2000:2100]) == {"", "flat"}
    np.testing.assert_equal(detection.signals != "", detection.alarms)
    assert (detection.scores[detection.alarms] > 0.5).all()
    assert not detection.scores[:400].any()


@pytest.mark.parametrize("distance", [1, 5, 30, 100])
def test_a_small_anomaly_never_suppresses_a_much_larger_one(distance):
    values, times = generate_clean_series("daily", 24)
    values[START] += 90
    values[START + distance] += 1000
    assert {START, START + distance} <= set(find_alarms(values, times))


def test_a_small_anomaly_does_not_suppress_a_gradual_large_one():
    values, times = generate_clean_series("daily", 24)
    values[START] += 25
    values[START + 50 :] += np.arange(N_ROWS - START - 50).clip(max=60) * 4
    first, second = find_alarms(values, times)
    assert first <= START + 2 < START + 50 < second < START + 80


def test_the_jump_that_ends_a_flat_line_is_no_new_incident():
    values, times = generate_clean_series("daily", 24)
    values[START + 14 : START + 74] = values[START + 14]  # From a peak to a trough.
    assert len(find_alarms(values, times)) == 1


def test_a_huge_spike_does_not_suppress_a_later_alarm():
    values, times = generate_clean_series("daily", 24)
    values[1000] *= 40
    assert find_alarms(inject_incident(values, "outage", 24, 1500)[0], times).tolist() == [
        1000,
        1500,
    ]


@pytest.mark.parametrize("incident", ["spike", "outage", "shift", "flat", "noise", "broken"])
def test_an_earlier_outage_hides_no_incident(incident):
    values, times = generate_clean_series("daily", 24)
    values = inject_incident(inject_incident(values, "outage", 24, 1500)[0], incident, 24)[0]
    assert find_alarms(values, times).round(-2).tolist() == [1500, START]


@pytest.mark.parametrize("kind", ["daily", "exact", "square", "trending"])
@pytest.mark.parametrize("period", [24, 288])
def test_missing_values_and_gaps_raise_no_alarm(kind, period):
    values, times = generate_clean_series(kind, period)
    is_missing = np.random.default_rng(0).random(N_ROWS) < 0.03
    for start, n_rows in [(1500, 7), (2500, period // 3), (3500, period * 3 // 2)]:
        is_missing[start : start + n_rows] = True
    baseline_count = len(find_alarms(values, times))
    assert len(find_alarms(values[~is_missing], times[~is_missing])) <= baseline_count
    detection = cla.Detector().run(np.where(is_missing, np.nan, values), times=times)
    assert detection.alarms.sum() <= baseline_count
    np.testing.assert_equal(np.isnan(detection.scores), is_missing)


@pytest.mark.parametrize("values", [np.zeros(5000), np.arange(5000.0)], ids=["constant", "line"])
def test_an_exact_series_is_quiet_until_it_changes(values):
    assert find_alarms([*values, -50]).tolist() == [5000]


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 900), max_size=4), st.booleans(), st.integers(0, 9))
def test_chunking_stepping_and_saving_change_nothing(split_indices, has_times, seed):
    values, times = (array[:900] for array in generate_clean_series("daily", 24, seed))
    rng = np.random.default_rng(seed)
    values = np.where(
        rng.random(900) < 0.05, np.nan, values * rng.choice([1, 3], 900, p=[0.99, 0.01])
    )
    rows = cla.Rows(values, times if has_times else None)
    detector, parts = cla.Detector(warm_up=150), []
    for start, stop in zip([0, *sorted(split_indices)], [*sorted(split_indices), 880], strict=True):
        parts.append(detector.trace(rows[min(start, 880) : min(stop, 880)]))
        detector.save(file := io.BytesIO())
        detector = cla.Detector.load(io.BytesIO(file.getvalue()))
    for row in range(880, 900):
        detection = detector.step(values[row], time=times[row] if has_times else None)
        parts.append([[cell] for cell in detection])
    one_pass = cla.Detector(warm_up=150).trace(rows)
    np.testing.assert_equal([*map(np.concatenate, zip(*parts, strict=True))], [*one_pass])


def test_its_size_is_bounded_on_noise():
    detector, n_segments = cla.Detector(cla_rows=1), set()
    detector.run([0.35, 0.65] * 200)  # So that the noise reaches all of the CLA's buckets.
    for values in np.random.default_rng(0).random((2, 60_000)):
        detector.run(values)
        detector.save(file := io.BytesIO())
        n_segments.add(detector.size()["segments"])
        assert file.tell() < 800_000
    assert len(n_segments) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"warm_up": 5}, "warm_up is 5"),
        ({"period": 1}, "period is 1"),
        ({"treshold": 1}, "treshold"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        cla.Detector(**options)
