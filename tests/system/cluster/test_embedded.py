"""Ray as `cla-sweep run` starts it by default, each time in a process of its own."""

import contextlib
import ipaddress
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from sweeps.record import Record
from tests.support.cluster.faults import wait_until
from tests.support.cluster.hosts import CHECKOUT, CLA_SWEEP, Network, needs_root, wait_for_exit
from tests.support.cluster.sample import count_evaluations, load_outcome, write_sample


@pytest.fixture
def temp_directory():
    with tempfile.TemporaryDirectory(
        dir="/tmp", prefix=""
    ) as directory:  # Short enough for Ray's sockets.
        yield Path(directory)


def start_process(*command, directory, **variables):
    return subprocess.Popen(
        command,
        cwd=directory,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def list_processes_in(directory):
    """Returns the living processes that descend from one started in this working directory."""
    processes = []
    for other in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if other.cwd() == str(directory):
                processes.append(other)
    return processes


def test_sigkill_and_sigint_leave_no_process_and_keep_the_outcome(
    tmp_path, temp_directory, faults, reference_outcome
):
    def run(**variables):
        command = (*CLA_SWEEP, "run", "sample.yaml", "--workers", "2")
        return start_process(
            *command, directory=tmp_path, TMPDIR=temp_directory, **faults.variables, **variables
        )

    def run_and_hold(n_more):
        n_before = count_evaluations(directory) if directory.exists() else 0
        faults.hold_after(len(faults.starts) + n_more)
        driver = run(CLA_TEST_USE_MLFLOW=1)  # Its process must not survive either.
        in_flight.update(start.key for start in faults.wait_until_held(2, driver))
        wait_until(lambda: count_evaluations(directory) == n_before + n_more, driver)
        assert len(list_processes_in(tmp_path)) > 3
        return driver

    write_sample(tmp_path)
    directory, in_flight = tmp_path / "cla-runs" / "sample", set()
    faults.reset()

    driver = run_and_hold(8)
    driver.kill()
    wait_for_exit(driver, code=-signal.SIGKILL)
    wait_until(lambda: not list_processes_in(tmp_path))
    assert list(temp_directory.glob("cla-ray-*"))

    driver = run_and_hold(8)
    os.killpg(driver.pid, signal.SIGINT)
    stopped = wait_for_exit(driver, code=130)
    assert stopped.stderr.endswith("Stopped. The same command resumes.\n")
    assert "Traceback" not in stopped.stderr
    wait_until(lambda: not list_processes_in(tmp_path))

    faults.release()
    driver = run()
    wait_for_exit(driver)
    wait_until(lambda: not list_processes_in(tmp_path))
    assert not list(temp_directory.glob("*ray*"))
    assert load_outcome(directory) == reference_outcome
    assert faults.repeated_keys == in_flight


def test_configs_that_crash_or_never_end_fail_their_trials_alone(
    tmp_path, faults, reference_outcome
):
    """Compiling outlasts both attempts' timeouts, but must not count."""
    keys = {"search": {"n_ar": [9, 10, 11]}, "sampler": "grid", "trials": 3, "seeds": 1}
    write_sample(tmp_path, datasets=["sine"], timeout=2, confirm=False, **keys)
    faults.reset(crash={"n_ar": 9}, hang={"n_ar": 10})
    variables = faults.variables | {"CLA_TEST_COMPILE_SECONDS": 4.5}
    result = wait_for_exit(
        start_process(*CLA_SWEEP, "run", "sample.yaml", directory=tmp_path, **variables)
    )
    assert result.stderr.count("Compiling the kernels") == faults.compilation_count == 1
    record = Record(tmp_path / "cla-runs" / "sample")
    trials = {trial.params["n_ar"]: trial for trial in record.list_trials()}
    assert [trials[n_ar].state for n_ar in (9, 10, 11)] == ["failed", "failed", "complete"]
    assert "crashed" in trials[9].failure
    assert "timed out" in trials[10].failure
    assert record.confirmation.measured[0].params["n_ar"] == 11


START_TWICE_SCRIPT = """
import asyncio, os, signal, ray
from ray._raylet import AuthenticationTokenLoader, get_authentication_mode
from sweeps.executors.ray import embedded_ray, open_executor
from sweeps.errors import SweepError
from sweeps.evaluation.request import EvaluationRequest

def settings():
    token = AuthenticationTokenLoader.instance().get_raw_token(ignore_auth_mode=True)
    return dict(os.environ), signal.getsignal(signal.SIGTERM), get_authentication_mode(), token

before = settings()
with embedded_ray(3):
    assert dict(os.environ) == before[0] and ray.cluster_resources()["CPU"] == 3
    there = ray.get(ray.remote(lambda: dict(os.environ)).remote())
    assert there["RAY_AUTH_MODE"] == "token" and len(there["RAY_AUTH_TOKEN"]) == 64
assert settings() == before and not ray.is_initialized()
with open_executor([None], workers=1) as pool:
    try:
        asyncio.run(pool.evaluate(EvaluationRequest("key", "cla", {}, 0, 0, memory_bytes=2**45)))
    except SweepError as error:
        print(error)
assert settings() == before
"""


def test_ray_starts_twice_silently_and_restores_process_state(tmp_path, reference_outcome):
    home, long_temp = tmp_path / "home", tmp_path / ("t" * 80)
    home.mkdir()
    long_temp.mkdir()
    variables = {
        "HOME": home,
        "TMPDIR": long_temp,
        "RAY_AUTH_MODE": "disabled",
        "RAY_AUTH_TOKEN": "mine",
        "RAY_ADDRESS": "127.0.0.1:9",
    }
    result = wait_for_exit(
        start_process(sys.executable, "-c", START_TWICE_SCRIPT, directory=tmp_path, **variables)
    )
    assert result.stderr == ""
    assert re.fullmatch("an evaluation needs .* resume on a larger machine\n", result.stdout)
    assert not list(home.iterdir())


PROXY_SCRIPT = """
import socket
with socket.create_server(("127.0.0.1", 3128)) as server:
    print("ready", flush=True)
    while True:
        with server.accept()[0] as client:
            print(client.recv(200).split(b"\\r")[0].decode(), flush=True)
"""


@needs_root
def test_all_network_calls_use_loopback(tmp_path, reference_outcome):
    names = ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy")
    proxies = {n: "http://127.0.0.1:3128" for name in names for n in (name, name.upper())}
    calls = tmp_path / "calls"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "connect,sendto,sendmsg,sendmmsg,bind"]
    with Network() as network:
        host = network.add_isolated_host("alone")
        write_sample(host.home)
        recorder = host.start(sys.executable, "-c", PROXY_SCRIPT)
        assert recorder.stdout.readline() == "ready\n"
        host.run(*strace, "-o", calls, *CLA_SWEEP, "run", "sample.yaml", variables=proxies)
        assert load_outcome(host.home / "cla-runs" / "sample") == reference_outcome
        control = "import requests; requests.get('http://127.0.0.1:9/control')"
        host.run(sys.executable, "-c", control, variables=proxies, code=1)
    assert recorder.communicate()[0] == "GET http://127.0.0.1:9/control HTTP/1.1\n"

    pattern = r'(\w+)\(.*port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    used = set(re.findall(pattern, calls.read_text()))
    assert {"bind", "connect"} <= {call for call, _, _ in used}
    assert not {(call, port, ip) for call, port, ip in used if not _is_loopback(ip) or port == "53"}


