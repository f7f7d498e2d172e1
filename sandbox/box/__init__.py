"""The one gate to a workspace: policy, then runtime, then audit."""

from sandbox.box.sandbox import Sandbox

__all__ = ["Sandbox"]
