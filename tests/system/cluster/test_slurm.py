"""Sweeps as jobs of a real Slurm cluster."""

import json
import shlex
import shutil

import pytest

from sweeps.record import Record
from tests.support.cluster.faults import wait_until
from tests.support.cluster.hosts import CLA_SWEEP, Network, needs_root
from tests.support.cluster.sample import count_evaluations, load_outcome, write_sample
from tests.support.cluster.slurm import SlurmCluster, requires_slurm

pytestmark = [needs_root, requires_slurm]

HOLD_AFTER = 10
# Ray's head detects a dead node within 15 s.
FAST_HEALTH_CHECKS = {
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "4",
}


@pytest.fixture(scope="module")
def get_slurm(faults, reference_outcome):
    """Returns a function that gives the shared cluster, which it replaces once a node is off."""
    network = cluster = None

    def get_running_cluster():
        nonlocal network, cluster
        if cluster is None or not all(host.is_running for host in cluster.hosts.values()):
            if network:
                network.close()
            network = Network(faults.variables)
            cluster = SlurmCluster(network)
        return cluster

    yield get_running_cluster
    if network:
        network.close()


@pytest.fixture
def slurm(get_slurm, faults):
    faults.reset()
    cluster = get_slurm()
    yield cluster
    cluster.cancel_jobs()


@pytest.fixture
def directory(slurm):
    """A working directory on the shared file system, whose name needs quoting in a script."""
    directory = slurm.directory / "work" / "it's 100% #1"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    write_sample(directory)
    return directory


def submit_sample(slurm, directory, *arguments, **options):
    result = slurm.run_cla_sweep(
        directory, "submit", "sample.yaml", "--slurm", *arguments, **options
    )
    return result.stdout.strip()


def get_status(slurm, directory):
    return json.loads(slurm.run_cla_sweep(directory, "status", "sample", "--json").stdout)


def read_log(directory, job_id):
    return (directory / "cla-runs" / "sample" / f"slurm-{job_id}.log").read_text()


def wait_until_held(slurm, faults, job_id, evaluation_count):
    """Fails at once if the job ends instead."""
    wait_until(lambda: len(faults.held) >= evaluation_count or not slurm.is_queued(job_id))
    assert len(faults.held) == evaluation_count, slurm.get_job(job_id)
    return faults.held


def assert_no_leftovers(slurm):
    for name in ("n1", "n2"):
        wait_until(lambda name=name: not slurm.list_job_processes(name))
        assert not list((slurm.hosts[name].home.parent / "tmp").glob("*ray*"))


def test_a_job_on_two_nodes_is_requeued_at_its_time_limit(
    slurm, directory, faults, reference_outcome
):
    sweep_directory = directory / "cla-runs" / "sample"
    packet_counts = [slurm.count_unroutable_packets(name) for name in ("n1", "n2")]
    faults.reset(hold_after=HOLD_AFTER)
    job_id = submit_sample(slurm, directory, "--", "--nodes=2", "--ntasks=3", "--mem=3000")
    (directory / "load.csv").unlink()  # The job needs only the stored sweep.

    held = wait_until_held(slurm, faults, job_id, 3)
    assert sorted(start.host for start in held) == ["n1", "n1", "n2"]
    # Each node's 3,000 MB, less its object store and daemons, and on n1 the driver.
    assert "nodes=2, CPUs=3, memory for evaluations=3,992 MB" in read_log(directory, job_id)
    wait_until(lambda: count_evaluations(sweep_directory) == HOLD_AFTER)
    status = get_status(slurm, directory)
    assert (status["state"], status["slurm_job"]["id"]) == ("running", job_id)
    assert slurm.list_job_processes("n2")

    slurm.run("scontrol", "update", f"JobId={job_id}", "TimeLimit=1")
    wait_until(lambda: slurm.get_job(job_id)["JobState"] not in ("RUNNING", "COMPLETING"))
    assert slurm.get_job(job_id)["Restarts"] == "1", read_log(directory, job_id)
    slurm.run("scontrol", "hold", job_id)
    slurm.run("scontrol", "update", f"JobId={job_id}", "TimeLimit=60")
    assert get_status(slurm, directory)["state"] == "queued"
    faults.release()
    slurm.run("scontrol", "release", job_id)

    assert slurm.wait_for_job(job_id) == ("COMPLETED", "0:0")
    log = read_log(directory, job_id)
    assert "reached its time limit. Requeueing it (1 of 20)" in log
    assert "Traceback" not in log
    assert load_outcome(sweep_directory) == reference_outcome
    assert faults.repeated_keys == {start.key for start in held}
    assert_no_leftovers(slurm)
    assert [slurm.count_unroutable_packets(name) for name in ("n1", "n2")] == packet_counts
    slurm.hosts["n1"].run("bash", "-c", "echo > /dev/udp/10.78.0.1/9", code=1)  # It is counted.
    assert slurm.count_unroutable_packets("n1") > packet_counts[0]


