"""The user's repository, as git and gh see it with the user's own settings and credentials.

Nothing here runs a hook, or touches the index, the working tree or the current branch.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sandbox.errors import Conflict, InputError, JevboxError
from sandbox.workspace import hostgit
from sandbox.workspace.attributes import attributes
from sandbox.workspace.snapshot import LINK, Content

Files = Mapping[str, Content | None]

TIMEOUT = 600
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.splitIndex=false")
_UNATTENDED = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1"}
_WHOLE = ("core.sparseCheckout=false", "index.sparse=false")
_REWRITING = ("filter", "ident", "working-tree-encoding")
_GITLINK = "160000"
_NOBODY = {"NAME": "jevbox", "EMAIL": "jevbox@localhost"}


class _Storing(NamedTuple):
    """An option and settings for `git hash-object`."""

    option: str
    settings: tuple[str, ...] = ()


_VERBATIM = _Storing("--no-filters")


class CommandFailed(JevboxError):
    """git or gh, on the host. Holds what it printed."""


@dataclass(frozen=True)
class Repository:
    # Commands run at the top, found before any patch is applied: below it, a patch could plant
    # a bare repository whose settings git would obey.
    top: Path
    prefix: str  # from the top to the workspace: empty, or with a closing slash
    head: str
    env: Mapping[str, str]
    settings: tuple[str, ...] = _SETTINGS

    @classmethod
    def holding(cls, workspace: Path) -> "Repository":
        env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
        here = cls(workspace, "", "", env | _UNATTENDED)
        try:
            top = Path(here.git("rev-parse", "--show-toplevel"))
            head = here.git("rev-parse", "--verify", "HEAD^{commit}")
        except CommandFailed as error:
            raise InputError(
                f"A branch needs a git checkout with a commit, and {workspace} is not one. {error}"
            ) from error
        return replace(here, top=top, prefix=here.git("rev-parse", "--show-prefix"), head=head)

    def run(self, *argv: str, stdin: bytes = b"", name: str = "") -> bytes:
        name = name or " ".join(argv[:3])
        try:
            done = subprocess.run(
                argv, cwd=self.top, env=self.env, input=stdin, capture_output=True, timeout=TIMEOUT
            )
        except FileNotFoundError as error:
            raise CommandFailed(f"{argv[0]} is not on PATH. Install it.") from error
        except OSError as error:
            raise CommandFailed(f"{argv[0]} cannot be run: {error.strerror}.") from error
        except subprocess.TimeoutExpired as error:
            raise CommandFailed(f"`{name}` did not end within {TIMEOUT} s.") from error
        if done.returncode:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise CommandFailed(f"`{name}` failed: {said}")
        return done.stdout

    def git(self, *args: str, stdin: bytes = b"", settings: Iterable[str] = ()) -> str:
        """Its output, from which `os.fsencode` gives the bytes back, less the last line end."""
        options = (word for setting in (*self.settings, *settings) for word in ("-c", setting))
        output = self.run("git", *options, *args, stdin=stdin, name=f"git {args[0]}")
        return os.fsdecode(output).removesuffix("\n")

    def agrees(self, *args: str) -> bool:
        try:
            self.git(*args)
        except CommandFailed:
            return False
        return True

    def is_dirty(self) -> bool:
        """Whether the workspace may hold anything, ignored files aside, that HEAD does not."""
        thorough = ("--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
        if self.git("status", *thorough, "--", self._within, settings=["core.fileMode=true"]):
            return True
        # `git status` does not look at assume-unchanged and skip-worktree files.
        unwatched = {path for path, tag in self._tags().items() if tag != "H"}
        if unwatched - self._outside_cone():
            return True
        return any(inner.is_dirty() for inner in self._checked_out(self.head).values())

    def submodules(self, tree: str) -> dict[str, str]:
        """The commit of each submodule in the workspace, by its path from the top."""
        return {path: oid for path, (mode, oid) in self._entries(tree).items() if mode == _GITLINK}

    def tree_with(self, before: Files, after: Files) -> str:
        """HEAD's tree plus one change. `before` may hold uncommitted edits; they are left out."""
        ways = self._storing(before)
        trees = (self._tree(side, ways) for side in (before, after))
        change = self.git("diff-tree", "-p", "--binary", *trees)
        with self._index(self.head) as staged:
            patch = os.fsencode(f"{change}\n")
            try:
                staged.git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
            except CommandFailed as error:
                advice = "It rests on changes that are not committed; commit those first."
                raise Conflict(f"{advice} {error}", after) from error
            return staged.git("write-tree")

    def commit(self, tree: str, message: str) -> str:
        env = dict(self.env)
        for role in ("AUTHOR", "COMMITTER"):
            if not self.agrees("var", f"GIT_{role}_IDENT"):  # as on most CI runners
                env |= {f"GIT_{role}_{key}": value for key, value in _NOBODY.items()}
        signing = replace(self, env=env)
        return signing.git("commit-tree", tree, "-p", self.head, stdin=message.encode())

    @contextmanager
    def exported(self, tree: str) -> Iterator[Path]:
        """The workspace as a clone of that tree would have it, in a throwaway repository.

        The clone has this checkout's sparse cone, and the submodules that are checked out here.
        """
        with tempfile.TemporaryDirectory(prefix="jevbox-") as folder:
            self._export(tree, Path(folder))
            workspace = Path(folder, self.prefix)
            workspace.mkdir(parents=True, exist_ok=True)
            # A file that is tracked is neither ignored nor hidden, so it must be tracked here too.
            hostgit.git(folder, "init", "--quiet", "--template=")
            hostgit.git(folder, "add", "--force", "--intent-to-add", "--all")
            yield workspace

    def _export(self, tree: str, folder: Path) -> None:
        paths = self._entries(tree).keys() - self._outside_cone()
        with self._index(tree) as staged:
            listed = b"".join(os.fsencode(path) + b"\0" for path in sorted(paths))
            staged.git("checkout-index", f"--prefix={folder}/", "-z", "--stdin", stdin=listed)
        for path, inner in self._checked_out(tree).items():
            inner._export(inner.head, folder / path)

    @property
    def _within(self) -> str:
        return f":(literal){self.prefix or '.'}"

    def _entries(self, tree: str) -> dict[str, tuple[str, str]]:
        """The mode and object of each path of the tree that is in the workspace."""
        lines = self.git("ls-tree", "-r", "-z", tree, "--", self._within).split("\0")[:-1]
        fields = ((path, facts.split()) for facts, path in (line.split("\t", 1) for line in lines))
        return {path: (mode, oid) for path, (mode, _, oid) in fields}

    def _tags(self) -> dict[str, str]:
        """`H` for an ordinary file of the index, `S` for skip-worktree, lower case if assumed."""
        lines = self.git("ls-files", "-v", "-z", "--", self._within).split("\0")[:-1]
        return {line[2:]: line[0] for line in lines}

    def _outside_cone(self) -> set[str]:
        if self.git("config", "--bool", "--default=false", "core.sparseCheckout") != "true":
            return set()
        skipped = (path for path, tag in self._tags().items() if tag in "Ss")
        return {path for path in skipped if not os.path.lexists(self.top / path)}

    def _checked_out(self, tree: str) -> dict[str, "Repository"]:
        """The submodules that are there, each with the commit that the tree names as its head."""
        return {
            path: replace(self, top=self.top / path, prefix="", head=commit)
            for path, commit in self.submodules(tree).items()
            if (self.top / path / ".git").exists()
        }

    def _storing(self, before: Files) -> dict[str, _Storing]:
        """How `git add` would store each file, except that a filter must not be skipped."""
        rewriting = attributes(self.top / self.prefix, before, _REWRITING)
        ways = {}
        for path, old in before.items():
            rules, data = rewriting.get(path, {}), old.data if old else b""
            ways[path] = _Storing(f"--path={self.prefix}{path}")
            if not rules and b"\r\n" in data and b"\r\n" in self._committed(path):
                ways[path] = _VERBATIM  # git leaves the line ends of such a file alone
            elif "filter" in rules and not (data and data == self._committed(path)):
                # Where the filter is missing or fails, git would carry on and store the clear text.
                required = f"filter.{rules['filter']}.required=true"
                ways[path] = ways[path]._replace(settings=(required,))
        return ways

    def _committed(self, path: str) -> bytes:
        with suppress(CommandFailed):  # it is not in HEAD
            return self.run("git", "cat-file", "blob", f"{self.head}:{self.prefix}{path}")
        return b""

    def _tree(self, files: Files, ways: Mapping[str, _Storing]) -> str:
        """Only these files, with line ends converted and filters applied."""
        entries = []
        for path, content in files.items():
            if content:
                option, settings = _VERBATIM if content.mode == LINK else ways[path]
                store = ("hash-object", "-w", "--stdin", option)
                blob = self.git(*store, stdin=content.data, settings=settings)
                entries.append(os.fsencode(f"{content.mode:o} {blob}\t{self.prefix}{path}\0"))
        with self._index("--empty") as staged:
            staged.git("update-index", "-z", "--index-info", stdin=b"".join(entries))
            return staged.git("write-tree")

    @contextmanager
    def _index(self, tree: str) -> Iterator["Repository"]:
        """This repository, with a throwaway index in place of the user's."""
        with tempfile.TemporaryDirectory(prefix="jevbox-") as folder:
            env = {**self.env, "GIT_INDEX_FILE": f"{folder}/index"}
            staged = replace(self, env=env, settings=(*self.settings, *_WHOLE))
            staged.git("read-tree", tree)
            yield staged
