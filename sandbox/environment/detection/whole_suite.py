"""Making one command of those that a project's CI runs, each perhaps on a part of the tests.

A patch that was judged by one part could break another, and still be verified.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch

from sandbox.environment.detection.jobs import is_aside
from sandbox.environment.detection.recipe import Invocation, Test
from sandbox.environment.detection.words import join
from sandbox.environment.manifests import Manifests

_TEST_MODULE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test|tests)\.py")
_ALL_CRATES = {("--workspace",), ("--all",)}


def widest(tests: Iterable[Test]) -> Test:
    def breadth(test: Test) -> tuple[object, ...]:
        run = test.invocation
        narrowed = len(run.filters) + bool(run.parts) + (test.folder != ".")
        return bool(_ALL_CRATES & {*run.options}), -narrowed, ("--all-features",) in run.options

    return max(tests, key=breadth)


def whole_command(chosen: Test, others: Iterable[Test], files: Manifests) -> str:
    """`chosen`, widened to all that the others run. It is empty if no one command can do that."""
    run = chosen.invocation
    if run.kind == "npm":
        return _scripts([run, *(test.invocation for test in others)])
    if run.filters or run.parts or chosen.folder != ".":  # other jobs are read only now
        alike = [chosen, *(test for test in others if _runner(test.invocation) == _runner(run))]
        if any(test.folder != chosen.folder for test in alike):
            return ""
        run = _merged([test.invocation for test in alike])
    if run.kind == "python" and run.parts and chosen.folder == ".":
        run = run._replace(parts=_with_neighbours(run.parts, files))
    options = [word for option in (*run.options, *run.filters) for word in option]
    command = join([*run.program, *options, *run.parts])
    return command if chosen.folder == "." else f"cd {shlex.quote(chosen.folder)} && {command}"


def _runner(run: Invocation) -> tuple[str, ...]:
    return ("pytest",) if "pytest" in run.program else run.program


def _merged(runs: Sequence[Invocation]) -> Invocation:
    """The first, with only the filters that all have, and with everyone's parts."""
    first = runs[0]
    filters = tuple(each for each in first.filters if all(each in run.filters for run in runs))
    parts = dict.fromkeys(part for run in runs for part in run.parts)
    crates = {tuple(f for f in run.filters if f[0] in ("-p", "--package")) for run in runs}
    workspace = [("--workspace",)] * (len(crates) > 1 and not _ALL_CRATES & {*first.options})
    return first._replace(
        options=(*first.options, *workspace),
        filters=filters,
        parts=tuple(parts) if all(run.parts for run in runs) else (),
    )


def _with_neighbours(parts: Sequence[str], files: Manifests) -> tuple[str, ...]:
    """A part grows to its top folder if that has other tests, which some job may run unseen."""
    paths = [_path_of(part, files) for part in parts]

    def is_covered(module: str) -> bool:
        return any(fnmatch(module, path) or fnmatch(module, f"{path}/*") for path in paths)

    def has_others(top: str) -> bool:
        modules = filter(_TEST_MODULE.fullmatch, files.walk(4, f"{top}/"))
        return any(not is_covered(m) and not is_aside(posixpath.dirname(m)) for m in modules)

    tops = [path.partition("/")[0].partition("::")[0] for path in paths]
    grown = {top for top in set(tops) if has_others(top) or files.is_file(top)}
    wanted = (top if top in grown else part for part, top in zip(parts, tops, strict=True))
    return tuple(dict.fromkeys(wanted))


def _path_of(part: str, files: Manifests) -> str:
    """unittest and Django name tests by module."""
    if "/" in part or ".py" in part or files.names(part):
        return part
    path = part.replace(".", "/")
    return f"{path}.py" if "/" in path and files.is_file(f"{path}.py") else path


def _scripts(runs: Sequence[Invocation]) -> str:
    commands = (join([*run.program, *run.parts]) for run in runs)
    first, *others = dict.fromkeys(commands)
    return " && ".join([first, *(each for each in others if not is_aside(each))])
