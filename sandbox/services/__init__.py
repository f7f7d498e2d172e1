"""Services: database servers on a sandbox's loopback, each in a container of its own."""

from sandbox.services.starting import Services

__all__ = ["Services"]
