"""The host's git. It reads the user's checkout and works in private folders, never in a stage."""

import io
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sandbox.errors import EngineError

_HARMLESS = (
    *("-c", "core.fsmonitor="),
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "protocol.allow=never"),
    # The user named this folder, and the settings above leave its config nothing to run.
    *("-c", "safe.directory=*"),
)
_USER_SETTINGS = re.compile(r"GIT_CONFIG_\w+")  # GLOBAL, SYSTEM, COUNT, KEY_0 and so on


class GitFailed(Exception):
    """Holds what git printed."""


def git(folder: str | Path, *args: str, stdin: bytes = b"", user_config: bool = False) -> bytes:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
    if user_config:
        env |= {name: value for name, value in os.environ.items() if _USER_SETTINGS.match(name)}
    else:
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        env |= {"HOME": os.devnull, "XDG_CONFIG_HOME": os.devnull}
    with tempfile.TemporaryFile() as output:  # a pipe would cost a GIL hand-over per 64 KiB
        try:
            done = subprocess.run(
                ["git", "-C", os.fspath(folder), *_HARMLESS, *args],
                input=stdin,
                stdout=output,
                stderr=subprocess.PIPE,
                env=env,
            )
        except FileNotFoundError as error:
            raise EngineError("git is not on PATH. Install it.") from error
        none_ignored = done.returncode == 1 and "check-ignore" in args
        if done.returncode and not none_ignored:
            raise GitFailed(done.stderr.decode(errors="replace").strip())
        output.seek(0)
        return output.read()


def read_blobs(folder: Path, oids: Sequence[str], *options: str) -> Iterator[bytes]:
    asked = "".join(f"{oid}\n" for oid in oids).encode()
    output = io.BytesIO(git(folder, *options, "cat-file", "--batch", stdin=asked))
    for _ in oids:
        header = output.readline().split()
        if len(header) != 3:
            raise GitFailed("A partial clone lacks a file of that commit.")
        yield output.read(int(header[2]) + 1)[:-1]


def user_file(name: str) -> Path:
    """Where git looks for the user's `config`, `ignore` or `attributes`, unless told otherwise."""
    config = os.environ.get("XDG_CONFIG_HOME") or f"{os.environ.get('HOME', '')}/.config"
    return Path(config, "git", name).absolute()


@contextmanager
def empty_repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="jevbox-git-") as name:
        folder = Path(name)
        (folder / "objects").mkdir()
        (folder / "refs").mkdir()
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
        yield folder
