"""An agent's tool call, as its hook reports it, in jevbox's words and under its policy. No I/O."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from harness.eventlog.events import Action
from sandbox.errors import Refused
from sandbox.policy import Policy
from sandbox.policy.paths import WORKSPACE, relative
from sandbox.policy.verdict import Decision, Verdict
from sandbox.shell.syntax import MAX_PATH
from sandbox.workspace import Baseline

PATCH_PROGRAM = "apply_patch"  # Codex's way to edit, as a tool and as a command
_PATCHED = re.compile(r"(?m)^[ \t]*\*\*\* ((?:Add|Update|Delete) File|Move to): (.+)")
_PATCH_TOOLS = {"Add File": "write_file", "Delete File": "delete_file"}
_MOVES_FIRST = re.compile(rf"\s*cd ([^\n&]+)&& *{PATCH_PROGRAM}")  # the one form that Codex takes
_HALF_A_PAIR = re.compile(r"[\ud800-\udfff]")
_TOOLS = {"Read": "read_file", "Write": "write_file", "Glob": "list_files", "Grep": "search"}
_TOOLS |= dict.fromkeys(("Edit", "MultiEdit", "NotebookEdit", PATCH_PROGRAM), "edit_file")
_ARGUMENTS = {"pattern": "pattern", "content": "content", "patch": "command"}
_ARGUMENTS |= {"old": "old_string", "new": "new_string"}


class HookCall(BaseModel, defer_build=True):
    """A hook's input. Claude Code set the format, and Codex follows it."""

    hook_event_name: str
    tool_name: str = ""
    tool_input: Any = None
    cwd: str = WORKSPACE

    @property
    def tool(self) -> str:
        """The built-in tool that it is like, or else the agent's own name for it."""
        own = self.tool_name[:200]
        return _TOOLS.get(own, "run_command" if self._text("command") else own)

    def action(self, id: str) -> Action:
        if self.tool == "run_command":
            return Action(id, self.tool, {"command": self._text("command")})
        args = {"path": ", ".join(self._paths())}
        args |= {ours: self._text(theirs) for ours, theirs in _ARGUMENTS.items()}
        return Action(id, self.tool, {key: value for key, value in args.items() if value})

    def verdict(self, policy: Policy, baseline: Baseline) -> Verdict:
        return max(self._verdicts(policy, baseline), key=lambda verdict: verdict.decision)

    def _verdicts(self, policy: Policy, baseline: Baseline) -> Iterator[Verdict]:
        writes = self.tool in ("write_file", "edit_file")
        if self.tool == "run_command":
            command = self._text("command")
            verdict = policy.check_command(command, cwd=self.cwd)
            if verdict.decision and PATCH_PROGRAM in command:  # it is judged as the edit that it is
                verdict = policy.allowing([PATCH_PROGRAM]).check_command(command, cwd=self.cwd)
            yield verdict
            writes = any(argv[:1] == (PATCH_PROGRAM,) for argv in verdict.commands)
        for path in self._paths() if writes or self.tool == "read_file" else ():
            # Outside the workspace, only /tmp and $HOME can be written.
            if not path.startswith("/") or "\0" in path or len(path) > MAX_PATH:
                yield _on_path(path, writes, policy, baseline)
        patched = _PATCHED.findall(self._text("command")) if writes else ()
        like = (_PATCH_TOOLS.get(what, "edit_file") for what, _ in patched)
        yield from map(policy.check_tool, dict.fromkeys((self.tool, self.tool_name[:200], *like)))

    def _paths(self) -> list[str]:
        """Relative to the workspace, or absolute if they lie outside it."""
        named = [self._text(key) for key in ("file_path", "notebook_path", "path")]
        named += (path.strip() for _, path in _PATCHED.findall(self._text("command")))
        moved = _MOVES_FIRST.match(self._text("command"))
        cwd = posixpath.join(WORKSPACE, self.cwd, moved[1].strip(" '\"") if moved else "")
        cwd = cwd[: MAX_PATH + 1]  # still too long, if it was, and not copied for each path
        whole = (posixpath.join(cwd, path) for path in named if path)
        return list(dict.fromkeys(relative(path) or path for path in whole))

    def _text(self, key: str) -> str:
        value = self.tool_input.get(key) if isinstance(self.tool_input, dict) else None
        if key == "command" and isinstance(value, list):
            value = shlex.join(word for word in value if isinstance(word, str))
        return _HALF_A_PAIR.sub("\ufffd", value) if isinstance(value, str) else ""


def _on_path(path: str, writes: bool, policy: Policy, baseline: Baseline) -> Verdict:
    tracked = baseline.tracked(path)
    verdict = (policy.check_write if writes else policy.check_read)(path, tracked=tracked)
    if verdict.decision is Decision.DENY:
        return verdict
    try:
        baseline.restrictions.check_read(path)
        if writes and not policy.is_scratch(path):
            baseline.restrictions.check_write(path, policy.paths, tracked)
    except Refused as refusal:
        return Verdict(Decision.DENY, str(refusal), refusal.rule)
    return verdict
