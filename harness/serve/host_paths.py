"""An MCP client knows the checkout by its path on the host. In the sandbox, that is /workspace."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.agent.tools import TOOLS
from sandbox.policy.paths import WORKSPACE, relative, under

# In a command, a path starts a word or an option's value, and is not the start of a longer name.
_BEFORE, _AFTER = r"""(?<![^\s"'`=:,;|&<>(\[])""", r"""(?![^\s"'`/:,;|&<>)\]])"""
_ESCAPED = re.compile(r"[^\w/.-]")


def translated(tool: str, args: Mapping[str, Any], checkout: str) -> tuple[dict[str, Any], str]:
    """The arguments as the sandbox needs them, and a remark for the agent if a command changed.

    The contents of files are left alone, and so are the arguments of a plugin's tool.
    """
    changed = dict(args)
    if tool not in TOOLS or _is_ambiguous(checkout):
        return changed, ""
    for name in ("path", "glob"):
        if isinstance(path := args.get(name), str) and under(path, checkout):
            changed[name] = WORKSPACE + path.removeprefix(checkout)
    if isinstance(command := args.get("command"), str):
        spellings = (checkout, _ESCAPED.sub(r"\\\g<0>", checkout))
        pattern = f"{_BEFORE}(?:{'|'.join(map(re.escape, spellings))}){_AFTER}"
        changed["command"], count = re.subn(pattern, WORKSPACE, command)
        if count:
            return changed, f"[in this command, {checkout} was replaced by {WORKSPACE}]"
    return changed, ""


def _is_ambiguous(checkout: str) -> bool:
    """Whether the path means something in the sandbox already, as /workspace/app may."""
    inside = relative(checkout)
    return inside is not None and Path(checkout, inside).exists()
