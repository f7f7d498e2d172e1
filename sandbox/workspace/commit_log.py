"""Reading a checkout's commits, through a private repository that borrows only its objects.

So no setting, hook, remote, graft or replacement of the checkout applies, and nothing is fetched.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sandbox.workspace.hostgit import empty_repository, git, read_blobs

_WALK = 1000
"""How many commits are searched for those that change a sub-folder."""
_FORMAT = "%H%x00%P%x00%an <%ae>%x00%ad%x00%cd%x00%B"


class Version(NamedTuple):
    mode: int
    oid: str


class Logged(NamedTuple):
    id: str
    is_root: bool
    author: bytes
    written: bytes
    committed: bytes
    message: bytes
    before: dict[str, Version | None]
    """What the first parent has at each changed path. Paths outside the workspace start `../`."""
    deleted: set[str]


class CommitLog:
    """The first-parent line that ends at `head`, as seen from the folder `prefix`."""

    def __init__(self, private: Path, head: str, prefix: str) -> None:
        self._private, self._head, self._prefix = private, head, prefix

    def files(self) -> dict[str, Version]:
        found = {}
        for line in self._split("ls-tree", "-rz", f"{self._head}:{self._prefix}"):
            facts, _, path = os.fsdecode(line).partition("\t")
            mode, _, oid = facts.split()
            found[path] = Version(int(mode, 8), oid)
        return found

    def commits(self, most: int) -> list[Logged]:
        """The newest first. A root's changes are not listed."""
        top = self._prefix and f"{self._prefix}/"
        within = ("--full-diff", "--ignore-missing", f"^{self._head}~{_WALK}", "--", top)
        fields = self._split(
            *("-c", "log.showRoot=false", "--literal-pathspecs", "log", f"-{most}", self._head),
            *("--first-parent", "-m", "--raw", "--no-renames", "--no-abbrev", "-z", "--date=raw"),
            f"--format={_FORMAT}",
            *(within if top else ("--",)),
        )
        found: list[Logged] = []
        for field in fields:
            if field.startswith((b":", b"\n:")):
                mode, _, oid, _, status = field.lstrip(b"\n:").decode().split()
                path = os.fsdecode(next(fields))
                path = path.removeprefix(top) if path.startswith(top) else f"../{path}"
                found[-1].before[path] = Version(int(mode, 8), oid) if int(mode) else None
                if status == "D":
                    found[-1].deleted.add(path)
            else:
                parents, author, written, committed, message = (next(fields) for _ in range(5))
                facts = field.decode(), not parents, author, written, committed, message
                found.append(Logged(*facts, {}, set()))
        return found

    def after(self, commit: str) -> set[str]:
        """The recent commits of the line that `commit` does not reach."""
        listed = self._git("rev-list", f"-{_WALK}", "--first-parent", self._head, f"^{commit}")
        return set(listed.decode().split())

    def sizes(self, oids: Iterable[str]) -> dict[str, int]:
        """Of the blobs that are there. A partial clone lacks some."""
        asked = "".join(f"{oid}\n" for oid in oids).encode()
        lines = self._git("cat-file", "--batch-check", stdin=asked).decode().splitlines()
        return {each[0]: int(each[2]) for each in map(str.split, lines) if each[1] == "blob"}

    def read(self, oids: Iterable[str]) -> dict[str, bytes]:
        asked = list(oids)
        blobs = read_blobs(self._private, asked, f"--git-dir={self._private}") if asked else ()
        return dict(zip(asked, blobs, strict=True))

    def _split(self, *args: str) -> Iterator[bytes]:
        return iter(self._git(*args).split(b"\0")[:-1])

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return git(self._private, f"--git-dir={self._private}", *args, stdin=stdin)


@contextmanager
def commit_log(git_folder: str, head: str, prefix: str) -> Iterator[CommitLog]:
    with empty_repository() as private:
        (private / "objects").rmdir()
        for name in ("objects", "shallow"):
            (private / name).symlink_to(Path(git_folder, name))
        yield CommitLog(private, head, prefix)
