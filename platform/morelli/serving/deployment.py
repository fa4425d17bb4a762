"""The API as a Ray Serve application."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from PIL import Image
from ray import serve

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.collection.images import as_jpeg
from morelli.errors import MorelliError
from morelli.models.answers import Prediction
from morelli.models.promotion import Answering, answering
from morelli.serving.api import create_api
from morelli.serving.predictor import Predictor

if TYPE_CHECKING:
    from fastapi import FastAPI

MAX_BATCH = 8
# No wait: a lone request starts at once, and those that arrive meanwhile form the next batch.
_batched: Callable[..., Any] = serve.batch(max_batch_size=MAX_BATCH, batch_wait_timeout_s=0)


def application(arguments: Mapping[str, Any]) -> serve.Application:
    """Serve what is promoted now. `arguments` may name the `store` and the `collection`."""
    collection = Collection.open(arguments.get("collection"), arguments.get("store"))
    versions = public_versions(collection)
    # It reserves no CPU, so that a laptop which is serving can still train.
    resources = {"num_cpus": 0, "num_gpus": 0.25 if cluster.has_gpus() else 0}
    deployment = serve.deployment(serve.ingress()(Classifier), max_ongoing_requests=2 * MAX_BATCH)
    bound: serve.Application = deployment.options(ray_actor_options=resources).bind(collection.name, versions)
    return bound


def public_versions(collection: Collection) -> Answering:
    served, public = answering(collection), collection.public_attributes
    if versions := Answering({name: v for name, v in served.classifiers.items() if name in public}, served.media):
        return versions
    raise MorelliError(f"All attributes of {collection.name} are private. Ingest it again with --publish COLUMN.")


class Classifier:
    def __init__(self, collection: str, versions: Answering) -> None:
        if cluster.is_loopback_only():
            _bind_replica_to_loopback()
        self.collection = collection
        self.predictor = Predictor(versions)
        self.predictor([as_jpeg(Image.new("RGB", (64, 64)))])  # loads all that the first request would wait for

    def __serve_build_asgi_app__(self) -> "FastAPI":
        return create_api(self.collection, self.predictor.references, self.classify)

    @_batched
    async def classify(self, jpegs: list[bytes], tops: list[int]) -> list[Prediction]:
        answers = await asyncio.to_thread(self.predictor, jpegs, max(tops))
        return [
            answer.model_copy(update={"predictions": {name: best[:top] for name, best in answer.predictions.items()}})
            for answer, top in zip(answers, tops, strict=True)
        ]


def _bind_replica_to_loopback() -> None:
    """Each replica opens a gRPC port on every interface once it is built, and Serve has no setting for that."""
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    def on_loopback(server: Any, address: str) -> Any:
        return add_port_to_grpc_server(server, address.replace("[::]", "127.0.0.1"))

    setattr(replica, "add_port_to_grpc_server", on_loopback)  # noqa: B010 - the module does not export the name
