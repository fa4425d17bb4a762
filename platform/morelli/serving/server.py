"""`serve`: starting and stopping the Serve application."""

import os
import socket
from dataclasses import dataclass

from morelli import cluster
from morelli.collection.collection import Collection
from morelli.errors import MorelliError
from morelli.models.promotion import answering
from morelli.store.files import StoreRoot

APPLICATION = "morelli"


@dataclass(frozen=True)
class Server:
    url: str

    def stop(self) -> None:
        import ray.serve

        ray.serve.delete(APPLICATION)
        if not ray.serve.status().applications:  # a shared cluster may serve others
            ray.serve.shutdown()


def serve(
    *, collection: str | None = None, store: StoreRoot = None, host: str = "127.0.0.1", port: int = 8000
) -> Server:
    """Serve a collection's promoted models in the background, and return once they answer."""
    opened = Collection.open(collection, store)
    answering(opened)  # refuse before Ray starts
    check_address(host, port)
    cluster.connect()
    import ray.serve

    from morelli.serving.deployment import application

    app = application({"collection": opened.name, "store": opened.store.uri})
    logging_config = {"log_level": "INFO" if os.environ.get("MORELLI_VERBOSE") else "ERROR"}
    ray.serve.start(http_options={"host": host, "port": port}, proxy_location="HeadOnly", logging_config=logging_config)
    ray.serve.run(app, name=APPLICATION, logging_config=logging_config)
    return Server(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


def check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise MorelliError(f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host.") from error
