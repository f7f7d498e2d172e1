"""Listing a checkout's files with git, and keeping those that the policy lets commands read."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sandbox.errors import InputError
from sandbox.policy import Policy
from sandbox.workspace.folder import Folder
from sandbox.workspace.hooks import common_folder
from sandbox.workspace.hostgit import GitFailed, empty_repository, git, user_file
from sandbox.workspace.ignore import Ignore
from sandbox.workspace.names import ancestors, folders_of, is_inside, join, parent, within
from sandbox.workspace.restrictions import Restrictions
from sandbox.workspace.snapshot import LINK, digest

Origin = Literal["tracked", "untracked", "ignored"]


class Source(NamedTuple):
    """Where a baseline's history comes from, and all else that decides what it may show."""

    checkout: str
    git_folder: str
    head: str
    rules: str
    hidden: list[str]
    stamp: str
    """A digest of the hidden files' statuses."""


class Listing(NamedTuple):
    """All of a baseline but its contents."""

    files: dict[str, Origin]
    rules: Mapping[str, str]
    prefix: str
    restrictions: Restrictions
    source: Source | None = None


class Repository(NamedTuple):
    """A work tree, seen from `folder`. With no git folder, it is a plain folder."""

    folder: Path
    top: Path
    git_folder: Path | None
    excludes: str = ""
    """Ignore rules from around a plain folder."""

    @property
    def prefix(self) -> str:
        return "/".join(self.folder.relative_to(self.top).parts)

    def git(self, *args: str, stdin: bytes = b"") -> bytes:
        with self._git_folder() as git_folder:
            # Naming the work tree overrides a `core.worktree` that points elsewhere.
            options = f"--git-dir={git_folder}", f"--work-tree={self.top}"
            return git(self.folder, *options, *args, stdin=stdin, user_config=True)

    def head(self) -> str | None:
        """None before the first commit, and for SHA-256, which our packs do not use."""
        with suppress(GitFailed):
            name = self.git("rev-parse", "--verify", "HEAD").strip() if self.git_folder else b""
            return name.decode() if len(name) == 40 else None
        return None

    def ls_files(self, *which: str) -> list[str]:
        return os.fsdecode(self.git("ls-files", "-z", *which)).split("\0")[:-1]

    @contextmanager
    def _git_folder(self) -> Iterator[Path]:
        if self.git_folder:
            yield self.git_folder
            return
        with empty_repository() as empty:
            (empty / "info").mkdir()
            (empty / "info/exclude").write_bytes(self.excludes.encode(errors="surrogateescape"))
            yield empty


class Checkout(NamedTuple):
    root: Path
    files: dict[str, Origin]
    """Those that the policy lets in."""
    folders: set[str]
    """Those in which git finds any file."""
    absent: tuple[str, ...]
    rules: dict[str, str]
    repositories: list[Repository]
    """The workspace's own, then those inside it."""
    home: str | None
    """JEV_HOME, if it is inside."""

    @property
    def prefix(self) -> str:
        return self.repositories[0].prefix

    def is_whitelisted(self) -> bool:
        """Whether a few untracked files alone keep it from being ignored as a whole."""
        if not self.prefix or "tracked" in self.files.values():
            return False
        outer = {each: text for each, text in self.rules.items() if not within(each, self.prefix)}
        return Ignore(outer, self.prefix).ignores_everything()


class _Found(NamedTuple):
    files: dict[str, Origin]
    absent: list[str]
    repositories: list[Repository]


def list_checkout(checkout: Path, policy: Policy, home: Path) -> Checkout:
    if not checkout.is_dir():
        raise InputError(f"The workspace {checkout} is not a folder.")
    if checkout == home:
        raise InputError(f"JEV_HOME is the workspace itself ({home}). Set it to another folder.")
    with_ignored = bool(policy.rules["include_ignored"])
    try:
        repository = _repository(checkout)
        found = _list(repository, with_ignored)
        rules, prefix = _outer_rules(repository), repository.prefix
        seen = (p for p, origin in found.files.items() if origin != "ignored")
        if prefix and all(path.endswith(".gitignore") for path in seen):
            outer = Ignore(rules, prefix)
            if outer.ignores_everything() and "tracked" not in found.files.values():
                rules, prefix = {"": outer.inherited()}, ""
                repository = Repository(checkout, checkout, None, rules[""])
                found = _list(repository, with_ignored)
    except GitFailed as error:
        raise InputError(f"git cannot list the files in {checkout}: {error}") from error

    own = home.relative_to(checkout).as_posix() if home.is_relative_to(checkout) else None
    listed = {p: origin for p, origin in found.files.items() if not (own and within(p, own))}
    holders = {parent(path) for path in listed if path.endswith("/.gitignore")}
    for each in sorted({"", *holders}):
        text = _rules(Folder(checkout), join(each, ".gitignore"))
        name = join(prefix, each).rstrip("/")
        rules[name] = rules.get(name, "") + text
    files = {
        path: origin
        for path, origin in sorted(listed.items())
        if (origin != "ignored" or policy.paths.ignored.match(path))
        and not path.endswith(".pyc")
        and policy.readable(path, origin == "tracked")
    }
    folders = {"", *folders_of(p for p in listed if p in files or listed[p] != "ignored")}
    rules = {each: text for each, text in sorted(rules.items()) if text}
    return Checkout(checkout, files, folders, tuple(found.absent), rules, found.repositories, own)


