"""Trees of files as plain dicts: bytes are a file, Exe an executable one and Link a link."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import sandbox
from sandbox import Policy, Snapshot
from sandbox.document import Document
from sandbox.workspace.snapshot import EXECUTABLE, LINK, PLAIN, Content
from sandbox.workspace.stage import Stage


class Exe(NamedTuple):
    data: bytes


class Link(NamedTuple):
    target: str


def write_tree(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Link):
            path.symlink_to(value.target)
        else:
            path.write_bytes(value.data if isinstance(value, Exe) else value)
            path.chmod(0o755 if isinstance(value, Exe) else 0o644)
    return root


def read_tree(root):
    files = {}
    for path in Path(root).rglob("*"):
        name = path.relative_to(root).as_posix()
        if name.split("/")[0] == ".git":
            continue
        if path.is_symlink():
            files[name] = Link(str(path.readlink()))
        elif path.is_file():
            data = path.read_bytes()
            files[name] = Exe(data) if path.stat().st_mode & 0o100 else data
    return files


def snapshot_of(store, before, after):
    def content(value):
        if isinstance(value, Link):
            return Content(value.target.encode(), LINK)
        return Content(value.data, EXECUTABLE) if isinstance(value, Exe) else Content(value, PLAIN)

    changes = {name: None for name in before if name not in after}
    changes |= {n: store.keep(content(v)) for n, v in after.items() if before.get(n) != v}
    store.save(snapshot := Snapshot(changes))
    return snapshot


def policy(**keys):
    data = {"shell": {"allowed_prefixes": ["*"]}, **keys}
    return Policy.from_document(Document.of(data, "policy"), (), folder=Path(), workspace=None)


def git(folder, *args, stdin=b""):
    env = {"PATH": os.environ["PATH"], "HOME": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    env["GIT_CEILING_DIRECTORIES"] = str(Path(folder).parent)
    settings = ["user.name=test", "user.email=test@localhost", "protocol.file.allow=always"]
    options = [word for each in (*settings, "safe.directory=*") for word in ("-c", each)]
    done = subprocess.run(
        ["git", *options, *map(str, args)], cwd=folder, env=env, input=stdin, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def repository(root, files):
    git(write_tree(root, files), "init", "-q")
    git(root, "add", "--all", "--force")
    git(root, "commit", "-qm", "First")
    return root


def python(code, *args):
    """Run code in another process, for what would harm this one: a kill, a limit, another user."""
    env = {**os.environ, "PYTHONPATH": str(Path(sandbox.__file__).parents[1])}
    # No bytecode: under a file size limit Python would leave a cut-off .pyc for others to import.
    command = [sys.executable, "-B", "-c", code, *map(str, args)]
    return subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


@contextmanager
def staged(store, checkout, rules):
    """A stage with no container: the test itself plays the command."""
    lease = store.blob_store.lease()
    stage = Stage(lease.folder, store, store.capture(checkout, rules), Snapshot(), rules, None)
    try:
        stage.populate(None, ())
        yield stage
    finally:
        stage.close()
        lease.release()
