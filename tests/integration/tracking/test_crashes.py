import contextlib
import random
import shutil
import signal
import sqlite3

import psutil
import sqlalchemy

from sweeps.record import Record
from sweeps.reporting.mirror import mirror_sweep, sync_sweep
from tests.support.records import delete_outcome, execute_sql

DRIVER = """
import sys, pathlib
from sweeps.reporting.mirror import mirror_sweep
with mirror_sweep(pathlib.Path(sys.argv[1]), notify=print):
    sys.stdin.read()
"""


class SimulatedCrash(BaseException):
    """Bypasses every `except Exception`, like SIGKILL."""


def count_runs(record):
    file = record.directory.parent / "mlflow.db"
    if not file.exists():
        return 0
    with contextlib.closing(sqlite3.connect(file, timeout=60)) as database:
        return database.execute("SELECT count(*) FROM runs").fetchone()[0]


def test_a_crash_between_any_two_writes_loses_and_duplicates_nothing(
    record, reference_snapshot, read_snapshot
):
    from tracking.runs.store import Store

    Store.from_environment(record.directory.parent).create_client()
    rng, crash_count, remaining_writes = random.Random(0), 0, 0

    def count_write(connection, cursor, statement, *_):
        nonlocal remaining_writes
        remaining_writes -= statement.startswith(("INSERT", "UPDATE"))
        if remaining_writes < 0:
            remaining_writes = 10**9
            raise SimulatedCrash

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", count_write)
    try:
        while True:
            # The write limit grows, so that an attempt eventually completes.
            remaining_writes = rng.randrange(1, 8 + crash_count // 2)
            with contextlib.suppress(SimulatedCrash):
                sync_sweep(record)
                break
            crash_count += 1
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", count_write)
    assert crash_count > 15
    snapshot = read_snapshot(record)
    assert snapshot.collect_checked_points() == reference_snapshot.collect_checked_points()
    assert len(snapshot.client.search_logged_models([snapshot.experiment.experiment_id])) == 1


def test_the_mirror_resumes_after_kills_and_exits_with_its_driver(
    record, reference_snapshot, read_snapshot, start_python, wait_until
):
    record.directory.with_name("mlflow.db").unlink()
    outcome = delete_outcome(record.directory)

    def start_driver():
        driver = start_python("-c", DRIVER, record.directory)
        return driver, wait_until(psutil.Process(driver.pid).children)[0]

    # A mirror killed as it creates the store, and another as it writes trials.
    for has_started in (
        lambda: any(record.directory.parent.glob("mlflow.db.draft")) or count_runs(record),
        lambda: count_runs(record) > 2,
    ):
        driver, mirror = start_driver()
        wait_until(has_started)
        mirror.kill()
        assert "cla-sweep sync demo" in driver.communicate()[0]
        assert driver.returncode == 0

    driver, mirror = start_driver()
    wait_until(
        lambda: (
            count_runs(record) == 5 and "best_score" in read_snapshot(record).parent.data.metrics
        )
    )
    driver.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_until(lambda: mirror.status() == psutil.STATUS_ZOMBIE)
    read_snapshot(record).collect_checked_points()
    assert read_snapshot(record).parent.info.status == "KILLED"

    execute_sql(record.directory, "INSERT INTO documents VALUES ('outcome', ?)", outcome)
    sync_sweep(record)
    assert (
        read_snapshot(record).collect_checked_points()
        == reference_snapshot.collect_checked_points()
    )


def test_two_quick_interrupts_leave_the_parent_killed(
    record, read_snapshot, start_python, wait_until
):
    delete_outcome(record.directory)
    driver = start_python("-c", DRIVER, record.directory)
    wait_until(lambda: count_runs(record) == 5)
    [mirror] = psutil.Process(driver.pid).children()
    mirror.suspend()  # The second interrupt must arrive before the mirror has finished.
    descriptor_count = psutil.Process(driver.pid).num_fds()
    driver.send_signal(signal.SIGINT)
    wait_until(lambda: psutil.Process(driver.pid).num_fds() < descriptor_count)
    driver.send_signal(signal.SIGINT)
    driver.wait()
    mirror.resume()
    wait_until(lambda: read_snapshot(record).parent.info.status == "KILLED")


def test_two_concurrent_sweeps_create_one_store(record, reference_snapshot, read_snapshot):
    record.directory.with_name("mlflow.db").unlink()
    other = Record(shutil.copytree(record.directory, record.directory.with_name("other")))
    messages = []
    with (
        mirror_sweep(record.directory, notify=messages.append),
        mirror_sweep(other.directory, notify=messages.append),
    ):
        pass
    assert len({message for message in messages if "winner is the MLflow model" in message}) == 2
    assert not [message for message in messages if "cannot" in message or "lacks" in message]
    assert (
        read_snapshot(record).collect_checked_points()
        == reference_snapshot.collect_checked_points()
    )
    assert len(read_snapshot(other).collect_checked_points()) == len(
        reference_snapshot.collect_checked_points()
    )
