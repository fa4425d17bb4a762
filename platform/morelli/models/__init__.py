"""Backbones, heads, losses, recipes and versions. Plain PyTorch: nothing here imports Ray."""

from morelli.calling import make_callable

make_callable(__name__, "morelli.managing", "list_models")
