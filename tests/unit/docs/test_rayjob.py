"""The KubeRay manifest. tests/system/cluster/test_submission.py runs its entry point."""

import os
import shlex
from importlib import metadata
from pathlib import Path, PurePosixPath

import jsonschema
import pytest
import yaml

from tests.support.paths import CHECKOUT

CRD_VARIABLE = "KUBERAY_RAYJOB_CRD"
CLAIM, CONFIG_MAP, RAY_JOB = yaml.safe_load_all((CHECKOUT / "docs" / "rayjob.yaml").read_text())


def test_the_entrypoint_reads_the_config_map_and_writes_to_the_claim():
    cluster = RAY_JOB["spec"]["rayClusterSpec"]
    pod = cluster["headGroupSpec"]["template"]["spec"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {
        PurePosixPath(mount["mountPath"]): volumes[mount["name"]]
        for mount in pod["containers"][0]["volumeMounts"]
    }
    arguments = shlex.split(RAY_JOB["spec"]["entrypoint"])
    spec_path = PurePosixPath(arguments[2])
    runs_directory = PurePosixPath(arguments[arguments.index("--dir") + 1])
    assert mounts[spec_path.parent]["configMap"]["name"] == CONFIG_MAP["metadata"]["name"]
    assert spec_path.name in CONFIG_MAP["data"]
    claim_name = mounts[runs_directory.parent]["persistentVolumeClaim"]["claimName"]
    assert claim_name == CLAIM["metadata"]["name"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == metadata.version("ray").split(".")[:2]


def forbid_unknown_fields(schema):
    """Adds to a structural schema the strict field validation that `kubectl apply` requests."""
    if properties := schema.get("properties"):
        schema["additionalProperties"] = False
        for child in properties.values():
            forbid_unknown_fields(child)
    if "items" in schema:
        forbid_unknown_fields(schema["items"])


@pytest.mark.skipif(
    CRD_VARIABLE not in os.environ,
    reason=f"{CRD_VARIABLE} must be the path of KubeRay's ray.io_rayjobs.yaml",
)
def test_the_ray_job_conforms_to_the_published_schema():
    definition = yaml.load(Path(os.environ[CRD_VARIABLE]).read_text(), yaml.CSafeLoader)["spec"]
    versions = {f"{definition['group']}/{v['name']}": v for v in definition["versions"]}
    schema = versions[RAY_JOB["apiVersion"]]["schema"]["openAPIV3Schema"]
    forbid_unknown_fields(schema)
    validator = jsonschema.Draft4Validator(schema)
    assert RAY_JOB["kind"] == definition["names"]["kind"]
    validator.validate(RAY_JOB)
    assert not validator.is_valid(RAY_JOB | {"spec": RAY_JOB["spec"] | {"backofLimit": 1}})