@pytest.fixture(scope="module")
def exposure():
    """What the embedded Ray exposes on a machine with a network address."""
    with Network() as network:
        script = CHECKOUT / "tests" / "support" / "cluster" / "listeners.py"
        return json.loads(network.add_host("desk").run(sys.executable, "-P", script).stdout)


@needs_root
def test_a_machine_with_a_network_address_still_listens_on_loopback_alone(exposure):
    hosts = [line.split()[4].rpartition(":")[0].strip("[]") for line in exposure["sockets"]]
    assert len(hosts) >= 3
    assert all(map(_is_loopback, hosts)), hosts


@needs_root
def test_every_listener_requires_the_token(exposure):
    assert len(exposure["listeners"]) == len(exposure["sockets"])
    for listener in exposure["listeners"]:
        assert [*listener["no_token"].values()] in (["UNAUTHENTICATED"], [401]), listener
        assert [*listener["wrong_token"].values()] in (["UNAUTHENTICATED"], [403]), listener
    assert [*exposure["gcs_with_token"].values()] == ["OK"]
    assert not exposure["is_token_in_argv"]


@needs_root
def test_logs_sockets_and_spilled_objects_are_private(exposure):
    assert exposure["temp_directory_mode"] == 0o700
    for path in exposure["private_paths"]:
        assert Path(path).is_relative_to(exposure["temp_directory"])
    assert exposure["shared_memory_files"] == []


