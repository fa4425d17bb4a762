"""Morelli turns an art collection into classifiers. Each command is a function here."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from morelli import models
from morelli.errors import MorelliError

# These libraries call out by default, and read their switches when they load.
for _name, _value in {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "USE_HUB_KERNELS": "0"}.items():
    os.environ.setdefault(_name, _value)

# Imported on first use, so that `morelli --help` does not wait for PyTorch and Ray.
_MODULE_OF = {
    "build": "pipeline",
    "demo": "pipeline",
    "embed": "evaluation.embeddings",
    "evaluate": "evaluation.scoring",
    "export_graph": "graph.export",
    "ingest": "collection.ingestion",
    "inspect": "collection.inspection",
    "predict": "serving.predict",
    "promote": "models.promotion",
    "report": "reporting.report",
    "reproduce": "reproduction",
    "review": "registrar.review",
    "serve": "serving.server",
    "train": "training.run",
}

if TYPE_CHECKING:
    from morelli.collection.ingestion import ingest
    from morelli.collection.inspection import inspect
    from morelli.evaluation.embeddings import embed
    from morelli.evaluation.scoring import evaluate
    from morelli.graph.export import export_graph
    from morelli.models.promotion import promote
    from morelli.pipeline import build, demo
    from morelli.registrar.review import review
    from morelli.reporting.report import report
    from morelli.reproduction import reproduce
    from morelli.serving.predict import predict
    from morelli.serving.server import serve
    from morelli.training.run import train

__all__ = [
    "MorelliError",
    "build",
    "demo",
    "embed",
    "evaluate",
    "export_graph",
    "ingest",
    "inspect",
    "models",
    "predict",
    "promote",
    "report",
    "reproduce",
    "review",
    "serve",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'morelli' has no attribute {name!r}")
    return getattr(importlib.import_module(f"morelli.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
