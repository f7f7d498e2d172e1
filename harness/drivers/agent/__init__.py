"""The driver of `jevbox claude`, `codex` and `shell`: an agent's own program, in the sandbox.

Each time the agent is started is one action, a round. While it works, its hook reaches the judge
(`judge.py`) and its model calls reach the gateway, and both log what they see.
"""
