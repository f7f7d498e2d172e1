"""What the harness's tests share: a buggy project, a scripted run, and the command line."""

import difflib
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from harness.cli.group import jevbox as command_line
from harness.eventlog import open_store
from harness.eventlog.events import Acted
from harness.eventlog.patches import Result
from harness.model.scripted import ScriptedServer, call
from harness.runs.run import ActiveRun
from harness.task.loading import Flags, load_task

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
VERIFY = "grep -q 'a + b' src/calc.py"  # far quicker than pytest, for tests about something else
FILES = {
    "src/calc.py": BUGGY,
    "tests/test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    "pytest.ini": "[pytest]\npythonpath = src\n",
}
FIX = call("edit_file", path="src/calc.py", old="a - b", new="a + b")
FINISH = call("finish", summary="Done.")


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def tree(folder):
    """Every file's bytes, by relative path."""
    paths = (p for p in Path(folder).rglob("*") if p.is_file() and ".git" not in p.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def commit(folder, files=None):
    """Write the files, and commit all that the folder holds."""
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "A change"]):
        subprocess.run([*git, *words], cwd=write(folder, files or {}), check=True)
    return Path(folder)


def diff(folder, files):
    """A patch that gives these files of the folder their new text. None deletes one."""
    lines = []
    for name, text in files.items():
        old = Path(folder, name).read_text() if Path(folder, name).exists() else None
        sides = [(t or "").splitlines(keepends=True) for t in (old, text)]
        names = ["/dev/null" if t is None else f"{s}/{name}" for s, t in (("a", old), ("b", text))]
        lines += difflib.unified_diff(*sides, *names)
    return "".join(lines)


def sh(command, **args):
    return call("run_command", command=command, **args)


def spec(workspace, server=None, **keys):
    """A task's keys. `verify=None` takes the default check out."""
    task = {"goal": "Make add() add.", "workspace": str(workspace), "verify": VERIFY}
    if server:
        task["model"] = {"name": "scripted", "base_url": server.base_url}
    return task | keys


def task_file(folder, workspace, server=None, **keys):
    return write(folder, {"task.yaml": json.dumps(spec(workspace, server, **keys))}) / "task.yaml"


def events(run_id, kind=object):
    store = open_store()
    found = [r.event for r in store.records(store.find(run_id)) if isinstance(r.event, kind)]
    store.close()
    return found


@dataclass
class Played:
    result: Result
    requests: list

    @property
    def acted(self):
        return events(self.result.run_id, Acted)

    def prompt(self, number=-1):
        """All the text of one request."""
        return "\n".join(m.get("content") or "" for m in self.requests[number]["messages"])


def play(workspace, script, **keys):
    """A whole run in this process, with a scripted model over HTTP and a real container."""
    with ScriptedServer(script) as server:
        with ActiveRun.create(load_task(spec(workspace, server, **keys))) as run:
            result = run.run()
        return Played(result, server.requests)


def outside(workspace, **keys):
    """A run that the test drives with `execute`."""
    return ActiveRun.create(load_task(spec(workspace, **keys), Flags(driver="outside")))


def jevbox(*args, env=None, stdin=None):
    """The command line, in this process. Has `exit_code`, `stdout` and `stderr`."""
    words = [str(arg) for arg in args]
    return CliRunner().invoke(command_line, words, stdin, env, catch_exceptions=False)


@contextmanager
def launched(*args, env=None, **options):
    """The command line as a process of its own, for signals. It does not outlive the block."""
    process = subprocess.Popen(
        [sys.executable, "-m", "harness", *map(str, args)],
        env=os.environ | (env or {}),
        **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        | {"text": True}
        | options,
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


def until(condition, seconds=120, pause=0.02):
    """Poll for a true value. The limit only tells "never" from "a busy machine"."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(pause)
    return value
