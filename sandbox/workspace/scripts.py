"""Finding the files that a hook or another script on the host runs, directly or in turn."""

import os
import re
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

_STARTER = re.compile(
    r"\.|source(_env\w*)?|(ba|da|z|k|fi)?sh|python[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php"
    r"|pwsh|run"
)
_PRELUDE = re.compile(r"if|then|elif|else|do|while|until|!|\{|exec|env|command|time|\w+=.*|-.*")
_EXPANSION = re.compile(r"\$\([^()]*\)|`[^`]*`|\$\{[^{}]*\}|\$\w+")
_INTERPRETER = re.compile(  # such as $PYTHON or $(which node). A linter's operands are not run
    r"""(?ix) \$ (?: \w*? | [{(] [^(){}]{0,80}? )
    (?: py (?:thon[\d.]*)? | node | (?:ba)?sh | shell | ruby | perl | php ) (?:_?(?:bin|exe|cmd))?
    [})]? (?="?[ \t])"""
)
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_BINDING = re.compile(r"(?:^|[\s;])(?:(\w+)=|for (\w+) in )((?:\$\([^()]*\)|[^\s;])+)")
_CASE_LABEL = re.compile(r"(?m)^[ \t]*[^\s()|]++(?: *\| *[^\s()|]+)*+\)")
_CALL = re.compile(r"(?i)(?:run|call|check_output|exec|spawn|system|popen|require)\w*[ (](.*)")
_LITERAL = re.compile(r"""(["'`])(.*?)\1|sys\.executable""")
_MODULE_FILES = (".py", "/__init__.py", "/__main__.py")
_MANAGERS = {  # what a hook manager's hooks mention, and the file that lists its commands
    ".pre-commit-config.yaml": ".pre-commit-config.yaml",
    "lefthook": "lefthook.yml",
}
_MANAGED = re.compile(r"""^[- \t]*(?:entry|run): *(["']?)(.*?)\1 *$""", re.M)
_UNKNOWN = "\ufffd"
_MAX_SCRIPT = 1 << 16
_MAX_VALUE = 200
_MOST_FOLDERS = 8


class Scripts:
    """Collects what commands run from the folder `top`. The paths in `found` need not exist."""

    def __init__(self, top: Path) -> None:
        self.found: list[Path] = []
        self._top = top
        self._read: set[str] = set()

    def read_file(self, file: Path) -> None:
        text = text_of(file)
        if text and (real := os.path.realpath(file)) not in self._read:
            self._read.add(real)
            first = text.partition("\n")[0]
            has_shebang = first.startswith("#!")
            is_shell = re.search(r"sh\b", first) if has_shebang else file.suffix in ("", ".sh")
            self.read(text if is_shell else _calls(text), file.parent, Path(real).parent)
            for name in (name for mention, name in _MANAGERS.items() if mention in text):
                for _, command in _MANAGED.findall(text_of(self._top / name)):
                    self.read(command)

    def read(self, text: str, *homes: Path) -> None:
        """Of shell text. A path that starts with a variable is also looked for in `homes`."""
        folders = [self._top]  # any of which may be the current one
        for words in _commands(text):
            while words and _PRELUDE.fullmatch(words[0]):
                del words[0]
            match [word for word in words if not word.startswith("-")]:
                case ["cd" | "pushd", word] if len(folders) < _MOST_FOLDERS:
                    places = _places(word, folders, homes)
                    folders += [p for p in places if stat.S_ISDIR(_mode(p)) and p not in folders]
                case ["run-parts", word, *_]:
                    self._read_command([f"{word}/*"], folders, homes)
                case [program, *rest]:
                    self._read_command([program, *(w for w in rest if w != ".")], folders, homes)
            for module in re.findall(rf"(?:python[\d.]*|{_UNKNOWN}) -m ?([\w.]+)", " ".join(words)):
                stem = module.strip(".").replace(".", "/")
                self.found += [each / f"{stem}{end}" for each in folders for end in _MODULE_FILES]

    def _read_command(self, words: list[str], folders: list[Path], homes: tuple[Path, ...]) -> None:
        for before, word in pairwise(["", *words]):
            started = _STARTER.fullmatch(before.rpartition("/")[2])
            is_run = (not before and "/" in word) or started
            for named in _places(word, folders, homes):
                for file in self._matches(named) if is_run and "*" in named.name else [named]:
                    mode = _mode(file)
                    if stat.S_ISREG(mode) and (is_run or mode & stat.S_IXUSR):
                        self.found.append(file)
                        self.read_file(file)
                    elif not mode and is_run and re.search(r"[./]", word):
                        self.found.append(file)

    def _matches(self, pattern: Path) -> list[Path]:
        """A folder of which every file is run counts as a whole, so that none can be added."""
        if pattern.name == "*" and not self._top.is_relative_to(os.path.normpath(pattern.parent)):
            self.found.append(pattern.parent)
        with suppress(OSError, ValueError):
            return sorted(pattern.parent.glob(re.sub(r"\*+", "*", pattern.name)))
        return []


def place(folder: Path, value: str) -> Path:
    """Where a setting's or a command's path leads from `folder`."""
    return folder / os.path.expanduser(value)  # noqa: PTH111 (Path's raises for an unknown user)


def text_of(file: Path) -> str:
    """The start of a plain text file. Empty for anything else."""
    if stat.S_ISREG(_mode(file)):
        with suppress(OSError), file.open("rb") as opened:
            data = opened.read(_MAX_SCRIPT)
            return "" if b"\0" in data else os.fsdecode(data)
    return ""


def _places(word: str, folders: list[Path], homes: tuple[Path, ...]) -> list[Path]:
    rest = word.removeprefix(f"{_UNKNOWN}/")
    if not rest or _UNKNOWN in rest:
        return []
    places = [place(base, rest) for base in (folders if rest == word else (*folders, *homes))]
    return [p for p in places if _mode(p.parent if "*" in p.name else p)] or places


def _calls(source: str) -> str:
    """As shell text, the strings that other code passes to `subprocess` or the like."""
    calls = (_LITERAL.finditer(arguments) for arguments in _CALL.findall(source))
    return "\n".join(" ".join(found[2] if found[1] else "python" for found in c) for c in calls)


def _lines(text: str) -> Iterator[str]:
    """Each line but comments, and again with what its variables are known to stand for."""
    values: dict[str, str] = {}

    def filled(part: str) -> str:
        return _VARIABLE.sub(lambda use: values.get(use[1] or use[2], use[0]), part)

    for line in _CASE_LABEL.sub("", text.replace("\\\n", " ")).splitlines():
        if not line.lstrip().startswith("#"):
            for assigned, looped, value in _BINDING.findall(line):
                values[assigned or looped] = re.sub("[\"']", "", filled(value))[:_MAX_VALUE]
            yield from dict.fromkeys((line, filled(line), filled(_INTERPRETER.sub("python", line))))


def _commands(text: str) -> Iterator[list[str]]:
    """Roughly the simple commands, with a mark for whatever is known only at run time."""
    for line in _lines(text):
        parts = [line]
        while match := _EXPANSION.search(parts[0]):
            parts[0] = parts[0].replace(match[0], _UNKNOWN)
            if match[0].startswith(("$(", "`")):
                parts.append(match[0].strip("$()`"))
        for part in parts:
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
