"""The effects of one simple command: what it runs, reads, writes and sets, by its text alone."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sandbox.shell.calls import MORE, UNKNOWN, Invocation, shown
from sandbox.shell.programs import FIND_OUTPUTS, FIND_RUNS, FIND_VALUED
from sandbox.shell.syntax import MAX_LENGTH, MAX_PATH, ShellError


@dataclass(frozen=True, slots=True)
class Runs:
    argv: tuple[str, ...]
    cwd: str
    wrappers: tuple[tuple[str, ...], ...] = ()  # the whole argv of each, outermost first


@dataclass(frozen=True, slots=True)
class Writes:
    path: str  # absolute
    how: str = "file"  # or "folder", which is only made, or "tree", which goes with its contents


@dataclass(frozen=True, slots=True)
class Reads:
    path: str


@dataclass(frozen=True, slots=True)
class Sets:
    name: str  # a variable, or a setting of `git -c`
    value: str


@dataclass(frozen=True, slots=True)
class Unresolved:
    """Something that only running the command would tell. The text says how to rephrase."""

    why: str
    path: bool = False  # only where it writes is unknown, which the mounts and the audit will see


Effect = Runs | Writes | Reads | Sets | Unresolved


class Wrapped(NamedTuple):
    argv: tuple[str, ...]
    cwd: str


class ShellText(NamedTuple):
    text: str
    cwd: str
    arguments: tuple[str, ...] = ()  # $0, $1 and so on


_STREAM = re.compile(r"-|/dev/(stdin|fd/\d+)|/proc/\w+/fd/\d+")
_MAY_CLIMB = re.compile(r"(?:^|/)\.\.?[*?\[][^/]*+/")  # `.*/` matches `../`


def locate(cwd: str, path: str) -> str:
    """The absolute path, or UNKNOWN if only running the command would tell."""
    if len(path) > MAX_PATH or UNKNOWN in path or _MAY_CLIMB.search(path):
        return UNKNOWN
    if not path.startswith("/") and (len(cwd) > MAX_PATH or UNKNOWN in cwd):
        return UNKNOWN
    return posixpath.normpath("/" + posixpath.join(cwd, path).lstrip("/"))


def writing(cwd: str, path: str, how: str = "file") -> Writes | Unresolved:
    if (located := locate(cwd, path)) != UNKNOWN:
        return Writes(located, how)
    if locate("/", path) == UNKNOWN:
        why = "It writes to a path that is known only at run time. Name the path."
    else:
        why = f"It writes {path[:200]} in a folder that is known only at run time."
    return Unresolved(why, path=True)


def consequences(call: Invocation, cwd: str, stdin: str) -> Iterator[Effect | Wrapped | ShellText]:
    """What a call writes, and what else it runs. `stdin` is a heredoc's text, or UNKNOWN."""
    program = call.program
    for folder in call.values(program.folder or call.entry.folder):
        cwd = locate(cwd, folder)
    for writer in (call, *call.modules):
        yield from _written(writer, cwd)
    for text in call.values(program.scripts):
        yield ShellText(text, cwd)
    if call.name == "git":
        for option, value in call.leading:
            if option in ("-c", "--config-env", "--exec-path", "--git-dir") and value:
                name, _, setting = value.partition("=") if option == "-c" else (option, "", value)
                yield Sets(f"git {name}", setting)
    elif call.name == "find":
        yield from _find(call.argv, cwd)
    elif call.name == "alias":
        yield from (ShellText(word.partition("=")[2], cwd) for word in call.arguments)
    elif call.name in ("source", ".") and call.arguments and _STREAM.fullmatch(call.arguments[0]):
        yield from _fed(call, cwd, stdin)
    if program.runs and not call.has(program.inert_with):
        yield from _started(call, cwd, stdin)


def _started(call: Invocation, cwd: str, stdin: str) -> Iterator[Effect | Wrapped | ShellText]:
    """What a wrapper or a shell runs."""
    program, rest = call.program, call.argv[call.rest :]
    if program.runs == "command":
        yield from _wrapped(call, rest[program.skips :], cwd)
    elif program.runs == "text":
        yield ShellText(" ".join(rest), cwd)
    elif program.runs == "first":
        if len(rest) > 1 and rest[0] != "-":
            yield ShellText(rest[0], cwd)
    elif call.has("-c"):
        text, *arguments = (rest[1:] if rest[:1] == ("-",) else rest) or (UNKNOWN,)
        yield ShellText(text, cwd, tuple(arguments))
    elif call.has("-s") or not rest or _STREAM.fullmatch(locate("/", rest[0])) or rest[0] == "-":
        if not call.has("--version --help -n"):
            yield from _fed(call, cwd, stdin)
    elif rest[0].startswith(UNKNOWN):
        yield ShellText(UNKNOWN, cwd)


def _fed(call: Invocation, cwd: str, stdin: str) -> Iterator[Effect | ShellText]:
    yield Unresolved(f"`{call.name}` would run what it reads from stdin. Write the commands out.")
    if stdin != UNKNOWN:
        yield ShellText(stdin, cwd)


