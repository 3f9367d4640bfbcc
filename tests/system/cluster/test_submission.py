"""`submit` and `pull` on clusters of one node: storage, functions, proxies and the RayJob."""

import json
import math
import re
import shlex
import subprocess
import sys
import time
from typing import NamedTuple

import pytest
import yaml

from sweeps.api import run_inline
from tests.support.cluster.faults import wait_until
from tests.support.cluster.hosts import CHECKOUT, CLA_SWEEP, RAY, Host, Network, needs_root
from tests.support.cluster.sample import count_evaluations, load_outcome, write_sample

pytestmark = needs_root

HOLD_AFTER = 10
MAX_LOSS_SECONDS = 60
UPLOAD_EXPIRY_SECONDS = 30  # Ray's default is 600.
S3_CREDENTIALS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
PART_BYTES = 2**14
CLA_SWEEP_WITH_SMALL_PARTS = (
    *(sys.executable, "-P", "-c"),
    "import sweeps.cli, sweeps.submission.remote as remote;"
    f"remote._PART_BYTES = {PART_BYTES}; sweeps.cli.main()",
)
FUNCTION_SOURCE = """
import random
from centres import CENTRES

def evaluate(config, *, seed, case):
    error = (config["x"] - CENTRES[case]) ** 2 + config.get("penalty", 0.5)
    return {"gain": random.Random(seed).gauss(-error, 0.01), "error": error}
"""
FUNCTION_SPEC = {
    "function": "gain.py:evaluate",
    "cases": ["left", "right"],
    "objective": "gain",
    "direction": "maximize",
    "search": {
        "x": {"low": -1.0, "high": 1.0},
        "kind": ["plain", "penalised"],
        "penalty": {"low": 0.0, "high": 1.0, "when": {"kind": "penalised"}},
    },
    "trials": 8,
}


class Cluster(NamedTuple):
    network: Network
    laptop: Host
    head: Host


def start_head(network, name):
    """Starts a cluster of one node."""
    head = network.add_host(name)
    expiry = {"RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S": UPLOAD_EXPIRY_SECONDS}
    options = ("--head", "--num-cpus=2", f"--dashboard-host={head.ip}")
    head.start_ray(*options, variables=S3_CREDENTIALS | expiry)
    return head


def get_address_option(head):
    return "--address", f"http://{head.ip}:8265"


def start_proxy(cluster, port, *, max_body_bytes=math.inf, bytes_per_second=math.inf):
    """Starts a proxy on the laptop in front of the head, and returns its `--address` option."""
    script = CHECKOUT / "tests" / "support" / "cluster" / "proxy.py"
    arguments = (port, f"{cluster.head.ip}:8265", max_body_bytes, bytes_per_second)
    proxy = cluster.laptop.start(sys.executable, "-P", script, *arguments)
    assert proxy.stdout.readline() == "ready\n"
    return "--address", f"http://127.0.0.1:{port}"


def wait_for_job(cluster, submit_result):
    command = (RAY, "job", "logs", "--follow", submit_result.stdout.strip())
    return cluster.laptop.run(*command, *get_address_option(cluster.head)).stdout


@pytest.fixture(scope="module")
def cluster(faults, reference_outcome):
    with Network(faults.variables) as network:
        laptop = network.add_host("laptop")
        write_sample(laptop.home)
        yield Cluster(network, laptop, start_head(network, "head"))


def test_a_new_cluster_continues_from_the_storage_of_a_lost_head(
    cluster, faults, reference_outcome, tmp_path
):
    network, laptop, new_head = cluster
    silence = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    server = laptop.start(sys.executable, "-m", "moto.server", "-H", laptop.ip, "-p9000", **silence)
    query = f"endpoint_override={laptop.ip}:9000&scheme=http&allow_bucket_creation=true"
    storage = ("--storage", f"s3://bucket/sweeps?{query}")
    submit = (*CLA_SWEEP, "submit", "sample.yaml", *storage)
    faults.reset(hold_after=HOLD_AFTER)
    lost_head = start_head(network, "lost")
    wait_until(lambda: ":9000" in laptop.run("ss", "-ltn").stdout, server)
    result = laptop.run(*submit, *get_address_option(lost_head))
    assert shlex.join(["cla-sweep", "pull", "sample", *storage]) in result.stderr
    held = faults.wait_until_held(2)
    wait_until(lambda: count_evaluations(lost_head.home / "cla-runs" / "sample") == HOLD_AFTER)
    time.sleep(MAX_LOSS_SECONDS)
    lost_head.power_off()

    # Without credentials or a region, the AWS SDK's default is to ask the metadata service.
    # This server allows anonymous reads.
    pull = (*CLA_SWEEP, "pull", "sample", *storage, "--dir", "pulled")
    strace = ("strace", "-f", "--seccomp-bpf", "-e", "connect,sendto", "-o", tmp_path / "calls")
    metadata_service = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": "http://127.0.0.1:9"}
    assert "unfinished" in laptop.run(*strace, *pull, variables=metadata_service).stderr
    pattern = r'htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    assert set(re.findall(pattern, (tmp_path / "calls").read_text())) == {("9000", laptop.ip)}
    assert count_evaluations(laptop.home / "pulled" / "sample") == HOLD_AFTER

    # `--dir` has no copy, so only the storage has the results. A stop backs up the latest ones.
    faults.hold_after(len(faults.starts) + 5)
    laptop.run(*submit, *get_address_option(new_head))
    held += faults.wait_until_held(2)
    wait_until(lambda: count_evaluations(new_head.home / "cla-runs" / "sample") == HOLD_AFTER + 5)
    stop = (*CLA_SWEEP, "stop", *get_address_option(new_head), "--remote-dir", "cla-runs/")
    assert "other is not running" in laptop.run(*stop, "other").stderr
    assert "sample is stopped" in laptop.run(*stop, "sample").stderr
    laptop.run(*pull, variables=S3_CREDENTIALS)
    assert count_evaluations(laptop.home / "pulled" / "sample") == HOLD_AFTER + 5

    faults.release()
    wait_for_job(cluster, laptop.run(*submit, *get_address_option(new_head)))
    laptop.run(*pull, variables=S3_CREDENTIALS)
    assert load_outcome(laptop.home / "pulled" / "sample") == reference_outcome
    assert faults.repeated_keys == {start.key for start in held}


