"""The files that tools on the host run or obey: hooks, settings, and the programs that they name.

Every value of git's settings counts, even one that another overrides, and so does every included
file, even one whose condition is false: a change of branch can bring either to life.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sandbox.workspace.hostgit import GitFailed, git, user_file
from sandbox.workspace.scripts import Scripts, place, text_of

Use = tuple[Path, str]
"""An absolute path, which need not exist, and why it matters."""

HOOK = "Git would run it as a hook."
_SETTINGS = "Git reads it as settings."
_NAMED = "A hook or a setting of git runs it."

_HOOK_NAMES = """applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push
    pre-receive update proc-receive post-receive post-update reference-transaction push-to-checkout
    pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change p4-changelist
    p4-prepare-changelist p4-post-changelist p4-pre-submit"""
_INCLUDE = re.compile(r"include(if\..*)?\.path", re.S)
_OBEYED = ("core.excludesfile", "core.attributesfile", "init.templatedir")
_COMMAND = re.compile(
    r"""pager\..* | (difftool|mergetool|browser|man)\..*\.path | .*(
        fsmonitor | clean | smudge | process | textconv | driver | external | difffilter | editor
        | pager | askpass | gitproxy | helper | program | uploadpack | receivepack | tunnel
        | cmd | command | hook )""",
    re.S | re.X,
)
_MOST_HELPERS = 500
_AGENT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json", ".cursor/hooks.json")
_AGENT_COMMAND = re.compile(r'"command"\s*:\s*"((?:[^"\\]|\\.)*)"')
_HG_INCLUDE = re.compile(r"^%include\s+(.*\S)", re.M)
_HG_PROGRAMS = re.compile(r"^\[(?:hooks|extensions)\](.*?)(?=^\[|\Z)", re.M | re.S)
_HG_COMMAND = re.compile(r"^[\w.-]+ *= *(?:python:)?(.*?)(?::\w+)?$", re.M)


def used_by(folder: Path, git_folder: Path | None) -> Iterator[Use]:
    """For the work tree at `folder`. With no git folder, what the user's own settings name."""
    hook_folders, files = [], [user_file("config"), place(folder, "~/.gitconfig")]
    named = map(os.environ.get, ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"))
    files += [folder / name for name in named if name]
    obeyed = [user_file("ignore"), user_file("attributes")]
    if git_folder:
        common = common_folder(git_folder)
        yield from ((each, "It is a git folder.") for each in (git_folder, common))
        hook_folders.append(common / "hooks")
        obeyed += [common / "info/exclude", common / "info/attributes"]
        files += [common / "config", common / "config.worktree"]
        files += sorted(common.glob("worktrees/*/config.worktree"))
    scripts = Scripts(folder)
    for key, value in _settings(folder, git_folder, files):
        if key == "core.hookspath":
            hook_folders.append(place(folder, value))
        elif key in _OBEYED:
            obeyed.append(place(folder, value))
        elif value.startswith("!") or _COMMAND.fullmatch(key):
            scripts.read(value.removeprefix("!"), folder)
    for hooks in dict.fromkeys(hook_folders):
        yield hooks, HOOK
        for name in _HOOK_NAMES.split():
            yield hooks / name, HOOK
            scripts.read_file(hooks / name)
            if hooks.name == "_":  # husky's hooks hand over to their namesakes one folder up
                scripts.read_file(hooks.parent / name)
        with suppress(OSError, ValueError):
            helpers = () if folder.is_relative_to(os.path.realpath(hooks)) else hooks.rglob("*")
            for file in sorted(islice(helpers, _MOST_HELPERS)):
                if file.suffix != ".sample":
                    yield file, HOOK
                    scripts.read_file(file)
    yield from ((file, _SETTINGS) for file in (*files, *obeyed))
    yield from ((script, _NAMED) for script in scripts.found)


def used_by_other_tools(folder: Path) -> Iterator[Use]:
    """What the settings of direnv, coding agents and Mercurial in `folder` include or run."""
    scripts = Scripts(folder)
    scripts.read_file(folder / ".envrc")
    for name in _AGENT_SETTINGS:
        for command in _AGENT_COMMAND.findall(text_of(folder / name)):
            scripts.read(command.replace('\\"', '"'))
    files = [folder / ".hg/hgrc"]
    for file in files:
        text = text_of(file)
        for name in _HG_INCLUDE.findall(text):
            included = Path(os.path.normpath(place(file.parent, name)))
            if included not in files and len(files) < _MOST_HELPERS:
                files.append(included)
                yield included, "Mercurial reads it as settings."
        for command in _HG_COMMAND.findall("".join(_HG_PROGRAMS.findall(text))):
            scripts.read(command)
    yield from ((script, "A tool on the host would run it unasked.") for script in scripts.found)


def common_folder(git_folder: Path) -> Path:
    """Where a linked work tree's git folder keeps the hooks and settings."""
    return git_folder / (text_of(git_folder / "commondir").strip() or ".")


def _settings(
    folder: Path, git_folder: Path | None, files: list[Path]
) -> Iterator[tuple[str, str]]:
    """Each key with its value. Adds the files that they come from, or might, to `files`."""
    read: set[str] = set()

    def listed(*options: str) -> Iterator[tuple[str, str]]:
        output = b""
        with suppress(GitFailed):  # then git would not obey it either
            output = git(folder, *options, "--list", "--show-origin", "-z", user_config=True)
        fields = os.fsdecode(output).split("\0")[:-1]
        for origin, setting in zip(fields[::2], fields[1::2], strict=True):
            key, _, value = setting.partition("\n")
            file = folder / origin.removeprefix("file:")
            if origin.startswith("file:") and file not in files:
                files.append(file)
            read.add(os.path.normpath(file))
            if _INCLUDE.fullmatch(key):
                files.append(place(file.parent, value))
            if value:
                yield key, value

    yield from listed(*([f"--git-dir={git_folder}"] if git_folder else []), "config")
    for file in files:
        if os.path.normpath(file) not in read and text_of(file):
            yield from listed("config", f"--file={file}")
