"""Morelli turns an art collection into classifiers and a search engine. Each command is a function here."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from morelli.errors import MorelliError

# These libraries call out by default, and read their switches when they load.
for _name, _value in {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "USE_HUB_KERNELS": "0"}.items():
    os.environ.setdefault(_name, _value)

# Imported on first use, so that `morelli --help` does not wait for PyTorch and Ray.
_MODULE_OF = {
    "build": "pipeline",
    "clean": "upkeep.cleaning",
    "demo": "pipeline",
    "embed": "serving.embeddings",
    "evaluate": "evaluation.evaluate",
    "export_graph": "graph.export",
    "index": "search.indexing",
    "ingest": "collection.ingestion",
    "inspect": "collection.inspection",
    "predict": "serving.predict",
    "promote": "managing",
    "quiz": "reporting.quiz",
    "report": "reporting.report",
    "reproduce": "reproduction",
    "review": "registrar.review",
    "rollback": "managing",
    "runs": "upkeep.runs",
    "serve": "serving.server",
    "sweep": "sweeping",
    "train": "training.train",
}

if TYPE_CHECKING:
    from morelli.collection.ingestion import ingest
    from morelli.collection.inspection import inspect
    from morelli.evaluation.evaluate import evaluate
    from morelli.graph.export import export_graph
    from morelli.managing import list_models as models
    from morelli.managing import promote, rollback
    from morelli.pipeline import build, demo
    from morelli.registrar.review import review
    from morelli.reporting.quiz import quiz
    from morelli.reporting.report import report
    from morelli.reproduction import reproduce
    from morelli.search.indexing import index
    from morelli.search.query import search
    from morelli.serving.embeddings import embed
    from morelli.serving.predict import predict
    from morelli.serving.server import serve
    from morelli.sweeping import sweep
    from morelli.training.train import train
    from morelli.upkeep.cleaning import clean
    from morelli.upkeep.runs import runs
else:
    from morelli import models, search  # packages that can be called; see calling.py

__all__ = [
    "MorelliError",
    "build",
    "clean",
    "demo",
    "embed",
    "evaluate",
    "export_graph",
    "index",
    "ingest",
    "inspect",
    "models",
    "predict",
    "promote",
    "quiz",
    "report",
    "reproduce",
    "review",
    "rollback",
    "runs",
    "search",
    "serve",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'morelli' has no attribute {name!r}")
    return getattr(importlib.import_module(f"morelli.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
