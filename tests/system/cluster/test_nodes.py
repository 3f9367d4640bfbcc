"""Sweeps on nodes started with the stock `ray start`, each in namespaces of its own."""

import contextlib
import json
import shutil
import sys

import pytest
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

from sweeps.executors.ray.pool import MAX_CRASHES
from tests.support.cluster.faults import wait_until
from tests.support.cluster.hosts import CHECKOUT, CLA_SWEEP, Network, needs_root, wait_for_exit
from tests.support.cluster.sample import count_evaluations, load_outcome, write_sample

pytestmark = needs_root

HOLD_AFTER = 10
# The head notices a dead node within 8 s.
FAST_HEALTH_CHECKS = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
}


class Cluster:
    """A head that runs no evaluations, and workers of one CPU each."""

    def __init__(self, network):
        self.network = network
        self.head = network.add_host("head")
        self.head.start_ray(
            "--head", "--num-cpus=0", "--include-dashboard=false", variables=FAST_HEALTH_CHECKS
        )
        self.address = f"{self.head.ip}:6379"
        self.workers = {}
        self._n_started = 0
        write_sample(self.head.home)

    def add_worker(self, variables=None):
        self._n_started += 1
        host = self.network.add_host(f"worker{self._n_started}")
        host.start_ray(f"--address={self.address}", "--num-cpus=1", variables=variables)
        self.workers[host.name] = host
        return host

    def set_worker_count(self, n_workers):
        while len(self.workers) > n_workers:
            self.workers.popitem()[1].power_off()
        while len(self.workers) < n_workers:
            self.add_worker()
        self.wait_for_node_deaths()

    def wait_for_node_deaths(self):
        """Waits until the head knows of every worker that has been powered off."""
        [log] = self.head.home.parent.glob("tmp/ray/session_2*/logs/gcs_server.out")
        dead_count = self._n_started - len(self.workers)
        wait_until(lambda: log.read_text().count("death reason") >= dead_count)

    def start_sweep(self, name, *, host=None, **options):
        command = ("run", "sample.yaml", "--name", name, "--address", self.address)
        # Or the sweep would copy the results of an earlier test's.
        shutil.rmtree(self.head.home / "cla-runs", ignore_errors=True)
        return (host or self.head).start(*CLA_SWEEP, *command, **options)

    def load_outcome(self, name):
        return load_outcome(self.head.home / "cla-runs" / name)


@pytest.fixture(scope="module")
def get_cluster(faults, reference_outcome):
    """Returns a function that gives the shared cluster, which it replaces once its head is off."""
    current = None

    def get_running_cluster():
        nonlocal current
        if current is None or not current.head.is_running:
            stack.close()
            current = Cluster(stack.enter_context(Network(faults.variables)))
        return current

    with contextlib.ExitStack() as stack:
        yield get_running_cluster


@pytest.fixture
def cluster(get_cluster, faults):
    """A cluster with any number of idle workers, whichever tests have run before."""
    faults.reset()
    cluster = get_cluster()
    cluster.wait_for_node_deaths()
    return cluster


def test_nodes_join_late_and_a_killed_worker_is_retried(cluster, faults, reference_outcome):
    cluster.set_worker_count(0)
    faults.reset(hold_after=HOLD_AFTER)
    sweep = cluster.start_sweep("late")
    assert any("Waiting for a worker node" in line for line in sweep.stderr)
    first = cluster.add_worker()
    faults.wait_until_held(1, sweep)
    second = cluster.add_worker()
    held = faults.wait_until_held(2, sweep)
    assert [start.host for start in held] == [first.name, second.name]

    first.run("kill", "-KILL", held[0].pid)
    faults.release()
    assert "A worker died" in wait_for_exit(sweep).stderr
    assert cluster.load_outcome("late") == reference_outcome
    assert faults.repeated_keys == {held[0].key}
    assert not (first.home / "load.csv").exists()


def test_a_killed_node_costs_only_what_it_was_running(cluster, faults, reference_outcome):
    cluster.set_worker_count(2)
    faults.reset(hold_after=HOLD_AFTER)
    sweep = cluster.start_sweep("node")
    lost, _ = faults.wait_until_held(2, sweep)
    cluster.workers.pop(lost.host).power_off()
    faults.release()
    wait_for_exit(sweep)
    assert cluster.load_outcome("node") == reference_outcome
    assert faults.repeated_keys == {lost.key}


EVALUATE = """
import asyncio, pathlib, sweeps.executors.ray, sweeps.data, sweeps.tasks.forecasting.evaluation
source = sweeps.data.parse_source("sine", pathlib.Path())
series = sweeps.data.load_series(source, steps=99, horizon=1)
with sweeps.executors.ray.open_executor([series], address="auto") as pool:
    task = sweeps.evaluation.request.EvaluationRequest("key", "last_value", {"horizon": 1}, 0, 0)
    print(getattr(asyncio.run(pool.evaluate(task)), "reason", None))
"""


def test_deaths_on_a_failing_machine_do_not_count_against_the_evaluation(cluster, faults):
    cluster.set_worker_count(1)
    [failing] = cluster.workers.values()
    faults.reset(hold_after=0)
    driver = cluster.head.start(sys.executable, "-c", EVALUATE)
    for attempt in range(1, MAX_CRASHES):
        failing.run("kill", "-KILL", faults.wait_until_held(attempt, driver)[-1].pid)
    faults.wait_until_held(MAX_CRASHES, driver)
    cluster.workers.pop(failing.name).power_off()
    cluster.add_worker().run(
        "kill", "-KILL", faults.wait_until_held(MAX_CRASHES + 1, driver)[-1].pid
    )
    faults.release()
    assert wait_for_exit(driver).stdout == "None\n"


