"""HTTP load on loopback, and the servers to put it on."""

import asyncio
import itertools
import json
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import aiohttp
import numpy as np

Request = tuple[str, bytes | None]  # a path, and a body to post


@dataclass(frozen=True)
class Load:
    latencies: Sequence[float] = ()
    seconds: float = 0

    def __add__(self, other: "Load") -> "Load":
        return Load([*self.latencies, *other.latencies], self.seconds + other.seconds)

    @property
    def seconds_each(self) -> float:
        return self.seconds / len(self.latencies)

    def ms(self, percentile: float) -> float:
        return float(1000 * np.percentile(self.latencies, percentile))

    def __str__(self) -> str:
        percentiles = ", ".join(f"p{each} {self.ms(each):.0f} ms" for each in (50, 95, 99))
        return f"{len(self.latencies)} requests, {1 / self.seconds_each:.2f} a second, {percentiles}"


def load(url: str, requests: Sequence[Request], clients: int, seconds: float) -> Load:
    """Each client sends its next request when it has its answer. Any but a 200 ends the run."""
    latencies, turns = list[float](), itertools.cycle(requests)

    async def client(session: aiohttp.ClientSession, end: float) -> None:
        while (started := time.perf_counter()) < end:
            path, body = next(turns)
            async with session.request("POST" if body else "GET", url + path, data=body) as response:
                response.raise_for_status()
                await response.read()
            latencies.append(time.perf_counter() - started)

    async def run() -> float:
        async with aiohttp.ClientSession() as session:
            await client(session, time.perf_counter() + 1)
            latencies.clear()
            started = time.perf_counter()
            await asyncio.gather(*(client(session, started + seconds) for _ in range(clients)))
            return time.perf_counter() - started

    return Load(latencies, asyncio.run(run()))


@contextmanager
def serving(*command: str) -> Iterator[tuple[str, int]]:
    """The address and the process id of a server that takes --port and prints its `url` as JSON once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            yield json.loads(server.stdout.readline())["url"], server.pid
        finally:
            server.send_signal(signal.SIGTERM)
