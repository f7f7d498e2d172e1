"""A store and its checkouts as text that names no machine, and back again.

`store.sql` is the database, and `files.json` every other file. Standard library only, since the
released code writes the archive and today's code reads it.
"""

import base64
import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
BATCH = ("batch-done", "batch-cut")
_DATABASE = "home/runs.db"
_LEFT_OUT = ("home/runs.db*", "home/stages/*", "home/checkouts/*", "home/environments/*")


def batch_task(name):
    return {"task_id": name, "goal": f"Make add() add, as {name}.", "workspace": name}


def places(root, address):
    """What each placeholder stands for, with everything in `root` and the model at `address`."""
    found = {"@ROOT@": str(root), "@MODEL@": address}
    for name in BATCH:
        # A batch finds its runs by a hash of the workspace's path. This is the released formula.
        written = batch_task(name) | {"verify": "pytest -q"}
        identity = json.dumps([written, name, str(root / name), None], sort_keys=True)
        found[f"@KEY-{name}@"] = hashlib.sha256(identity.encode()).hexdigest()[:32]
    return found


def save(root, address):
    with closing(sqlite3.connect(root / _DATABASE)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        pragmas = ["PRAGMA journal_mode = WAL;", f"PRAGMA user_version = {version};"]
        sql = "\n".join([*pragmas, *db.iterdump()])
    left_out = {path for pattern in _LEFT_OUT for path in root.glob(pattern)}
    files = {
        str(path.relative_to(root)): _as_text(path.read_bytes())
        for path in sorted(root.rglob("*"))
        if path.is_file() and left_out.isdisjoint([path, *path.parents])
    }
    for name, text in {"store.sql": sql, "files.json": json.dumps(files, indent=1)}.items():
        for placeholder, real in places(root, address).items():
            text = text.replace(real, placeholder)
        (HERE / name).write_text(text + "\n")


def restore(root, address):
    """Lay out the store as `root/home`, with each run's checkout beside it."""

    def relocated(name):
        text = (HERE / name).read_text()
        for placeholder, real in places(root, address).items():
            text = text.replace(placeholder, real)
        return text

    for name, content in json.loads(relocated("files.json")).items():
        data = content.encode() if isinstance(content, str) else base64.b64decode(content["base64"])
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    with closing(sqlite3.connect(root / _DATABASE)) as db:
        db.executescript(relocated("store.sql"))


def _as_text(data):
    return {"base64": base64.b64encode(data).decode()} if b"\0" in data else data.decode()
