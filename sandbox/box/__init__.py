"""The `Sandbox` class: each action is checked by the policy, run in a container, then audited."""

from sandbox.box.sandbox import Sandbox

__all__ = ["Sandbox"]
