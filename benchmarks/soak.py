"""Mixed load on `morelli serve`, with bad requests among the good, a promotion, and a killed replica.

    python benchmarks/soak.py SCANS --collection semart --other context@1 [--minutes 10]

Each answer is checked against Python's own for the version that it names. Then come an overload and a killed Api
replica. The promotion is rolled back at the end.
"""

import argparse
import asyncio
import random
import time
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import psutil

import morelli
from clients import serving
from memory import tree_bytes
from morelli.collection.collection import Collection, column
from morelli.models.promotion import Serving

CLIENTS, BURST = 6, 200
BAD = [("/v1/classify", b"not an image", 400), ("/v1/search?q=a&k=0", None, 422), ("/v1/works/none", None, 404)]


class Soak:
    def __init__(self, scans: Path, name: str, other: str) -> None:
        collection = Collection.open(name)
        self.name, self.other, self.counts = name, other, Counter[str]()
        self.files, works = sorted(scans.rglob("*.jpg"))[::60], collection.works("test").slice(0, 40)
        self.predictions = {
            model: morelli.predict(self.files, collection=name, model=model)
            for model in (Serving.of(collection).answers["author"], other)
        }
        self.searches = {title: morelli.search(title, collection=name).results for title in column(works, "title")}
        self.pictures = dict(zip(column(works, "id"), collection.images.read(column(works, "_key")), strict=True))
        self.slowest = 0.0

    async def ask(self, session: aiohttp.ClientSession, chance: random.Random) -> tuple[str, bool]:
        """The kind of request, and whether its answer was right."""
        kind = chance.choices(["classify", "search", "picture", "bad"], [3, 3, 2, 2])[0]
        if kind == "classify":
            at = chance.randrange(len(self.files))
            answer = await (await session.post("/v1/classify", data=self.files[at].read_bytes())).json()
            own = self.predictions[version := answer["versions"]["author"]][at].predictions
            pairs = [(answer["predictions"][name][0], guesses[0]) for name, guesses in own.items()]
            is_right = all(a["label"] == b.label and abs(a["probability"] - b.probability) < 2e-4 for a, b in pairs)
            return f"classify by {version}", is_right and {answer["versions"][name] for name in own} == {version}
        if kind == "search":
            title, expected = chance.choice(list(self.searches.items()))
            found: Any = (await (await session.get("/v1/search", params={"q": title})).json())["results"]
            return kind, [(w["id"], w["score"]) for w in found] == [(w["id"], w["score"]) for w in expected]
        if kind == "picture":
            id, jpeg = chance.choice(list(self.pictures.items()))
            return kind, await (await session.get(f"/v1/works/{quote(id)}/image")).read() == jpeg
        path, body, status = chance.choice(BAD)
        response = await session.request("POST" if body else "GET", path, data=body)
        return kind, response.status == status and "error" in await response.json()

    async def client(self, session: aiohttp.ClientSession, seed: int, end: float) -> None:
        chance = random.Random(seed)
        while (started := time.monotonic()) < end:
            try:
                kind, is_right = await self.ask(session, chance)
                self.counts[kind if is_right else f"WRONG {kind}"] += 1
            except (aiohttp.ClientError, KeyError):  # the latter for an error in place of an answer
                self.counts["LOST"] += 1
            self.slowest = max(self.slowest, time.monotonic() - started)

    async def events(self, server: psutil.Process, seconds: float) -> None:
        for tenth in range(1, 11):
            await asyncio.sleep(seconds / 10)
            print(
                f"{tenth}/10: {await asyncio.to_thread(tree_bytes, server) / 1e9:.2f} GB, {dict(self.counts)}",
                flush=True,
            )
            if tenth == 3:
                await asyncio.to_thread(morelli.promote, self.other, collection=self.name)
            if tenth == 6:
                kill(server, "Backbone")

    async def overload(self, url: str) -> None:
        async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
            posts = (session.post("/v1/classify", data=self.files[0].read_bytes()) for _ in range(BURST))
            found = Counter((each.status, "Retry-After" in each.headers) for each in await asyncio.gather(*posts))
        print(f"{BURST} images at once, by status and whether it has Retry-After: {dict(found)}")
        self.counts["WRONG under overload"] += found.keys() != {(200, False), (503, True)}

    async def run(self, url: str, server: psutil.Process, seconds: float) -> None:
        async with aiohttp.ClientSession(url) as session:
            clients = (self.client(session, seed, time.monotonic() + seconds) for seed in range(CLIENTS))
            await asyncio.gather(self.events(server, seconds), *clients)
            await self.overload(url)
            kill(server, "Api")
            await self.client(session, seed=0, end=time.monotonic() + 30)


def kill(server: psutil.Process, deployment: str) -> None:
    next(p for p in server.children(recursive=True) if f"morelli:{deployment}" in " ".join(p.cmdline())).kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("--collection", required=True)
    parser.add_argument("--other", required=True, help="a version of the served classifier, to promote")
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    soak = Soak(arguments.scans, arguments.collection, arguments.other)
    with serving("morelli", "serve", "--json", "--collection", arguments.collection) as (url, pid):
        asyncio.run(soak.run(url, psutil.Process(pid), 60 * arguments.minutes))
    morelli.rollback(arguments.other, collection=arguments.collection)
    print(f"{soak.counts.total():,} requests: {dict(+soak.counts)}. The slowest took {soak.slowest:.1f} s.")
    raise SystemExit(any(kind.startswith(("WRONG", "LOST")) for kind in +soak.counts))


if __name__ == "__main__":
    main()
