"""Policies: the rules for what a run may read, change and execute. No I/O past loading."""

from sandbox.policy.policy import Policy
from sandbox.policy.rules import Limits, Network, Rule
from sandbox.policy.verdict import Decision, Finding, Verdict

__all__ = ["Decision", "Finding", "Limits", "Network", "Policy", "Rule", "Verdict"]
