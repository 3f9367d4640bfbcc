"""As a script, starts the embedded Ray and prints as JSON what it exposes to other accounts.

It connects only to the ports of its own process and of that process's descendants.
"""

import http.client
import json
import os
import stat
import subprocess
from pathlib import Path

import grpc
import psutil
import ray

from sweeps.executors.ray import embedded_ray

# One method of each service that Ray's daemons and workers offer.
GRPC_METHODS = [
    "InternalKVGcsService/InternalKVKeys",
    "NodeManagerService/GetSystemConfig",
    "CoreWorkerService/GetCoreWorkerStats",
    "ObjectManagerService/Pull",
]


def call_grpc_methods(port, token):
    """Returns the status of each method that the port serves."""
    statuses = {}
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        for method in GRPC_METHODS:
            try:
                channel.unary_unary(f"/ray.rpc.{method}")(b"", timeout=30, metadata=metadata)
                statuses[method] = "OK"
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    statuses[method] = error.code().name
    return statuses


def call_runtime_env_agent(port, token):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    connection.request("POST", "/get_runtime_envs_info", headers=headers)
    return {"get_runtime_envs_info": connection.getresponse().status}


def describe_exposure():
    token = ray.get(ray.remote(lambda: os.environ["RAY_AUTH_TOKEN"]).remote())
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listeners = []
    for process in processes:
        is_http = "RuntimeEnvAgent" in process.name()
        call = call_runtime_env_agent if is_http else call_grpc_methods
        for connection in process.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN:
                port = connection.laddr.port
                listeners.append({"no_token": call(port, None), "wrong_token": call(port, "f00d")})
    gcs_port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    node = ray._private.worker.global_worker.node
    [temp_directory] = [
        path for path in Path(node.get_session_dir_path()).parents if path.match("cla-ray-*")
    ]
    spilling = json.loads(node._object_spilling_config)["params"]["directory_path"]
    socket_table = ["ss", "--listening", "--tcp", "--udp", "--numeric", "--no-header"]
    return {
        "sockets": subprocess.check_output(socket_table, text=True).splitlines(),
        "listeners": listeners,
        "gcs_with_token": call_grpc_methods(gcs_port, token),
        "is_token_in_argv": any(token in " ".join(process.cmdline()) for process in processes),
        "temp_directory": str(temp_directory),
        "temp_directory_mode": stat.S_IMODE(temp_directory.stat().st_mode),
        "private_paths": [
            *(node.get_logs_dir_path(), node.raylet_socket_name, node.plasma_store_socket_name),
            spilling,
        ],
        "shared_memory_files": [path.name for path in Path("/dev/shm").iterdir()],
    }


if __name__ == "__main__":
    with embedded_ray(1):
        print(json.dumps(describe_exposure()))
