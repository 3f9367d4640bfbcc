"""The launcher files: Ray's validation of both, and `ray up`, `submit` and `pull` over SSH."""

import json
import os
import shutil
import stat
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
import yaml
from numba.core.caching import UserProvidedCacheLocator
from packaging.specifiers import SpecifierSet
from ray.autoscaler._private.util import prepare_config, validate_config

from cla.decoders.classifier import run_classifier
from cla.kernels.network import run_steps
from tests.support.cluster.faults import wait_until
from tests.support.cluster.hosts import CHECKOUT, CLA_SWEEP, RAY, Network, needs_root
from tests.support.cluster.sample import count_evaluations, load_outcome, write_sample

AWS = CHECKOUT / "cluster.yaml"
ON_PREMISES = CHECKOUT / "docs" / "on-premises.yaml"
ADDRESS = ("--address", "http://127.0.0.1:8265")
HOLD_AFTER = 10


@pytest.mark.parametrize("path", [AWS, ON_PREMISES], ids=lambda path: path.name)
def test_ray_accepts_the_config_and_the_dashboard_binds_loopback(path):
    config = prepare_config(yaml.safe_load(path.read_text()))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    for key in ("head_start_ray_commands", "worker_start_ray_commands"):
        assert "umask 077; " in config[key][-1]
    assert "security_group" not in config["provider"]
    assert all((CHECKOUT / source).exists() for source in config["file_mounts"].values())


