"""For agents that are written in Python, inside the sandbox: the hook, and litellm's settings."""

import json
import os
import subprocess


def refusal(tool: str, **tool_input: str) -> str | None:
    """Ask before a tool call. Returns why it is refused, or None if it may go ahead."""
    asked = _ask("PreToolUse", tool, tool_input)
    return asked.stderr or "jevbox refused this." if asked.returncode else None


def snapshot(tool: str, **tool_input: str) -> str:
    """Ask for a snapshot after a tool call. Returns what the model should be told of it."""
    asked = _ask("PostToolUse", tool, tool_input)
    said = json.loads(asked.stdout or "{}").get("hookSpecificOutput", {})
    return str(said.get("additionalContext", asked.stderr))


def prepare_litellm() -> None:
    """Call this before importing litellm."""
    for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS"):  # or it would download them
        os.environ[f"LITELLM_LOCAL_{name}"] = "True"
    os.environ["LITELLM_MODE"] = "PRODUCTION"  # or it would look for a .env
    for name in ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):  # placeholders, like the key
        if name in os.environ:
            os.environ.setdefault("ANTHROPIC_API_KEY", os.environ[name])


def _ask(event: str, tool: str, tool_input: dict[str, str]) -> subprocess.CompletedProcess[str]:
    call = {"hook_event_name": event, "tool_name": tool, "tool_input": tool_input}
    request = json.dumps(call | {"cwd": "/workspace"})
    return subprocess.run(
        ["/opt/jevbox/hook"], input=request, capture_output=True, encoding="utf-8"
    )