def _is_loopback(text):
    return text != "*" and ipaddress.ip_address(text.removeprefix("::ffff:")).is_loopback


THREADS_SCRIPT = """
import gc, threading, sweeps
from concurrent.futures import ThreadPoolExecutor
from sweeps.executors.ray.pool import RayExecutor

def run(name):
    spec = {"datasets": ["sine"], "steps": 200, "model": "lookup", "search": {}, "confirm": False}
    return sweeps.run(spec, name=name, compare=[], quiet=True).record.state

# What an earlier session left is collected at the worst moment.
gc.disable()
submit = RayExecutor._submit_task
RayExecutor._submit_task = lambda *args: [gc.collect(), print(args[0].capacity), submit(*args)][-1]
run("first")
with ThreadPoolExecutor(2) as threads:
    print(*threads.map(run, ["second", "third"]))
"""


def test_threaded_sweeps_use_the_allowed_cpus_and_ignore_a_local_sweeps_package(
    tmp_path, faults, reference_outcome
):
    (tmp_path / "sweeps").mkdir()
    (tmp_path / "sweeps" / "__init__.py").write_text("raise ImportError('mine')")
    one_cpu = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    # Ray's default object store, 30% of the memory, must not be mapped into this address space.
    limited = ("prlimit", f"--as={4 * 2**30}")
    command = (*one_cpu, *limited, sys.executable, "-P", "-c", THREADS_SCRIPT)
    result = wait_for_exit(
        start_process(*command, directory=tmp_path, PYTHONPATH=faults.variables["PYTHONPATH"])
    )
    *capacities, states = result.stdout.splitlines()
    assert (set(capacities), states) == ({"1"}, "finished finished")


def test_ray_startup_failure_prints_one_message_and_cleans_up(tmp_path):
    command = (*CLA_SWEEP, "run", "quickstart")
    result = wait_for_exit(
        start_process(*command, directory=tmp_path, RAY_gcs_server_port_wait_time_s=0), code=1
    )
    assert result.stderr.splitlines()[-1].startswith("cla-sweep: Ray did not start")
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())
    wait_until(lambda: not list_processes_in(tmp_path))


def test_an_address_space_too_small_for_ray_is_named(tmp_path, reference_outcome):
    command = ("prlimit", f"--as={1536 * 2**20}", *CLA_SWEEP, "run", "quickstart")
    result = wait_for_exit(
        start_process(*command, directory=tmp_path, OPENBLAS_NUM_THREADS=1), code=1
    )
    assert re.fullmatch(
        r"cla-sweep: `ulimit -v` limits .* to 1,536 MB, but Ray needs .*--workers 0",
        result.stderr.splitlines()[-1],
    )
    assert not list(tmp_path.iterdir())