def _written(call: Invocation, cwd: str) -> Iterator[Effect]:
    program = call.program
    yield from (writing(cwd, path) for path in call.values(program.outputs) if path != "-")
    if call.name == "dd":
        yield from (writing(cwd, word[3:]) for word in call.arguments if word.startswith("of="))
    if not program.writes or (program.writes_with and not call.has(program.writes_with)):
        return
    paths = call.arguments
    how = "tree" if program.removes else "folder" if call.name == "mkdir" else "file"
    if program.writes == "rest":
        mode_as_option = call.name == "chmod" and call.has("-r -w -x")
        paths = paths if mode_as_option or call.has(program.instead_of_first) else paths[1:]
    elif program.writes == "second":
        paths = paths[1:2]
    elif program.writes == "last" and paths and not (call.name == "install" and call.has("-d")):
        folders = call.values("-t")
        target = folders[-1] if folders else paths.pop() if len(paths) > 1 else "."
        yield from (writing(cwd, path) for path in _destinations(paths, target, bool(folders)))
        paths = paths if program.removes else []
    yield from (writing(cwd, path, how) for path in paths if path)


def _destinations(sources: list[str], target: str, is_folder: bool) -> list[str]:
    """Where `cp` and its like put their sources."""
    last = posixpath.basename(target)
    if "." in last and last not in (".", "..") and len(sources) <= 1 and not is_folder:
        return [target]
    # `cp a b` may make the file b, or b/a; a rule for b covers both.
    names = [posixpath.basename(path.rstrip("/")).replace(UNKNOWN, "*") for path in sources]
    return [posixpath.join(target, name) for name in names]


def _wrapped(
    call: Invocation, argv: tuple[str, ...], cwd: str
) -> Iterator[Effect | Wrapped | ShellText]:
    if call.name in ("env", "sudo"):
        if call.name == "env" and (split := call.values("-S")):
            quoted = ["'" + word.replace("'", "'\\''") + "'" for word in argv]
            yield ShellText(" ".join(["env", *split, *quoted]).replace("\\_", " "), cwd)
            return
        skipped = 0
        for word in argv:
            name, equals, value = word.partition("=")
            if word != "-" and (not equals or UNKNOWN in name):
                break
            skipped += 1
            yield Sets(name, value)
        argv = argv[skipped:]
    elif call.name == "flock" and argv[:1] in (("-c",), ("--command",)):
        yield ShellText(" ".join(argv[1:]), cwd)
        return
    elif call.name == "xargs" and argv:
        yield from (Sets(name, "0") for name in call.values("--process-slot-var"))
        marks = [value or "{}" for name, value in call.options if name in ("-I", "-i")]
        argv = tuple(w.replace(marks[-1], UNKNOWN) for w in argv) if marks else (*argv, MORE)
    if argv:
        yield Wrapped(argv, cwd)


def _find(argv: tuple[str, ...], cwd: str) -> Iterator[Effect | Wrapped]:
    at = 1
    while at < len(argv) and re.fullmatch(r"-[HLP-]|-O\d|-D", argv[at]):
        at += 1 + (argv[at] == "-D")
    roots = []
    while at < len(argv) and not argv[at].startswith("-") and argv[at] not in ("(", "!"):
        roots.append(argv[at])
        at += 1
    roots = [UNKNOWN] if "-files0-from" in argv else roots or ["."]
    hidden = MORE in argv[:at]
    words = iter(argv[at:])
    for word in words:
        if word == "-delete":
            yield from (writing(cwd, posixpath.join(root, "*")) for root in roots)
        elif word in FIND_OUTPUTS:
            yield writing(cwd, next(words, ""))
        elif word in FIND_RUNS:
            command: list[str] = []
            for part in words:
                if part == ";" or (part == "+" and command[-1:] == ["{}"]):
                    break
                command.append(part)
            for root in roots if command else ():
                yield from _found(command, root, cwd, in_place="dir" in word)
        elif re.fullmatch(FIND_VALUED, word, re.X):
            next(words, "")
        else:
            hidden = hidden or UNKNOWN in word[:2]
    if hidden:
        command_text = shown(" ".join(argv))[:200]
        yield Unresolved(f"`{command_text}` may gain actions at run time. Quote its variables.")


def _found(command: list[str], root: str, cwd: str, in_place: bool) -> Iterator[Wrapped]:
    """What find runs for the files under `root`."""
    places = [(cwd, f"{root}/*")]
    if in_place:  # in each file's own folder, which for `root` itself is the one above
        above, name = posixpath.split(root.rstrip("/") or "/")
        places = [(locate(cwd, root), "./*"), (locate(cwd, above), f"./{name}/*")]
    for folder, found in places:
        if len(found) * sum(part.count("{}") for part in command) > MAX_LENGTH:
            raise ShellError(f"it expands to more than {MAX_LENGTH:,} characters")
        yield Wrapped(tuple(part.replace("{}", found) for part in command), folder)
