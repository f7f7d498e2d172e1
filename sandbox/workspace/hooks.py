"""The files that the host's git runs or obeys: hooks, settings, and the programs that they name.

Every value of every setting counts, even one that another overrides, and so does every included
file, even one whose condition is false: a change of branch can bring either to life.
"""

import os
import re
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

from sandbox.workspace.hostgit import GitFailed, git, user_file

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
_STARTER = re.compile(
    r"\.|source|(ba|da|z|k|fi)?sh|python[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php|pwsh|run"
)
_PRELUDE = re.compile(r"if|then|elif|else|do|while|until|!|\{|exec|env|command|time|\w+=.*|-.*")
_EXPANSION = re.compile(r"\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$\w+")
_MODULE_FILES = (".py", "/__init__.py", "/__main__.py")
_MANAGERS = {  # what a hook manager's hooks mention, and the file that lists its commands
    ".pre-commit-config.yaml": ".pre-commit-config.yaml",
    "lefthook": "lefthook.yml",
}
_MANAGED = re.compile(r"""^[- \t]*(?:entry|run): *(["']?)(.*?)\1 *$""", re.M)
_UNKNOWN = "\ufffd"
_MAX_SCRIPT = 1 << 16
_MOST_HELPERS = 500


def used_by(folder: Path, git_folder: Path | None) -> Iterator[Use]:
    """For the work tree at `folder`. With no git folder, what the user's own settings name."""
    hook_folders, files = [], [user_file("config"), _place(folder, "~/.gitconfig")]
    files += [
        folder / os.environ[name] for name in _given("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
    ]
    obeyed = [user_file("ignore"), user_file("attributes")]
    if git_folder:
        common = common_folder(git_folder)
        yield from ((each, "It is a git folder.") for each in (git_folder, common))
        hook_folders.append(common / "hooks")
        obeyed += [common / "info/exclude", common / "info/attributes"]
        files += [common / "config", common / "config.worktree"]
        files += sorted(common.glob("worktrees/*/config.worktree"))
    scripts = _Scripts(folder)
    for key, value in _settings(folder, git_folder, files):
        if key == "core.hookspath":
            hook_folders.append(_place(folder, value))
        elif key in _OBEYED:
            obeyed.append(_place(folder, value))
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


def common_folder(git_folder: Path) -> Path:
    """Where a linked work tree's git folder keeps the hooks and settings."""
    return git_folder / (_text(git_folder / "commondir").strip() or ".")


def _given(*variables: str) -> list[str]:
    return [name for name in variables if os.environ.get(name)]


def _place(folder: Path, value: str) -> Path:
    return folder / os.path.expanduser(value)  # noqa: PTH111 (Path's raises for an unknown user)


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
                files.append(_place(file.parent, value))
            if value:
                yield key, value

    yield from listed(*([f"--git-dir={git_folder}"] if git_folder else []), "config")
    for file in files:
        if os.path.normpath(file) not in read and _text(file):
            yield from listed("config", f"--file={file}")


class _Scripts:
    """The files that shell text plainly runs, and those that they run in turn."""

    def __init__(self, top: Path) -> None:
        self.found: list[Path] = []
        self._top = top
        self._read: set[str] = set()

    def read_file(self, file: Path) -> None:
        text = _text(file)
        if text and (real := os.path.realpath(file)) not in self._read:
            self._read.add(real)
            first = text.partition("\n")[0]
            if re.match(r"#!.*sh\b", first) or (first[:2] != "#!" and file.suffix in ("", ".sh")):
                self.read(text, file.parent, Path(real).parent)
            for name in (name for mention, name in _MANAGERS.items() if mention in text):
                for _, command in _MANAGED.findall(_text(self._top / name)):
                    self.read(command)

    def read(self, text: str, *homes: Path) -> None:
        """A path that starts with a variable is looked for at the top, and in each of `homes`."""
        for words in _commands(text):
            while words and _PRELUDE.fullmatch(words[0]):
                del words[0]
            operands = [word for word in words if not word.startswith("-")]
            for before, word in pairwise(
                ["", *operands[:1], *(w for w in operands[1:] if w != ".")]
            ):
                started = _STARTER.fullmatch(before.rpartition("/")[2]) or before == _UNKNOWN
                first = not before and "/" in word
                for file in self._places(word, homes):
                    mode = _mode(file)
                    if stat.S_ISREG(mode) and (first or started or mode & stat.S_IXUSR):
                        self.found.append(file)
                        self.read_file(file)
                    elif not mode and (first or (started and re.search(r"[./]", word))):
                        self.found.append(file)
            for module in re.findall(rf"(?:python[\d.]*|{_UNKNOWN}) -m ?([\w.]+)", " ".join(words)):
                stem = module.strip(".").replace(".", "/")
                self.found += [self._top / f"{stem}{end}" for end in _MODULE_FILES]

    def _places(self, word: str, homes: tuple[Path, ...]) -> list[Path]:
        rest = word.removeprefix(f"{_UNKNOWN}/")
        if not rest or _UNKNOWN in rest:
            return []
        bases = (self._top,) if rest == word else (self._top, *homes)
        places = [_place(base, rest) for base in bases]
        return [*filter(_mode, places)] or places


def _commands(text: str) -> Iterator[list[str]]:
    """Roughly the simple commands, with a mark for whatever is known only at run time."""
    for line in text.replace("\\\n", " ").splitlines():
        parts = [line]
        while match := _EXPANSION.search(parts[0]):
            parts[0] = parts[0].replace(match[0], _UNKNOWN)
            if match[0].startswith(("$(", "`")):
                parts.append(match[0].strip("$()`"))
        for part in () if line.lstrip().startswith("#") else parts:
            lexer = shlex.shlex(part, posix=True, punctuation_chars=";&|()")
            lexer.whitespace_split = True
            words: list[str] = []
            with suppress(ValueError):  # a quote that runs over lines
                for word in lexer:
                    if word.strip(";&|()"):
                        words.append(word)
                    else:
                        yield words
                        words = []
            yield words


def _mode(file: Path) -> int:
    try:
        return file.stat().st_mode
    except (OSError, ValueError):
        return 0


def _text(file: Path) -> str:
    """The start of a plain text file. Empty for anything else."""
    if stat.S_ISREG(_mode(file)):
        with suppress(OSError), file.open("rb") as opened:
            data = opened.read(_MAX_SCRIPT)
            return "" if b"\0" in data else os.fsdecode(data)
    return ""
