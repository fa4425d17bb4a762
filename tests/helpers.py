import csv
import io
import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the real data in ../shared is absent")


def picture(seed=0, size=(96, 64)):
    """Smooth colour fields, unlike those of any other seed."""
    cells = np.random.default_rng(seed).integers(30, 226, (6, 6, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def save_pictures(folder, names, first_seed=0):
    for seed, name in enumerate(names, start=first_seed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(picture(seed)))


def read_rows(path, **dialect):
    with open(path, newline="", encoding=dialect.pop("encoding", "utf-8-sig")) as file:
        return list(csv.DictReader(file, **dialect))


def write_rows(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def command(*arguments):
    """Run the real command, and return its JSON."""
    done = subprocess.run(["morelli", *map(str, arguments), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def application(store=None, access=None, log=lambda line: None, **options):
    """The API and the page, with their three parts in this process."""
    from morelli.serving.access import Access
    from morelli.serving.api import create_api
    from morelli.serving.backends import InProcess
    from morelli.serving.gateway import Gateway
    from morelli.store.files import Store

    return create_api(Gateway(Store.at(store), [], InProcess(), log), access or Access(), **options)


@contextmanager
def running(app):
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, port=free_port(), log_level="error"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started, 120)
        yield f"http://127.0.0.1:{server.config.port}"
    finally:
        server.should_exit = True
        thread.join()
