"""What needs a cluster of its own: the one that Morelli starts, and one with logical GPUs."""

import ipaddress
import json
import os
import shutil
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from clusters import local_s3
from helpers import ROOT, free_port

pytestmark = pytest.mark.ray


def python(script, **environment):
    return subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True)


def test_a_cluster_that_morelli_starts_listens_on_loopback_and_calls_nobody(built, tmp_path):
    """Nothing here is set up for it: an empty home and none of Ray's settings. A proxy records any call."""
    calls, addresses = [], set()

    class Recorder(socketserver.StreamRequestHandler):
        def handle(self):
            calls.append(self.rfile.readline())

    script = f"""
import morelli, requests
morelli.train("mtl", recipe="tiny", epochs=3, workers=2)
print(requests.get(morelli.serve(port={free_port()}).url + "/healthz").json()["status"])
"""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Recorder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        with python(script, PATH=os.environ["PATH"], HOME=str(tmp_path), MORELLI_STORE=str(built), **proxies) as run:
            while run.poll() is None:
                with suppress(psutil.Error):
                    own = {run.pid, *(child.pid for child in psutil.Process(run.pid).children(recursive=True))}
                    sockets = [s for s in psutil.net_connections("tcp") if s.pid in own]
                    addresses |= {address.ip for s in sockets for address in (s.laddr, s.raddr) if address}
                time.sleep(0.7)
            assert run.stdout.read().split()[-1] == "ok"
        proxy.shutdown()
    assert {ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses} == {True}
    assert calls == []


def test_with_logical_gpus_each_worker_gets_its_own():
    script = """
import json, os, ray, tempfile
from morelli import MorelliError, loopback
loopback.start_cluster({"num_gpus": 2})
import ray.train.collective
from ray.train.torch import TorchConfig, TorchTrainer
from morelli.training.distributed import scaling
from morelli.training.placement import place

folder = tempfile.mkdtemp()
def worker():
    with open(f"{folder}/{ray.train.get_context().get_world_rank()}.json", "w") as file:
        json.dump([int(gpu) for gpu in ray.get_gpu_ids()], file)

options = {"torch_config": TorchConfig(backend="gloo"), "run_config": ray.train.RunConfig(storage_path=folder)}
TorchTrainer(worker, scaling_config=scaling(place(None, "auto", batch_size=28)), **options).fit()
try:
    place(3, "auto", batch_size=28)
except MorelliError as error:
    print(json.dumps([sorted(json.load(open(f"{folder}/{rank}.json")) for rank in (0, 1)), str(error)]))
"""
    with python(script, **os.environ) as run:
        gpus, refusal = json.loads(run.stdout.read().splitlines()[-1])
    assert gpus == [[0], [1]]
    assert "more than the cluster's 2 GPUs" in refusal


@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS (weed) is not on PATH")
def test_a_zip_and_the_store_on_s3(painted, tmp_path):
    archive = shutil.make_archive(tmp_path / "art", "zip", painted)
    script = f"""
import conftest, morelli, pytest, s3fs
from concurrent.futures import ThreadPoolExecutor
conftest.run_without_ray(pytest.MonkeyPatch())  # the tests on three nodes have both
s3 = s3fs.S3FileSystem()
s3.mkdir("museum")
s3.put({archive!r}, "museum/art.zip")
s3.put({str(painted)!r}, "museum/art", recursive=True)
built = morelli.build("s3://museum/art.zip", "art", recipe="tiny", epochs=2, search=False, report=False)
again = morelli.ingest("s3://museum/art/catalog.csv", "folder")
[answer] = morelli.predict("s3://museum/art/images/000.jpg", collection="art")
morelli.train("retrieval", recipe="tiny", method="cca", collection="art")
morelli.index(collection="art")
assert morelli.search("000", collection="art").results[0]["id"] == "images/000.jpg"
count = morelli.store.files.Store.at() / "count"
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda n: count.update(lambda old: (old or b"") + bytes([n])), range(12)))
assert sorted(count.read()) == list(range(12))
assert morelli.clean(yes=True).items == []
claim = morelli.store.files.Store.at() / "claim"
print(built.works, again.works, answer.predictions["school"][0].label, claim.claim(), claim.claim())
"""
    with local_s3(tmp_path / "s3") as s3:
        environment = (
            os.environ | s3.settings | {"MORELLI_STORE": "s3://museum/store", "PYTHONPATH": str(ROOT / "tests")}
        )
        with python(script, **environment) as run:
            assert run.stdout.read().split()[-5:] == ["150", "150", "Northern", "True", "False"]
        wrong = environment | {"AWS_SECRET_ACCESS_KEY": "hunter2"}
        refused = subprocess.run(["morelli", "models"], env=wrong, capture_output=True, text=True)
    assert (refused.returncode, "AWS credentials" in refused.stderr, "hunter2" in refused.stderr) == (2, True, False)