def test_the_aws_nodes_are_valid_ec2_requests_with_spot_workers_from_zero():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel
    from botocore.validate import validate_parameters

    ec2 = ServiceModel(Loader().load_service_model("ec2", "service-2"))
    shape = ec2.operation_model("RunInstances").input_shape
    node_types = yaml.safe_load(AWS.read_text())["available_node_types"]
    for node_type in node_types.values():
        validate_parameters(node_type["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape)
        assert node_type["node_config"]["InstanceType"] in shape.members["InstanceType"].enum
    assert node_types["worker"]["min_workers"] == 0
    assert node_types["worker"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_workers_use_the_heads_image_id_and_need_no_ssm_permission(tmp_path):
    config = yaml.safe_load(AWS.read_text())
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config["available_node_types"]))
    # These two are all the programs that the command can find.
    (tmp_path / "sed").symlink_to(shutil.which("sed"))
    (tmp_path / "curl").write_text("#!/bin/sh\necho ami-0abc\n")
    (tmp_path / "curl").chmod(0o755)
    variables = dict.fromkeys(["HOME", "PATH"], str(tmp_path))
    subprocess.run(config["head_start_ray_commands"][0], shell=True, env=variables, check=True)
    node_types = json.loads((tmp_path / "ray_bootstrap_config.yaml").read_text())
    assert node_types["worker"]["node_config"]["ImageId"] == "ami-0abc"


def test_both_files_set_up_nodes_alike():
    aws, on_premises = (yaml.safe_load(path.read_text()) for path in (AWS, ON_PREMISES))
    for key in ("file_mounts", "setup_commands", "worker_start_ray_commands"):
        assert aws[key] == on_premises[key]


@pytest.fixture(scope="module")
def launched_cluster(faults, reference_outcome, tmp_path_factory):
    """A laptop with a tunnel to the head of a cluster that it has brought up, and that head."""
    with Network() as network:
        laptop, head, worker = (
            network.add_host(n, has_token=False) for n in ("laptop", "head", "worker")
        )
        laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
        offline = _prepare_offline_install(tmp_path_factory.mktemp("tools"))
        _link_bytecode(Path(offline["PYTHONPYCACHEPREFIX"]), head.variables["HOME"])
        _link_kernels(Path(offline["NUMBA_CACHE_DIR"]), head.variables["HOME"])
        for host in (head, worker):
            _start_sshd(host, laptop.home / "key", offline | faults.variables)
        key = f"{laptop.variables['HOME']}/key"
        config = _adapt_config(yaml.safe_load(ON_PREMISES.read_text()))
        config["provider"] |= {"head_ip": head.ip, "worker_ips": [worker.ip]}
        config["auth"] = {"ssh_user": "root", "ssh_private_key": key}
        (laptop.home / "cluster.yaml").write_text(json.dumps(config))
        launcher_file = f"{laptop.variables['HOME']}/cluster.yaml"
        laptop.run(
            "env", "-C", CHECKOUT, RAY, "up", "--yes", "--disable-usage-stats", launcher_file
        )
        with laptop.start(RAY, "dashboard", launcher_file) as tunnel:
            wait_until(lambda: ":8265" in laptop.run("ss", "-ltn").stdout, tunnel)
            write_sample(laptop.home)
            yield laptop, head
            laptop.power_off()


def _adapt_config(config):
    """Changes what cannot run here, where many tests share a few cores and there is no network."""
    for key, n_cpus in (("head_start_ray_commands", 0), ("worker_start_ray_commands", 2)):
        stop, start = config[key]
        assert stop == "ray stop"  # It ends processes by name, and these machines are new anyway.
        start = start.replace("umask 077", "umask 022")  # `submit` and `pull` must not rely on it.
        config[key] = [f"{start} --num-cpus={n_cpus} --object-store-memory=100000000"]
    python = f"--python {Path(sys.executable).resolve()}"
    config["setup_commands"] = [
        c.replace("--frozen", f"--frozen {python}") for c in config["setup_commands"]
    ]
    assert "ray stop" not in json.dumps(prepare_config(config))
    return config


def _prepare_offline_install(directory):
    """Returns the settings under which `uv sync` installs from this machine's cache."""

    def read_output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    uv = os.environ.get("UV") or shutil.which("uv") or CHECKOUT / ".uv" / "bin" / "uv"
    shutil.copy(uv, directory)
    return {
        "PATH": f"{directory}:/usr/sbin:/usr/bin:/sbin:/bin",
        "UV_CACHE_DIR": read_output(uv, "cache", "dir"),
        "UV_OFFLINE": "1",
        "UV_LINK_MODE": "symlink",
        # Both nodes have the same paths, so they can share what they compile.
        "UV_COMPILE_BYTECODE": "0",
        "PYTHONPYCACHEPREFIX": str(directory / "bytecode"),
        "NUMBA_CACHE_DIR": str(directory / "kernels"),
    }


def _link_bytecode(prefix, home):
    """Fills the nodes' PYTHONPYCACHEPREFIX from this environment. Python ignores a stale file."""
    library, standard_library = (Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib"))
    project = Path(home, "cla-sweep")
    targets = {library: project / ".venv" / library.relative_to(sys.prefix)}
    targets |= {standard_library: standard_library}
    targets |= {CHECKOUT / name: project / name for name in ("cla", "sweeps", "tracking")}
    for source, target in targets.items():
        for cache in source.glob("**/__pycache__"):
            directory = prefix / target.relative_to("/") / cache.parent.relative_to(source)
            directory.mkdir(parents=True, exist_ok=True)
            for file in cache.glob("*.pyc"):
                (directory / file.name).symlink_to(file)


def _link_kernels(cache_directory, home):
    """Fills the nodes' NUMBA_CACHE_DIR from this checkout, whose sources they have."""
    for entry_point in (run_steps, run_classifier):
        source = Path(entry_point.py_func.__code__.co_filename).relative_to(CHECKOUT)
        name = UserProvidedCacheLocator.get_suitable_cache_subpath(f"{home}/cla-sweep/{source}")
        (cache_directory / name).mkdir(parents=True)
        for file in Path(entry_point.stats.cache_path).glob("*.nb[ic]"):
            (cache_directory / name / file.name).symlink_to(file)


def _start_sshd(host, key, variables):
    home = host.variables["HOME"]
    shutil.copy(key, host.home / "host_key")
    shutil.copy(key.with_suffix(".pub"), host.home / "authorized_keys")
    exports = [f"export {name}={value}\n" for name, value in (host.variables | variables).items()]
    (host.home / ".profile").write_text("".join(exports))
    (host.home / ".bashrc").touch()
    (host.home / "sshd_config").write_text(
        f"HostKey {home}/host_key\nAuthorizedKeysFile {home}/authorized_keys\nStrictModes no\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    # In memory, since deleting an environment's files from a disk can take a minute.
    host.run("sh", "-ec", "mkdir cla-sweep; mount -t tmpfs tmpfs cla-sweep")
    host.run("sh", "-ec", f"mkdir /run/sshd; /usr/sbin/sshd -f {home}/sshd_config")


@needs_root
def test_a_submitted_sweep_is_pulled_stopped_and_resumed(
    launched_cluster, faults, reference_outcome
):
    laptop, head = launched_cluster
    remote_copy, local_copy = (host.home / "cla-runs" / "sample" for host in (head, laptop))
    (laptop.home / "load.csv").chmod(0o600)
    faults.reset(hold_after=HOLD_AFTER)
    submitted = laptop.run(*CLA_SWEEP, "submit", "sample.yaml", *ADDRESS)
    job = submitted.stdout.strip()
    assert f"ray job logs --follow {job}" in submitted.stderr
    assert f"ray job stop {job}" in submitted.stderr
    held = faults.wait_until_held(2)
    wait_until(lambda: count_evaluations(remote_copy) == HOLD_AFTER)
    assert {start.host for start in held} == {"worker"}

    assert "still running" in laptop.run(*CLA_SWEEP, "pull", "sample", *ADDRESS).stderr
    assert count_evaluations(local_copy) == HOLD_AFTER
    [session] = head.home.parent.glob("tmp/ray/session_2*")
    assert not list(session.glob("logs/.*.draft"))
    assert not list(head.home.parent.glob("tmp/**/upload-*.zip"))
    assert not any(path.stat().st_size for path in session.glob("runtime_resources/*/*/data"))
    request, _ = session.glob("runtime_resources/*/*/request.json")
    job_log = session / "logs" / f"job-driver-{job}.log"
    for path in (
        request,
        job_log,
        local_copy,
        *local_copy.rglob("*"),
        remote_copy,
        *remote_copy.rglob("*"),
    ):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    duplicate = laptop.run(*CLA_SWEEP, "submit", "sample.yaml", *ADDRESS, code=2)
    assert "already running" in duplicate.stderr

    laptop.run(RAY, "job", "stop", job, *ADDRESS)
    shutil.rmtree(remote_copy)  # As on a new cluster: only the pulled copy remains.
    faults.release()
    job = laptop.run(*CLA_SWEEP, "submit", "sample.yaml", *ADDRESS).stdout.strip()
    assert "last_value" in laptop.run(RAY, "job", "logs", "--follow", job, *ADDRESS).stdout
    laptop.run(*CLA_SWEEP, "pull", "sample", *ADDRESS)
    assert load_outcome(local_copy) == reference_outcome
    assert faults.repeated_keys == {start.key for start in held}
    laptop.run(*CLA_SWEEP, "export", "sample", "-o", "best.json")
    laptop.run(*CLA_SWEEP, "verify", "best.json")

    changed = ("--set", "seed=1", "--dir", "elsewhere")
    refused = laptop.run(*CLA_SWEEP, "submit", "sample.yaml", *changed, *ADDRESS, code=2)
    assert "on the cluster: sweep 'sample' exists and differs: seed was 0" in refused.stderr


@needs_root
def test_a_users_model_reaches_workers_that_have_none_of_its_files(launched_cluster, faults):
    laptop, head = launched_cluster
    faults.reset()
    (laptop.home / "shifts.py").write_text("SHIFT = 0.0")
    (laptop.home / "own.py").write_text(
        "from shifts import SHIFT\nclass Own:\n    def step(self, value): return value + SHIFT"
    )
    spec = {"datasets": ["sine"], "steps": 99, "model": "own.py:Own", "confirm": False}
    (laptop.home / "own.yaml").write_text(json.dumps(spec))
    job = laptop.run(*CLA_SWEEP, "submit", "own.yaml", *ADDRESS).stdout.strip()
    laptop.run(RAY, "job", "logs", "--follow", job, *ADDRESS)
    assert load_outcome(head.home / "cla-runs" / "own")[2] == [[1.0]]
    assert {start.host for start in faults.starts} == {"worker"}


@needs_root
def test_the_launched_cluster_needs_its_token_and_hides_its_dashboard(launched_cluster):
    laptop, head = launched_cluster
    wrong_token = {"RAY_AUTH_TOKEN": "f00d" * 16}
    message = laptop.run(*CLA_SWEEP, "pull", "x", *ADDRESS, variables=wrong_token, code=2).stderr
    assert "did not accept this machine's token" in message
    assert "f00d" not in message
    message = laptop.run(*CLA_SWEEP, "pull", "x", "--address", f"{head.ip}:8265", code=2).stderr
    assert "no Ray dashboard answers" in message


@needs_root
def test_a_sweep_name_is_not_interpreted_by_the_heads_shell(launched_cluster):
    laptop, head = launched_cluster
    name = "x'; touch ~/hit; '$(touch ~/hit)"
    message = laptop.run(*CLA_SWEEP, "pull", name, *ADDRESS, code=2).stderr
    assert "on the cluster: " in message
    assert not (head.home / "hit").exists()


def test_every_python_that_we_allow_gets_the_same_libraries_and_ray():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    packages = tomllib.loads((CHECKOUT / "uv.lock").read_text())["package"]
    assert len({package["name"] for package in packages}) == len(packages)
    [wheels] = [repr(package["wheels"]) for package in packages if package["name"] == "ray"]
    allowed = list(SpecifierSet(project["requires-python"]).filter(f"3.{n}" for n in range(30)))
    assert all(f"cp{version.replace('.', '')}" in wheels for version in allowed)
    assert (CHECKOUT / ".python-version").read_text().strip() in allowed
    assert "./.python-version" in yaml.safe_load(AWS.read_text())["file_mounts"].values()
