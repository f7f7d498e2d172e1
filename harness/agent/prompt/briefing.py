"""The head start: which tests fail, why, and the source files and commits that may be at fault."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from harness.agent.token_budget import TokenBudget
from harness.eventlog.events import Briefed, Tested
from harness.eventlog.report import Failure, Report
from harness.task.testfiles import CODE, is_test_file
from harness.verify.feedback import briefed
from sandbox import Sandbox

Read = Callable[[str], bytes | None]

_SHOWN = 2
_LISTED = 8
_FAILURES = 200
_SEARCHED = 3000  # source files read when looking for a definition
_DEFINES = re.compile(rb"(?m)^(?:export |pub |async )*(?:def|class|function|fn|func) (\w+)")
_IMPORTS = re.compile(
    rb"(?m)^[ \t]*(?:from|import|use|mod|pub mod) (.{1,200})|require\((.{1,200})\)"
)


def head_start(before: Tested, box: Sandbox, budget: TokenBudget) -> Briefed:
    sources = [
        path
        for path in box.list_files()
        if path.endswith(CODE) and not is_test_file(path) and box.policy.writable(path, True)
    ]
    likely = suspects(before.report.without(before.standing.excused), sources, box.baseline.read)
    shown = likely[:_SHOWN]
    others = dict.fromkeys([*likely, *_imported(shown, sources, box.baseline.read)])
    commits = _commits(before.commits, budget.summary // 8)
    text = briefed(before.report, before, budget.summary // 2 - len(commits))
    if before.flaky:
        text += f"\nThese are only flaky, so leave them: {', '.join(before.flaky[:10])}"
    if listed := [path for path in others if path not in shown][:_LISTED]:
        text += f"\nThe bug may also be in: {', '.join(listed)}"
    return Briefed(text + commits, tuple(reversed(shown)))  # likeliest last, like `RunState.focus`


def _commits(lines: Sequence[str], limit: int) -> str:
    ends = accumulate(len(line) + 1 for line in lines)
    if not (fitting := [line for line, end in zip(lines, ends, strict=True) if end <= limit]):
        return ""
    if more := len(lines) - len(fitting):
        fitting.append(f"and {more} more")
    return "\n".join(["\nCommits since the last good one, newest first (`git show ID`):", *fitting])


def suspects(report: Report, sources: Sequence[str], read: Read) -> list[str]:
    """Files that may hold the bug, the likeliest first. Each failure has a share of the vote."""
    by_name = _by_name(sources)
    known = set(sources)
    failures = report.failures[:_FAILURES] or [Failure("", "", report.output, report.places)]
    votes: dict[str, float] = defaultdict(float)
    for failure in failures:
        for path, weight in _clues(failure, by_name):
            if path in known:
                votes[path] += weight / len(failures)

    # A failed assertion's traceback never leaves the test, so the names in it are followed too.
    if len(votes) != 1:
        called = set(re.findall(r"\b(\w{3,})\(", "\n".join(f.trace for f in failures[:5])))
        for path in (list(votes) or sources[:_SEARCHED]) if called else ():
            if hits := called.intersection(map(bytes.decode, _DEFINES.findall(read(path) or b""))):
                votes[path] += min(len(hits), 3) / 4
    if not votes and len(sources) <= _LISTED:
        return list(sources)
    # A package's front page often only passes names on.
    bare = {p for p in votes if p.endswith("__init__.py") and not _DEFINES.search(read(p) or b"")}
    return sorted(votes, key=lambda path: (path in bare, -votes[path]))


def _clues(failure: Failure, by_name: dict[str, list[str]]) -> Iterator[tuple[str, float]]:
    for depth, path in enumerate(failure.files):
        if not is_test_file(path):
            yield path, 2 / (depth + 1)
        else:  # test_x.py is about x.py
            subject = re.sub(r"^test_|[._](test|spec)$", "", _name(path))
            yield from ((source, 1) for source in by_name.get(subject, ()))
    # A suite that is run against several implementations names the one in a test's id.
    for dotted in re.findall(r"\b\w+(?:\.\w+)+", failure.id.partition("[")[2][:200]):
        named = by_name.get(dotted.rpartition(".")[2].lstrip("_"), ())
        yield from ((path, 2) for path in named if f"{dotted.replace('.', '/')}." in path)


def _imported(paths: Sequence[str], sources: Sequence[str], read: Read) -> Iterator[str]:
    """The project's own modules that these files use, as far as their names tell."""
    by_name = _by_name(sources)
    for path in paths:
        lines = b" ".join(map(b"".join, _IMPORTS.findall(read(path) or b"")))
        for word in re.findall(rb"\w+", lines):
            if len(named := by_name.get(word.decode().lstrip("_"), [])) == 1:
                yield named[0]


def _by_name(sources: Sequence[str]) -> dict[str, list[str]]:
    by_name = defaultdict(list)
    for path in sources:
        by_name[_name(path)].append(path)
    return dict(by_name)


def _name(path: str) -> str:
    """The module's name: a package is called after its folder."""
    folder, file = posixpath.split(posixpath.splitext(path)[0])
    name = posixpath.basename(folder) if file in ("__init__", "index", "mod") else file
    return name.lstrip("_")