def test_a_function_sweep_is_submitted_extended_and_pulled(cluster):
    laptop, address = cluster.laptop, get_address_option(cluster.head)
    (laptop.home / "centres.py").write_text("CENTRES = {'left': -0.2, 'right': 0.4}")
    (laptop.home / "gain.py").write_text(FUNCTION_SOURCE)
    (spec := laptop.home / "gain.yaml").write_text(json.dumps(FUNCTION_SPEC))
    for options in (["--set", "trials=4"], []):
        wait_for_job(cluster, laptop.run(*CLA_SWEEP, "submit", "gain.yaml", *options, *address))
    laptop.run(*CLA_SWEEP, "pull", "gain", *address)
    expected = load_outcome(run_inline(spec, laptop.home / "local").directory)
    assert load_outcome(laptop.home / "cla-runs" / "gain") == expected


def test_an_upload_outlasts_rays_expiry_time(cluster, faults):
    faults.reset()
    keys = {"model": "last_value", "datasets": ["logistic"], "steps": 5000, "confirm": False}
    (spec := cluster.laptop.home / "slow.yaml").write_text(json.dumps(keys))
    # The upload has three parts, and the first two take as long as the expiry time.
    address = start_proxy(cluster, 8001, bytes_per_second=2 * PART_BYTES / UPLOAD_EXPIRY_SECONDS)
    start_time = time.monotonic()
    result = cluster.laptop.run(*CLA_SWEEP_WITH_SMALL_PARTS, "submit", "slow.yaml", *address)
    assert time.monotonic() - start_time > UPLOAD_EXPIRY_SECONDS
    assert len(list(cluster.head.home.parent.glob("tmp/ray/*_2*/logs/*-cla-upload-*.log"))) >= 2
    wait_for_job(cluster, result)
    expected = load_outcome(run_inline(spec, cluster.laptop.home / "local").directory)
    assert load_outcome(cluster.head.home / "cla-runs" / "slow") == expected


def test_http_413_is_reported_with_its_cause(cluster):
    address = start_proxy(cluster, 8002, max_body_bytes=1000)
    result = cluster.laptop.run(*CLA_SWEEP, "submit", "sample.yaml", *address, code=1)
    assert re.search(r"rejected an upload of [\d,]+ bytes with HTTP 413. A proxy", result.stderr)
    assert "Traceback" not in result.stderr


def test_the_ray_jobs_entrypoint_runs_and_its_sweep_is_pulled(cluster, faults):
    faults.reset()
    _, laptop, head = cluster
    _, config_map, ray_job = yaml.safe_load_all((CHECKOUT / "docs" / "rayjob.yaml").read_text())
    (head.home / "spec").mkdir()
    (head.home / "spec" / "sweep.yaml").write_text(config_map["data"]["sweep.yaml"])
    entrypoint = ray_job["spec"]["entrypoint"].replace(" /", f" {head.variables['HOME']}/")
    overrides = ("steps=200", "trials=2", "confirm=false", "compare=[]")
    command = [*CLA_SWEEP, *entrypoint.split()[1:], *(f"--set={key}" for key in overrides)]
    laptop.run(RAY, "job", "submit", *get_address_option(head), "--", *command)
    remote_directory = ("--remote-dir", "data/cla-runs")
    laptop.run(*CLA_SWEEP, "pull", "example", *get_address_option(head), *remote_directory)
    assert len(load_outcome(laptop.home / "cla-runs" / "example")[0]) == 2
