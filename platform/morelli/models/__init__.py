"""Backbones, the attribute model, recipes and versions. Plain PyTorch: nothing here imports Ray.

`morelli.models` is both this package and the function behind the `models` command, so the package can be called.
"""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    def __call__(self, **arguments: Any) -> Any:
        from morelli.models.promotion import list_models

        return list_models(**arguments)


sys.modules[__name__].__class__ = _CallablePackage
