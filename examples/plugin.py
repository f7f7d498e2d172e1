"""A tool, a guard, a verifier and a listener: jevbox run task.yaml --plugin examples/plugin.py"""

import sys

from harness import Hooks, Record, RunState, events
from sandbox import Sandbox


def register(hooks: Hooks) -> None:
    @hooks.tool
    def count_lines(box: Sandbox, path: str) -> str:
        """Count the lines of a file."""
        return str(len(box.read_file(path).data.splitlines()))

    @hooks.guard
    def keep_the_tests(action: events.Action, state: RunState) -> str | None:
        if action.tool == "delete_file" and "test" in action.args["path"]:
            return "Fix a test; do not delete it."
        return None

    @hooks.verifier
    def no_breakpoints(box: Sandbox) -> str | None:
        changed = [path for path, entry in box.snapshot.items() if entry and path.endswith(".py")]
        left = [path for path in changed if b"breakpoint()" in box.read_file(path).data]
        return f"Take breakpoint() out of {', '.join(left)}." if left else None

    @hooks.listener
    def announce(record: Record) -> None:
        if isinstance(record.event, events.Stopped):
            print(f"run {record.run_id} is {record.event.outcome}", file=sys.stderr)