def test_a_node_with_other_code_is_refused(cluster, faults, tmp_path):
    for package in ("cla", "sweeps"):
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    with (tmp_path / "sweeps" / "evaluation" / "seeds.py").open("a") as file:
        file.write("EDITED = True\n")
    cluster.set_worker_count(1)
    faults.reset(hold_after=0)  # So that the sweep cannot finish on the other node first.
    mismatched_host = cluster.add_worker(
        {"PYTHONPATH": f"{tmp_path}:{faults.variables['PYTHONPATH']}"}
    )
    message = wait_for_exit(cluster.start_sweep("odd"), code=2).stderr
    cluster.workers.pop(mismatched_host.name).power_off()
    assert f"the node at {mismatched_host.ip} has another version of the code" in message
    assert mismatched_host.name not in {start.host for start in faults.starts}


JOIN = """
import sys, sweeps.executors.ray, sweeps.errors
for address in sys.argv[1:]:
    try:
        with sweeps.executors.ray.open_executor([], address=address):
            print("joined")
    except sweeps.errors.UserError as error:
        print(error)
"""


def test_a_wrong_token_is_refused_and_never_shown(cluster):
    wrong = "f00d" * 16
    result = wait_for_exit(
        cluster.start_sweep("token", variables={"RAY_AUTH_TOKEN": wrong}), code=2
    )
    assert "did not accept this machine's token" in result.stderr
    assert "Traceback" not in result.stderr
    written = [path for path in cluster.head.home.parent.rglob("*") if path.is_file()]
    assert any(path.name == "gcs_server.out" for path in written)
    for token in (wrong, cluster.network.token):
        assert token not in result.stdout + result.stderr
        holders = [path.name for path in written if token.encode() in path.read_bytes()]
        assert set(holders) <= {"auth_token"}


def test_connection_errors_name_their_cause(cluster):
    def connect_from(host, *addresses, before=""):
        command = ("timeout", 30, sys.executable, "-c", before + JOIN, *addresses)
        return host.run(*command).stdout.splitlines()

    laptop = cluster.network.add_host("laptop")
    as_outsider, as_auto, as_closed = connect_from(
        laptop, cluster.address, "auto", f"{cluster.head.ip}:6380"
    )
    assert "is not a node of the Ray cluster" in as_outsider
    assert "no Ray cluster runs on this machine" in as_auto
    assert "no Ray cluster answers" in as_closed
    assert (
        "token"
        in connect_from(cluster.network.add_host("stranger", has_token=False), cluster.address)[0]
    )
    as_newer = "import sys, ray; sys.modules['ray._private.utils'].compute_version_info = "
    as_newer += "lambda: (ray.__version__, '3.99.0')"
    assert "has another Ray or Python" in connect_from(cluster.head, "auto", before=as_newer)[0]
    assert connect_from(cluster.head, "auto", "127.0.0.1:6379") == ["joined", "joined"]


def test_the_head_is_lost_and_an_autoscaling_cluster_resumes(cluster, faults, reference_outcome):
    cluster.set_worker_count(1)
    faults.reset(hold_after=HOLD_AFTER)
    [worker] = cluster.workers.values()
    write_sample(worker.home)
    sweep = cluster.start_sweep("moved", host=worker)
    faults.wait_until_held(1, sweep)
    wait_until(lambda: count_evaluations(worker.home / "cla-runs" / "moved") == HOLD_AFTER, sweep)
    cluster.head.power_off()
    message = wait_for_exit(sweep, code=1).stderr
    assert "head was lost" in message
    assert "resume" in message
    assert "Traceback" not in message
    worker.power_off()
    in_flight = {start.key for start in faults.held}

    head = cluster.network.add_host("new-head")
    _start_autoscaling_head(head)
    shutil.copytree(worker.home / "cla-runs" / "moved", head.home / "cla-runs" / "moved")
    write_sample(head.home)
    sweep = head.start(*CLA_SWEEP, "run", "sample.yaml", "--name", "moved", "--address", "auto")
    # The head has no CPU, so two at once means that the queue brought up two nodes.
    faults.wait_until_held(len(in_flight) + 2, sweep)
    faults.release()
    wait_for_exit(sweep)
    assert load_outcome(head.home / "cla-runs" / "moved") == reference_outcome
    assert faults.repeated_keys == in_flight


def _start_autoscaling_head(host):
    """Runs cluster.yaml's scaling rules on nodes that are local processes."""
    real = yaml.safe_load((CHECKOUT / "cluster.yaml").read_text())
    config = {key: real[key] for key in ("cluster_name", "upscaling_speed", "idle_timeout_minutes")}
    resources = {"CPU": 1, "memory": 2**31, "object_store_memory": 10**8}
    config |= {
        "max_workers": 2,
        "file_mounts": {},
        "cluster_synced_files": [],
        "provider": {
            "type": "external",
            "module": "fake_cloud.Provider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
            "head_node_id": FAKE_HEAD_NODE_ID,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": real["available_node_types"]["head"] | {"max_workers": 0},
            "worker": real["available_node_types"]["worker"]
            | {"max_workers": 2, "resources": resources},
        },
        **{key: [] for key in real if key.endswith("_commands")},
    }
    (host.home / "scaling.yaml").write_text(json.dumps(config))
    host.start_ray(
        *("--head", "--num-cpus=0", "--include-dashboard=false"),
        "--autoscaling-config=~/scaling.yaml",
        variables={
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_FAKE_CLUSTER": "1",
            "RAY_enable_autoscaler_v2": "1",
            "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
            "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
        },
    )
