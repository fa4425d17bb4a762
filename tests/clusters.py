"""Real Ray nodes and a real S3 server, on loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import requests

from helpers import ROOT, free_port, wait_until


def kill_tree(pid):
    root = psutil.Process(pid)
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def processes_named(root, title):
    """Among a node's own processes, those whose title has these words."""
    found = []
    for process in psutil.Process(root.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if title in " ".join(process.cmdline()[:1]) else []
    return found


def submit(*arguments):
    done = subprocess.run(["ray", "job", "submit", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Nodes(ExitStack):
    """A plain `ray start --head` in the repository root, and any further nodes."""

    def __init__(self, cpus, **environment):
        super().__init__()
        folder, port, dashboard = (
            self.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)),
            free_port(),
            free_port(),
        )
        (Path(folder) / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")  # or the head probes for a cloud
        hub = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        self.environment = os.environ | {"HOME": folder, "HF_HOME": hub} | environment
        self.environment.pop("OMP_NUM_THREADS")
        self.addresses = {"RAY_ADDRESS": f"127.0.0.1:{port}", "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}"}
        ports = [f"--port={port}", f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={free_port()}"]
        resources = [f"--num-cpus={cpus}", "--num-gpus=0", f"--object-store-memory={2**29}"]
        options = [f"--temp-dir={folder}", "--include-log-monitor=false", *ports, *resources]
        self.head = self._start(["ray", "start", "--head", "--block", *options])
        wait_until(lambda: (Path(folder) / "ray_current_cluster").exists(), seconds=120)

    def add(self, cpus):
        """As `ray.cluster_utils` does, but in a process of its own. `ray start` joins none on loopback."""
        settings = {"gcs_address": self.addresses["RAY_ADDRESS"], "num_cpus": cpus, "num_gpus": 0}
        settings |= {"object_store_memory": 2**29, "include_log_monitor": False, "dashboard_agent_listen_port": 0}
        script = (
            "import time; from ray._private.node import Node; from ray._private.parameter import RayParams;"
            f"node = Node(RayParams(**{settings}), head=False); time.sleep(86400)"
        )
        return self._start([sys.executable, "-c", script])

    def _start(self, command):
        node = subprocess.Popen(command, cwd=ROOT, env=self.environment, stdout=subprocess.DEVNULL)
        self.callback(node.wait)
        self.callback(kill_tree, node.pid)
        return node


class S3:
    def __init__(self, folder):
        self.folder, self.port = folder, 20_000 + free_port() % 2_000  # SeaweedFS also takes its ports + 10,000
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummydummy",
        }

    def start(self):
        def answers():
            with suppress(requests.ConnectionError):
                return requests.get(self.url).status_code

        self.server = subprocess.Popen(
            [ROOT / "infra/local-s3", self.folder, str(self.port)], stdout=subprocess.DEVNULL
        )
        wait_until(answers, 90)

    def stop(self):
        self.server.kill()
        self.server.wait()


@contextmanager
def local_s3(folder):
    s3 = S3(folder)
    try:
        s3.start()
        yield s3
    finally:
        s3.stop()