def test_scancel_ends_one_of_two_jobs_on_a_node(slurm, directory, faults, reference_outcome):
    faults.reset(hold_after=0)
    cancelled_id = submit_sample(slurm, directory, "--", "--nodelist=n1")
    command = shlex.join([*CLA_SWEEP, "run", "sample.yaml", "--address", "slurm", "--dir", "own"])
    script_id = slurm.run(
        "sbatch", "--parsable", "--nodelist=n1", f"--chdir={directory}", f"--wrap={command}"
    )
    wait_until_held(slurm, faults, cancelled_id, 2)
    result = slurm.run_cla_sweep(directory, "submit", "sample.yaml", "--slurm", code=2)
    assert f"already has Slurm job {cancelled_id} (RUNNING)" in result.stderr

    slurm.run("scancel", cancelled_id)
    assert slurm.wait_for_job(cancelled_id)[0] == "CANCELLED"
    assert slurm.get_job(cancelled_id)["Restarts"] == "0"
    assert Record(directory / "cla-runs" / "sample").state == "interrupted"
    faults.release()
    assert slurm.wait_for_job(script_id) == ("COMPLETED", "0:0")
    assert load_outcome(directory / "own" / "sample") == reference_outcome
    assert_no_leftovers(slurm)


def test_preemption_requeues_a_bounded_number_of_times(slurm, directory, faults):
    def preempt_job():
        slurm.run("srun", "--partition=urgent", "--nodelist=n1", "--cpus-per-task=4", "true")

    faults.reset(hold_after=0)
    job_id = submit_sample(slurm, directory, "--max-requeues", "1", "--", "--nodelist=n1")
    wait_until_held(slurm, faults, job_id, 1)
    preempt_job()
    wait_until_held(slurm, faults, job_id, 2)
    assert "was preempted. Requeueing it (1 of 1)" in read_log(directory, job_id)
    preempt_job()
    assert slurm.wait_for_job(job_id) == ("PREEMPTED", "1:0")
    assert "has reached its limit of 1 requeues" in read_log(directory, job_id)


def test_a_queued_job_is_reported_and_stopped(slurm, directory):
    job_id = submit_sample(slurm, directory, "--", "--begin=now+1hour")
    status = get_status(slurm, directory)
    assert (status["state"], status["slurm_job"]["reason"]) == ("queued", "BeginTime")
    result = slurm.run_cla_sweep(directory, "delete", "sample", "--yes", code=2)
    assert f"Slurm job {job_id}" in result.stderr

    shutil.copytree(directory / "cla-runs", directory / "copy")
    slurm.run_cla_sweep(directory, "stop", "sample", "--dir", "copy")
    assert slurm.is_queued(job_id)
    slurm.run_cla_sweep(directory, "stop", "sample")
    assert slurm.get_job(job_id)["JobState"] == "CANCELLED"


def test_a_rejected_submission_stores_nothing(slurm, directory):
    for arguments, variables, message in [
        (["--", "--partition=none"], {}, "sbatch: error: invalid partition specified: none"),
        (["--", "--nodez=2"], {}, "unrecognized option '--nodez=2'"),
        ([], {"PATH": str(directory)}, "sbatch: command not found"),
    ]:
        command = ("submit", "sample.yaml", "--slurm", *arguments)
        result = slurm.run_cla_sweep(directory, *command, variables=variables, code=2)
        assert message in result.stderr
        assert "Traceback" not in result.stderr
        assert result.stdout == ""
    assert not (directory / "cla-runs").exists()
    assert not slurm.run("squeue", "--noheader")


def test_a_lost_node_costs_only_its_evaluations(slurm, directory, faults, reference_outcome):
    faults.reset(hold_after=HOLD_AFTER)
    job_id = submit_sample(slurm, directory, "--", "--nodes=2", variables=FAST_HEALTH_CHECKS)
    held = wait_until_held(slurm, faults, job_id, 2)
    slurm.hosts["n2"].power_off()
    slurm.run("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
    faults.release()
    assert slurm.wait_for_job(job_id) == ("COMPLETED", "0:0"), read_log(directory, job_id)
    assert slurm.get_job(job_id)["Restarts"] == "0"
    assert load_outcome(directory / "cla-runs" / "sample") == reference_outcome
    assert faults.repeated_keys == {start.key for start in held if start.host == "n2"}
