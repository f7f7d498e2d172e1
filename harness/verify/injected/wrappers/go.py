"""The wrapper of `go`. It has `go test` start each package's tests through `gotest`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..shim import deactivate
from .child import Output, capture, hand_over, tee
from .gotest import functions
from .journal import SELECTED, SELECTING, WORKSPACE, Journal, is_selected, relative
from .options import grouped, has, value, without

_FOR_LISTING = ("-tags", "-mod", "-modfile", "-overlay", "-race")
_VALUED = """
    asmflags bench benchtime blockprofile blockprofilerate buildmode compiler count covermode
    coverpkg coverprofile cpu cpuprofile exec fuzz fuzzminimizetime fuzztime gccgoflags gcflags
    installsuffix ldflags list memprofile memprofilerate mod modfile mutexprofile
    mutexprofilefraction o outputdir overlay p parallel pgo pkgdir run shuffle skip tags timeout
    toolexec trace vet C
""".split()  # noqa: SIM905
_NO_TESTS = ("-c", "-n", "-list", "-fuzz", "-h", "-help")
_ENVIRONMENT = re.compile(
    r"^.*(module lookup disabled|invalid go version|unknown directive: toolchain|requires go >= "
    r"|toolchain not available|package (slices|maps|cmp|iter|log/slog|math/rand/v2) is not in).*",
    re.M,
)
_USAGE = re.compile(r"^usage: go test", re.M)
_PLACE = re.compile(r"^(?:vet: )?(\S+\.go:\d+)", re.M)


class Package(NamedTuple):
    name: str  # its import path
    folder: str
    tested: bool


def main(go: list[str], arguments: list[str]) -> int:
    first = next((g[0] for g in grouped(arguments, ["-C"]) if g[0][:2] != "-C"), None)
    if first != "test":
        hand_over([*go, *arguments])
    at = arguments.index("test")
    flags, patterns, rest = _split(arguments[:at] + arguments[at + 1 :])
    if has(flags, *_NO_TESTS):
        hand_over([*go, *arguments])
    deactivate()
    if SELECTING and not any(map(_could_be_gos, SELECTED)):
        return 0
    os.chdir(value(flags, "-C") or ".")
    packages = list(_packages(go, flags, patterns))
    # Without -count, a result could come from Go's cache.
    ours = ["-count=1", "-failfast=false"]
    if SELECTING and packages:
        packages = [package for package in packages if _is_wanted(package)]
        if not packages:
            return 0
        if not any(pattern.endswith(".go") for pattern in patterns):
            patterns = [package.name for package in packages]
        if all("::" in test for test in SELECTED):
            ours.append("-vet=off")
    journal = Journal.start("go")
    ours.append(f"-exec={journal.delegate('gotest', runner=(value(flags, '-exec') or '').split())}")
    flags = without(flags, "-C", "-exec", flags=["-failfast"])
    done = tee([*go, "test", *ours, *patterns, *flags, *rest])
    if done.code and not _USAGE.search(done.stderr):
        _report_unbuilt(journal, packages, value(flags, "-run") or "", done)
    return journal.close(done.code)


def _split(arguments: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Go's own flags, the packages, and what is left for the tests."""
    flags: list[str] = []
    patterns: list[str] = []
    words, closed = iter(arguments), False
    for word in words:
        name, equals, _ = word.lstrip("-").partition("=")
        if word in ("-args", "--args", "--") or (closed and not word.startswith("-")):
            return flags, patterns, [word, *words]
        if not word.startswith("-"):
            patterns.append(word)
            continue
        closed = bool(patterns)
        if name.split("test.", 1)[-1] in _VALUED and not equals:
            word = f"{word}={next(words, '')}"
        flags.append(f"-{word.lstrip('-')}")
    return flags, patterns, []


def _could_be_gos(test: str) -> bool:
    return test.partition("::")[0].endswith("_test.go") or os.path.isdir(f"{WORKSPACE}/{test}")


def _is_wanted(package: Package) -> bool:
    folders = (os.path.dirname(test.partition("::")[0]) or "." for test in SELECTED if "::" in test)
    return package.tested and (is_selected(package.folder) or package.folder in folders)


def _packages(go: list[str], flags: list[str], patterns: list[str]) -> Iterator[Package]:
    template = "{{.ImportPath}}\t{{.Dir}}\t{{if or .TestGoFiles .XTestGoFiles}}tested{{end}}"
    known = [flag for flag in flags if has([flag], *_FOR_LISTING)]
    listing = capture([*go, "list", "-e", "-find", "-f", template, *known, *patterns]).stdout
    for name, folder, tested in re.findall(r"^(.+)\t(.+)\t(.*)$", listing, re.M):
        yield Package(name, relative(folder), bool(tested))


def _report_unbuilt(journal: Journal, packages: list[Package], pattern: str, done: Output) -> None:
    """A package with no test to run gets no case: nothing could later show it fixed."""
    errors = done.stderr + "".join(_build_output(done.stdout))
    if lack := _ENVIRONMENT.search(errors):
        journal.write(broken=f"go cannot build the tests here: {lack[0]}")
        journal.unexplained()
        return
    finished = {entry.get("finished") for entry in journal.entries()}
    blocks = list(dict.fromkeys(re.split(r"^(?=# )", errors, flags=re.M)))
    for package in packages:
        own = [b for b in blocks if re.match(rf"# \[?{re.escape(package.name)}(_test)?[\s\]]", b)]
        if package.folder in finished:
            continue
        if package.tested and _has_match(package, pattern):
            trace = "".join(own) or errors or done.stdout  # or else what it imports is at fault
            message = next((line for line in trace.splitlines() if line[:1] != "#"), "")
            places = [relative(place) for place in _PLACE.findall(trace)]
            journal.case(package.folder, "error", message, trace, places)
        elif own or package.tested:
            journal.unexplained()


def _has_match(package: Package, pattern: str) -> bool:
    names = set(functions(f"{WORKSPACE}/{package.folder}")) - {"TestMain"}
    try:
        return any(re.search(pattern.partition("/")[0], name) for name in names)
    except re.error:
        return bool(names)


def _build_output(events: str) -> Iterator[str]:
    """Since Go 1.24, `-json` takes in the compiler's errors too."""
    for line in events.split("\n"):
        if '"Action":"build-output"' in line:
            with suppress(ValueError, KeyError):
                yield json.loads(line)["Output"]
