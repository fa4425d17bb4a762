"""The Serve application's entry point, for `serve deploy serve/config.yaml` or `serve run serve.app:application`."""

from morelli.serving.deployment import application

__all__ = ["application"]
