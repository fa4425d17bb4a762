"""`/v1/classify` against a plain FastAPI application with the same model, and text search.

The baseline runs transformers' eager fp32 backbone and the same heads, one request at a time on all cores. Serve's own
share is the difference to Morelli's application in one process, without Ray. The three take turns, so that a machine
whose speed drifts favours none.
"""

import argparse
import io
import json
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any
from urllib.parse import quote

import uvicorn
from fastapi import Body, FastAPI
from PIL import Image

from clients import Load, Request, load, serving
from morelli.collection.collection import Collection, column
from morelli.models.answering import answering
from table import Inputs, Row

SECONDS, ROUNDS = 6, 3


def plain_app(collection: Collection) -> FastAPI:
    import torch

    from baselines import EagerSiglip, precision

    versions, backbone, lock, app = answering(collection), EagerSiglip(), threading.Lock(), FastAPI()
    assert versions.main
    head, media = versions.main.load_head(), versions.media and versions.media.load_head()
    names = {classes.attribute: classes.names for classes in versions.main.manifest.classes}

    @app.post("/v1/classify")
    def classify(body: Annotated[bytes, Body(media_type="application/octet-stream")], lower: bool = False) -> Any:
        pixels = backbone.pixels(Image.open(io.BytesIO(body)).convert("RGB"))
        with lock, torch.inference_mode():
            with precision(lower):
                features = backbone(pixels[None]).cpu()
            tasks = dict(zip(names, head.probabilities(features), strict=True))
            medium = media.probabilities(features)[0].tolist() if media else None
        best = {name: task[0].topk(min(5, task.shape[1])) for name, task in tasks.items()}
        return {name: [[names[name][at] for at in b.indices], b.values.tolist()] for name, b in best.items()}, medium

    return app


def without_ray(collection: Collection) -> FastAPI:
    from morelli.serving.access import Access
    from morelli.serving.api import create_api
    from morelli.serving.backends import InProcess
    from morelli.serving.gateway import Gateway

    return create_api(Gateway(collection.store, [collection.name], InProcess(), lambda _: None), Access())


def rows(inputs: Inputs) -> Iterator[Row]:
    works, name = Collection.open(inputs.collection).works("test"), inputs.collection
    images = [("/v1/classify", file.read_bytes()) for file in sorted(inputs.scans.rglob("*.jpg"))[::7]]
    searches: list[Request] = [(f"/v1/search?q={quote(title)}", None) for title in column(works, "title") if title]
    classify = {f"classify at {clients}": (images, clients) for clients in (1, 16)}
    own = classify | {"text search": (searches, 1)}
    loads: dict[tuple[str, str], Load] = defaultdict(Load)

    def put(side: str, url: str, work: Mapping[str, tuple[Sequence[Request], int]]) -> None:
        for what, (requests, clients) in work.items():
            loads[what, side] += load(url, requests, clients, SECONDS)

    with (
        serving(sys.executable, __file__, "plain", name) as (plain, _),
        serving(sys.executable, __file__, "own", name) as (in_process, _),
    ):
        for _ in range(ROUNDS):
            put("without Ray", in_process, own)
            put("plain", plain, {"bf16": ([(f"{path}?lower=true", body) for path, body in images], 1), **classify})
            with serving("morelli", "serve", "--json", "--collection", name) as (url, _):  # Ray is never quite idle
                put("Serve", url, own)
    for (what, side), found in sorted(loads.items()):
        print(f"{what}, {side}: {found}")
    share = loads["bf16", "plain"].seconds_each / loads["classify at 1", "plain"].seconds_each
    for what, (_, clients) in classify.items():
        theirs, ours = (loads[what, side].seconds_each for side in ("plain", "Serve"))
        yield Row("`/v1/classify`", f"900 px, {clients} at once", theirs, ours, theirs * share, of=1)


def main() -> None:
    parser = argparse.ArgumentParser(description="One of the two servers that are not `morelli serve`.")
    parser.add_argument("side", choices=["plain", "own"])
    parser.add_argument("collection")
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    app = (plain_app if arguments.side == "plain" else without_ray)(Collection.open(arguments.collection))
    server = uvicorn.Server(uvicorn.Config(app, port=arguments.port, log_level="error"))

    def announce() -> None:
        while not server.started:
            time.sleep(0.1)
        print(json.dumps({"url": f"http://127.0.0.1:{arguments.port}"}), flush=True)

    threading.Thread(target=announce, daemon=True).start()
    server.run()


if __name__ == "__main__":
    main()
