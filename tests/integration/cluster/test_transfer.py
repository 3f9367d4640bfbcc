"""Merging copies of a sweep, as `submit` and `pull` do."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.api import run_inline
from sweeps.errors import UserError
from sweeps.executors.inline import InlineExecutor
from sweeps.record import Record
from sweeps.record.writer import RecordWriter
from sweeps.submission import transfer
from tests.support.cluster.sample import count_evaluations, load_outcome, write_sample
from tests.support.records import read_files


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """Copies of one sweep, oldest first: while it ran, at its end, and during an extension."""
    directory = tmp_path_factory.mktemp("snapshots")
    paths = []

    def take_snapshot():
        paths.append(directory / f"snapshot{len(paths)}")
        transfer.merge_record(Record(directory / "sample"), paths[-1])

    class SnapshotExecutor(InlineExecutor):
        call_count = 0

        async def evaluate(self, request):
            if self.call_count % 12 == 0:
                take_snapshot()
            self.call_count += 1
            return await super().evaluate(request)

    for trial_count in (8, 12):
        run_inline(write_sample(directory), directory, pool=SnapshotExecutor, trials=trial_count)
        take_snapshot()
    return paths


def load_contents(directory):
    record = Record(directory)
    return record.manifest, record.list_trials(), record.confirmation, count_evaluations(directory)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_snapshots_merged_in_any_order_equal_the_newest(snapshots, tmp_path_factory, data):
    selected = data.draw(st.lists(st.sampled_from(snapshots), min_size=1, max_size=3))
    target = tmp_path_factory.mktemp("merged") / "sample"
    for snapshot in selected:
        transfer.merge_record(Record(snapshot), target)
    assert load_contents(target) == load_contents(max(selected, key=snapshots.index))


def test_a_snapshot_of_a_running_sweep_resumes(snapshots, tmp_path, reference_outcome):
    transfer.write_snapshot(Record(snapshots[2]), archive := io.BytesIO())
    with transfer.open_archive(archive) as (record, _):
        assert record.state == "interrupted"
        transfer.merge_record(record, tmp_path / "sample")
    assert load_outcome(run_inline(write_sample(tmp_path), tmp_path).directory) == reference_outcome


def test_a_different_sweep_is_not_modified(snapshots, tmp_path):
    directory = run_inline(write_sample(tmp_path), tmp_path, trials=2).directory
    expected = read_files(directory)
    with pytest.raises(UserError, match="a different sweep of the same name"):
        transfer.merge_record(Record(snapshots[-1]), directory)
    assert read_files(directory) == expected


def test_other_files_and_a_running_sweep_are_not_modified(snapshots, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="is not a sweep"):
        transfer.merge_record(Record(snapshots[-1]), tmp_path)

    first = Record(snapshots[0])
    with (
        RecordWriter.open(tmp_path / "sample", first.manifest, transfer.load_cases(first)),
        pytest.raises(UserError, match="already running"),
    ):
        transfer.merge_record(Record(snapshots[-1]), tmp_path / "sample")
