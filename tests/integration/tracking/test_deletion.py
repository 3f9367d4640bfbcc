"""`delete_mirror` removes one sweep from MLflow, and nothing else."""

import shutil

from sweeps.record import Record
from sweeps.reporting.mirror import delete_mirror, sync_sweep
from tests.support.records import execute_sql


def list_artifact_files(record):
    paths = record.directory.with_name("mlflow.artifacts").rglob("*")
    return {path for path in paths if path.is_file()}


def test_every_attempt_is_deleted_permanently(synced_record, read_snapshot):
    from mlflow.entities import ViewType

    client = read_snapshot(synced_record).client
    unrelated_id = client.create_experiment("unrelated")
    client.delete_experiment(unrelated_id)
    sql = "UPDATE documents SET content = json_set(content, '$.attempt', 1) WHERE name = 'manifest'"
    execute_sql(synced_record.directory, sql)
    sync_sweep(record := Record(synced_record.directory))
    assert len(client.search_experiments(ViewType.ALL)) == 4
    assert list_artifact_files(record)

    for _ in range(2):
        delete_mirror(record)
    names = {experiment.name for experiment in client.search_experiments(ViewType.ALL)}
    assert names == {"Default", "unrelated"}
    assert not list_artifact_files(record)


def test_a_users_run_and_a_copy_of_the_sweep_survive(synced_record, read_snapshot):
    from mlflow.entities import ViewType

    record, earlier_files = synced_record, list_artifact_files(synced_record)
    sync_sweep(
        copy := Record(shutil.copytree(record.directory, record.directory.with_name("copy")))
    )
    snapshot = read_snapshot(record)
    client, experiment_id = snapshot.client, snapshot.experiment.experiment_id
    delete_mirror(copy)
    assert client.get_experiment_by_name("copy") is None
    assert list_artifact_files(record) == earlier_files

    run_id = client.create_run(experiment_id).info.run_id
    client.log_text(run_id, "kept", "notes.txt")
    delete_mirror(record)
    runs = client.search_runs([experiment_id], run_view_type=ViewType.ALL)
    assert [run.info.run_id for run in runs] == [run_id]
    assert not client.search_logged_models([experiment_id])
    assert [path.name for path in list_artifact_files(record)] == ["notes.txt"]


def test_no_store_is_created(record):
    record.directory.with_name("mlflow.db").unlink()
    delete_mirror(record)
    assert not list(record.directory.parent.glob("mlflow*"))
