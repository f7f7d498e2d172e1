"""Policies: the rules for what a run may read, change and execute. No I/O past loading."""

from sandbox.policy.policy import Policy
from sandbox.policy.rules import Limits, Network
from sandbox.policy.verdict import Decision, Verdict

__all__ = ["Decision", "Limits", "Network", "Policy", "Verdict"]
