"""Recognising a command that runs tests, and spelling it as jevbox would run it.

What only serves the CI server goes: coverage, reports, sharding, and stopping at the first failure.
"""

import posixpath
import re
from collections.abc import Sequence

from sandbox.environment.detection.recipe import UNKNOWN
from sandbox.environment.detection.words import join, options
from sandbox.environment.project import Kind

_PYTEST_FLAGS = re.compile(
    r"-[vqxs]+|-r\w+|--(verbose|quiet|exitfirst|no-cov|cov-(branch|append|reset)|showlocals"
    r"|codspeed|store-durations|emoji)"
)
_PYTEST_VALUED = re.compile(
    r"-n|-r|--(cov(-\S+)?|junit\S+|color|maxfail|basetemp|durations\S*|dist|numprocesses|tb|html"
    r"|splits|group|shard-id|num-shards|capture|\w+-report\S*|report-log)"
)
_TEST_SCRIPT = re.compile(r"(run_?|all_?)?tests?\.py|run_?test\w*\.py|tests?/(run|__main__)\.py")
_CARGO_KEPT = ("--workspace", "--all", "--all-features", "--no-default-features", "--lib")
_CARGO_VALUED = ("--features", "-F", "--package", "-p", "--exclude")
_NOT_THE_SUITE = ("--no-run", "--doc", "--test", "--example", "--manifest-path", "--collect-only")


def recognise(words: Sequence[str]) -> tuple[Kind, str] | None:
    if any(word.partition("=")[0] in _NOT_THE_SUITE for word in words[1:]) and words[0] != "node":
        return None
    match words:
        case ["pytest" | "py.test", *rest]:
            return _python(["pytest", "-q"], _for_pytest(rest))
        case ["python", "-m", "pytest", *rest]:
            return _python(["python", "-m", "pytest", "-q"], _for_pytest(rest))
        case ["python", "-m", "unittest", *_] | ["python", "-m", "django", "test", *_]:
            return _python(words[:3], words[3:])
        case ["django-admin", "test", *rest]:
            return _python(["python", "-m", "django", "test"], rest)
        case ["python", script, *rest] if _runs_tests(posixpath.normpath(script), rest):
            return _python(["python", posixpath.normpath(script)], rest)
        case ["cargo", *rest]:
            return _cargo([word for word in rest if not word.startswith("+")])
        case ["go", "test", *rest] | ["gotestsum", *rest]:
            return "go", _go(rest)
        case ["npm" | "yarn" | "pnpm", *rest]:
            script = next((word for word in rest if word != "run" and word[:1] != "-"), "")
            is_test = re.fullmatch(r"(ci:)?(test|t|unit|coverage|ci)([:-][\w:-]+)?", script)
            if is_test and (script != "ci" or "run" in rest):
                return "npm", f"npm run {'test' if script == 't' else script}"
        case ["jest" | "vitest" | "mocha" as program, *_]:
            return "npm", f"npx {program}{' run' if program == 'vitest' else ''}"
        case ["node", "--test", *_]:
            return "npm", join(words)
    return None


def _python(program: Sequence[str], arguments: Sequence[str]) -> tuple[Kind, str]:
    """An argument that is not known goes, with the option that it may belong to."""
    kept: list[str] = []
    for word in arguments:
        if UNKNOWN not in word:
            kept += [] if word in ("--failfast", "") else [word]
        elif kept and not word.startswith("-") and re.fullmatch(r"-[kmpco]|--[\w-]+", kept[-1]):
            kept.pop()
    if "--testrunner" in kept[:-1] and "xml" in kept[(at := kept.index("--testrunner")) + 1]:
        del kept[at : at + 2]
    return "python", join([*program, *kept])


def _for_pytest(words: Sequence[str]) -> list[str]:
    kept, wants_value = [], False
    for word in words:
        name, equals, _ = word.partition("=")
        is_value, wants_value = wants_value and not word.startswith("-"), False
        if is_value or _PYTEST_FLAGS.fullmatch(word) or re.fullmatch(r"-n\w+", word):
            continue
        if _PYTEST_VALUED.fullmatch(name):
            wants_value = not equals
        else:
            kept.append(word)
    return kept


def _runs_tests(script: str, arguments: Sequence[str]) -> bool:
    name = posixpath.basename(script)
    if name == "manage.py":
        return list(arguments[:1]) == ["test"]
    return bool(_TEST_SCRIPT.fullmatch(name) or _TEST_SCRIPT.fullmatch(script))


def _cargo(words: Sequence[str]) -> tuple[Kind, str] | None:
    found, others = options(words, _CARGO_VALUED)
    runs = others[:1] in (["test"], ["llvm-cov"], ["tarpaulin"])
    if not (runs or others[:2] in (["hack", "test"], ["nextest", "run"])):
        return None
    kept = ["cargo", "test", "--no-fail-fast"]
    for name, value in found:
        if name in _CARGO_KEPT:
            kept.append(name)
        elif name in _CARGO_VALUED and value and UNKNOWN not in value:
            kept += [name, value]
    return "cargo", join(kept)


def _go(words: Sequence[str]) -> str:
    """Always every package, since a job often names them with `$(go list ...)`."""
    found, _ = options([word for word in words if word != "--"], ["-tags"])
    kept = [f"-tags={tags}" for name, tags in found if name == "-tags" and UNKNOWN not in tags]
    return join(["go", "test", *kept, *(name for name, _ in found if name == "-short"), "./..."])
