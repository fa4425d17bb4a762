"""A Ray cluster on this machine that listens on loopback and calls nobody. Ray's settings alone do not give that."""

import os
import site
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",  # no such scheme, so even the "stats are off" report stays unsent
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds Ray to loopback on Linux too
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
# Tasks exchange their results through the store, so Ray's default of 30% of memory would lie unused.
OBJECT_STORE_BYTES = 512 * 2**20
# For the cluster's processes, and not for the driver. Their bookkeeping shares a laptop's few cores with the models.
LIGHT_ON_CORES = {
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",  # which the line above would turn on, with ports of its own
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000",
    "RAY_task_events_report_interval_ms": "0",  # they are for the dashboard, which this cluster has not
}


def is_set() -> bool:
    return os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0"


def start_cluster(options: dict[str, Any]) -> None:
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    ray_constants.ENABLE_RAY_CLUSTER = False  # read from the environment at import, which the user may have done
    start_api_server = Node.start_api_server

    def start_without_cloud_probe(node: Node, **arguments: Any) -> None:
        # The head asks cloud metadata addresses where it runs, unless its HOME holds this file. Only it gets that HOME.
        home = Path(tempfile.mkdtemp(prefix="home", dir=node.get_session_dir_path()))
        (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        if (Path.home() / ".ray").exists():
            (home / ".ray").symlink_to(Path.home() / ".ray")  # the cluster's token
        with mock.patch.dict(os.environ, HOME=str(home), PYTHONUSERBASE=site.getuserbase()):
            start_api_server(node, **arguments)

    os.environ.update(added := {name: value for name, value in LIGHT_ON_CORES.items() if name not in os.environ})
    try:
        with mock.patch.object(Node, "start_api_server", start_without_cloud_probe):
            ray.init(address="local", include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES, **options)
    finally:
        for name in added:
            del os.environ[name]


def bind_replica() -> None:
    """Each Serve replica opens a gRPC port on every interface once it is built, and Serve has no setting for that."""
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    def on_loopback(server: Any, address: str) -> Any:
        return add_port_to_grpc_server(server, address.replace("[::]", "127.0.0.1"))

    if is_set():
        setattr(replica, "add_port_to_grpc_server", on_loopback)  # noqa: B010 - the module does not export the name
