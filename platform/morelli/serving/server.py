"""`serve`: starting and stopping the Serve application."""

import os
import socket
from dataclasses import dataclass, field
from typing import Any

from morelli import cluster
from morelli.errors import MorelliError
from morelli.serving.access import Access
from morelli.serving.releases import check_servable
from morelli.store.files import Store, StoreRoot

APPLICATION = "morelli"


@dataclass(frozen=True)
class Server:
    url: str
    _handle: Any = field(repr=False)

    def log(self) -> list[str]:
        """The lines since the last call: one for each request, and for each change in what is served."""
        from ray.exceptions import RayActorError
        from ray.serve.exceptions import RayServeException

        try:
            return list(self._handle.new_lines.remote().result())
        except (RayActorError, RayServeException):  # it is starting again, or too busy
            return []

    def stop(self) -> None:
        _stop()


def _stop() -> None:
    import ray.serve

    if ray.serve.status().applications.keys() - {APPLICATION}:  # a shared cluster may serve others
        ray.serve.delete(APPLICATION)
    else:
        ray.serve.shutdown()


def serve(
    *,
    collection: str | None = None,
    store: StoreRoot = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    public: bool = False,
    device: cluster.Device = "auto",
) -> Server:
    """Serve one collection, or all, in the background, and return once they answer."""
    root = Store.at(store)
    check_servable(root, collection)  # before Ray starts
    check_address(host, port, Access.of(api_key, public))
    os.environ.setdefault("RAY_worker_niceness", "0")  # or the browser that is waiting would go first
    cluster.connect()
    import ray.serve

    from morelli.serving.deployment import Arguments, bind

    cluster.quieten()
    app = bind(Arguments(collection=collection, store=root.uri, public=public, device=device), api_key)
    logs = {"log_level": "INFO" if cluster.is_verbose() else "ERROR", "enable_access_log": False}
    ray.serve.start(http_options={"host": host, "port": port}, proxy_location="HeadOnly", logging_config=logs)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    try:
        return Server(url, ray.serve.run(app, name=APPLICATION))
    except BaseException as error:
        status = ray.serve.status().applications.get(APPLICATION)
        _stop()  # or it would go on trying, on a cluster that outlives this process
        if not isinstance(error, RuntimeError):
            raise
        parts = status.deployments.values() if status else ()
        cause = next((part.message for part in parts if part.status == "DEPLOY_FAILED"), str(error))
        raise MorelliError(f"The server did not start: {cause.strip().splitlines()[-1]}") from error


def check_address(host: str, port: int, access: Access) -> None:
    access.check_host(host)
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise MorelliError(f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host.") from error
