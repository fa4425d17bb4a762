"""The Ray Serve application: the API in front of three deployments that each scale on their own."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field
from ray import serve

from morelli import cluster
from morelli.collection.collection import collection_names
from morelli.serving.access import Access
from morelli.serving.front import MOST_PENDING
from morelli.serving.releases import check_servable
from morelli.serving.replicas import MAX_BATCH, Api, Backbone, Index, TextEncoder
from morelli.store.files import Store
from morelli.store.manifest import Record

# The replicas do their own work in threads, so Serve need not, and each call is a few milliseconds quicker.
_QUICK_CALLS = {
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
}
_ACTOR: dict[str, Any] = {"num_cpus": 0, "runtime_env": {"env_vars": _QUICK_CALLS}}


class Arguments(Record):
    store: str | None = None
    collection: str | None = None  # by default, all
    public: bool = False
    device: cluster.Device = "auto"
    most_pending: int = Field(MOST_PENDING, ge=1)


def application(arguments: Mapping[str, Any]) -> serve.Application:
    """For `serve deploy`, which takes its key from the cluster's environment."""
    return bind(Arguments.checked(arguments), api_key=None)


def bind(given: Arguments, api_key: str | None) -> serve.Application:
    store, access = Store.at(given.store), Access.of(api_key, given.public)
    # A public server keeps to the collections of its start, so that an ingest publishes nothing by the way.
    names = [given.collection] if given.collection else collection_names(store) if given.public else []
    check_servable(store, given.collection)
    cluster.check_shared(store.uri)
    capacity = cluster.capacity(given.device)
    logs = {"enable_access_log": False, "log_level": "INFO"}  # the API writes its own line for each request

    def part(kind: type, gpus: float) -> serve.Application:
        """A replica uses all its node's cores and reserves none, so that a laptop which is serving can still train."""
        on_gpu = gpus > 0 and capacity.gpus > 0
        nodes = max(len(capacity.present), len(capacity.possible))
        scaling = {"min_replicas": 1, "max_replicas": capacity.most_gpus if on_gpu else nodes}
        options: dict[str, Any] = {
            "ray_actor_options": _ACTOR | {"num_gpus": gpus if on_gpu else 0},
            "autoscaling_config": scaling | {"target_ongoing_requests": MAX_BATCH // 2},
            "max_ongoing_requests": 2 * MAX_BATCH,
            "health_check_period_s": 2,
            **({} if on_gpu else {"max_replicas_per_node": 1}),
        }
        bound: serve.Application = serve.deployment(kind, logging_config=logs, **options).bind(store, names)
        return bound

    # The API refuses overload itself, in JSON. Serve's own queue is only for when the API cannot even do that.
    api = serve.deployment(
        serve.ingress()(Api),
        ray_actor_options=_ACTOR,
        max_ongoing_requests=8 * given.most_pending,
        max_queued_requests=8 * given.most_pending,
        backpressure_config={"retry_after_s": 2},
        health_check_period_s=2,
        logging_config=logs,
    )
    parts = part(Backbone, gpus=0.5), part(TextEncoder, gpus=0.25), part(Index, gpus=0)
    bound: serve.Application = api.bind(store, names, access, given.most_pending, *parts)
    return bound
