"""`morelli.models` and `morelli.search` each name a package and a command's function, so those can be called."""

import importlib
import sys
from types import ModuleType
from typing import Any


def make_callable(package: str, module: str, function: str) -> None:
    class Callable(ModuleType):
        def __call__(self, *arguments: Any, **keywords: Any) -> Any:
            return getattr(importlib.import_module(module), function)(*arguments, **keywords)

    sys.modules[package].__class__ = Callable