def rules_digest(policy: Policy) -> str:
    """Of the rules that decide what is hidden."""
    keys = "read", "hide", "unhide", "include_ignored"
    return digest(ascii([[(r.text, r.syntax) for r in policy.rules[k]] for k in keys]).encode())


def enclosing(folder: Path) -> Iterator[Path]:
    """The tops of the work trees that hold `folder`, nearest first."""
    return filter(git_folder_of, (folder, *folder.parents))


def git_folder_of(top: Path) -> Path | None:
    marker = top / ".git"
    with suppress(PermissionError):
        if marker.is_file():
            return top / os.fsdecode(marker.read_bytes().removeprefix(b"gitdir: ").rstrip(b"\r\n"))
        if os.path.lexists(marker / "HEAD"):
            return marker
    return None


def _repository(checkout: Path) -> Repository:
    if top := next(enclosing(checkout), None):
        return Repository(checkout, top, git_folder_of(top))
    git_folder, work_tree = os.environ.get("GIT_DIR"), os.environ.get("GIT_WORK_TREE")
    if git_folder and work_tree and checkout.is_relative_to(Path(work_tree).resolve()):
        return Repository(checkout, Path(work_tree).resolve(), Path(git_folder).resolve())
    return Repository(checkout, checkout, None)


def _list(repository: Repository, with_ignored: bool) -> _Found:
    found, tree = _Found({}, [], [repository]), Folder(repository.folder)
    nested: dict[str, bool] = {}  # whether it is a submodule
    # A .gitignore that ignores itself, as in a venv, is taken all the same: its rules must hold.
    which = "-t", "--stage", "--others", "--exclude-standard", "--exclude=!.gitignore"
    for line in repository.ls_files(*which):
        untracked = line.startswith("?")
        path = line[2:] if untracked else line.partition("\t")[2]
        if path.endswith("/") or (not untracked and line.startswith("160000", 2)):
            nested[path.rstrip("/")] = not untracked
        elif line.startswith("S") and not os.path.lexists(f"{tree.root}/{path}"):
            found.absent.append(path)
        else:
            found.files[path] = "untracked" if untracked else "tracked"
    if with_ignored:
        ignored = repository.ls_files("--others", "--ignored", "--exclude-standard")
        found.files.update(dict.fromkeys(set(ignored) - found.files.keys(), "ignored"))
    for path, is_submodule in nested.items():
        top = repository.folder / path
        if is_inside(path) and tree.is_folder(path) and (git_folder := git_folder_of(top)):
            inner = _list(Repository(top, top, git_folder), with_ignored)
            found.files.update({join(path, name): origin for name, origin in inner.files.items()})
            found.absent.extend(join(path, name) for name in inner.absent)
            found.repositories.extend(inner.repositories)
        elif is_submodule:
            found.absent.append(path)
    return found


def _outer_rules(repository: Repository) -> dict[str, str]:
    """The user's and the repository's patterns from outside the workspace, by folder."""
    default = f"--default={user_file('ignore')}"
    names = [repository.git("config", "--path", default, "core.excludesFile")]
    if repository.git_folder:
        names.append(os.fsencode(common_folder(repository.git_folder) / "info/exclude"))
    paths = (repository.top / os.fsdecode(name.rstrip(b"\n")) for name in names)
    files = (Path(os.path.realpath(path)) for path in paths)
    rules = {"": "".join(_rules(Folder(file.parent), file.name) for file in files)}
    for each in ("", *ancestors(repository.prefix)) if repository.prefix else ():
        rules[each] = rules.get(each, "") + _rules(Folder(repository.top), join(each, ".gitignore"))
    return rules


def _rules(folder: Folder, path: str) -> str:
    with suppress(PermissionError):
        if (content := folder.read(path)) and content.mode != LINK:
            return content.data.decode("utf-8-sig", errors="surrogateescape") + "\n"
    return ""
