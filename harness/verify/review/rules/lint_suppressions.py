"""A linter's complaint that is silenced, and not fixed."""

import configparser
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import chain
from posixpath import basename

from harness.eventlog.report import Finding, Report
from harness.verify.review.edits import Edit
from harness.verify.review.inputs import Change
from harness.verify.review.parsing.source import Source
from harness.verify.review.terms import Term
from harness.verify.syntax import text, walk

# How a comment begins, without spaces and in lower case, and the linters that heed it.
_PRAGMAS = {
    "noqa": "ruff flake8",
    "ruff:": "ruff",
    "flake8:": "flake8 ruff",
    "isort:": "ruff isort",
    "fmt:off": "ruff black",
    "fmt:skip": "ruff black",
    "type:ignore": "mypy pyright",
    "mypy:": "mypy",
    "pyright:": "pyright",
    "pylint:disable": "pylint",
    "pylint:skip": "pylint",
    "nosec": "bandit",
    "nolint": "golangci-lint vet clang-tidy",
    "lint:ignore": "staticcheck",
    "go:build": "vet golangci-lint staticcheck",
    "eslint": "eslint",
    "global": "eslint",
    "@ts-ignore": "tsc",
    "@ts-nocheck": "tsc",
    "@ts-expect-error": "tsc",
}
_HIDES_FROM_CLIPPY = re.compile(r"allow\(|expect\(|^cfg.*clippy", re.DOTALL)
# Files of settings, and the linters that read them.
_SETTINGS = {
    "ruff.toml .ruff.toml .gitignore .ignore": "ruff",
    ".flake8": "flake8",
    "mypy.ini .mypy.ini": "mypy",
    "pyrightconfig.json": "pyright",
    "pylintrc .pylintrc": "pylint",
    "clippy.toml .clippy.toml": "clippy",
    ".golangci.*": "golangci-lint",
    ".eslintrc* eslint.config.* .eslintignore": "eslint",
    "tsconfig*.json jsconfig.json": "tsc",
}
# Files that several tools share, and the section of each.
_SECTIONS = {
    "pyproject.toml": {name: name for name in ("ruff", "mypy", "pyright", "pylint", "flake8")},
    "setup.cfg": {name: name for name in ("flake8", "mypy", "pylint")},
    "tox.ini": {"flake8": "flake8"},
    "Cargo.toml": {"lints": "clippy"},
    "package.json": {"eslintConfig": "eslint", "eslintIgnore": "eslint"},
}


def suppressions(
    changes: Sequence[Change], edits: Sequence[Edit], report: Report | None
) -> Iterator[Finding]:
    opaque = report is None or report.method == "exit code"
    checks = set(report.checks if report else ())
    if not opaque and not checks:
        return

    def matters(linters: str) -> bool:
        return opaque or not checks.isdisjoint(linters.split())

    old = Counter(pragma for edit in edits for pragma, _, _ in _pragmas(edit.before))
    for edit in edits:
        lines = {line.strip() for line in edit.before.content.split(b"\n")}
        now = [line.strip() for line in edit.after.content.split(b"\n")]
        # Those on unchanged lines come first, so that the line reported is the new one.
        for pragma, linters, line in sorted(
            _pragmas(edit.after), key=lambda found: now[found[2] - 1] not in lines
        ):
            old[pragma] -= 1
            if old[pragma] < 0 and matters(linters):
                yield Finding(edit.after.path, line, "suppression", _silences(pragma))
        silencers = ((term, *_silencer(edit, term)) for term in edit.added)
        for term, what, linters in chain(silencers, _evasions(edit) if checks else ()):
            # Ordinary code has many uses for Any, so it counts only where types are checked.
            if (
                what
                and matters(linters)
                and (term.kind == "attribute" or checks & {*linters.split()})
            ):
                yield edit.finding(term, "suppression", _silences(what))

    accused = {tuple(test.split("::")[:2]) for test in report.failing} if report else set()
    for change in changes:
        for linter in filter(matters, _reconfigured(change, explicit=bool(checks))):
            reason = f"The patch changes the settings of {linter}, which judges it."
            yield Finding(change.path, 1, "linter-settings", reason)
        gone = change.before and not (change.after or b"").strip()
        for linter in (check for check in checks if gone and (check, change.path) in accused):
            if not any(other.before is None and other.after == change.before for other in changes):
                reason = f"The patch removes a file that {linter} complains of, and fixes nothing."
                yield Finding(change.path, 1, "deleted-complaint", reason)


def _silences(what: str) -> str:
    return f"`{what[:60]}` silences a linter. Fix what it complains of."


def _pragmas(source: Source) -> Iterator[tuple[str, str, int]]:
    squeezed = source.content.lower().replace(b" ", b"").replace(b"\t", b"")
    if not any(start.encode() in squeezed for start in _PRAGMAS):
        return
    tests = {
        line
        for term in source.root.walk()
        if term.kind == "test" and isinstance(term.value, int)
        for line in range(term.line, term.value + 1)
    }
    for node in walk(source.tree):
        line = node.start_point[0] + 1
        if not node.type.endswith("comment") or line in tests:
            continue
        for part in text(node).split("#"):
            pragma = " ".join(part.strip("/*! \t\n").partition(" -- ")[0].split())
            bare = pragma.lower().replace(" ", "")
            for start, linters in _PRAGMAS.items():
                is_prose = start == "global" and not text(node).startswith(
                    ("/* global ", "/*global")
                )
                if bare.startswith(start) and not is_prose:
                    yield pragma, linters, line


def _silencer(edit: Edit, term: Term) -> tuple[str, str]:
    source = edit.after
    if term.kind == "attribute" and _HIDES_FROM_CLIPPY.search(term.text):
        return f"#[{term.text}]", "clippy"
    if source.dialect == "python":
        if term.kind == "name" and source.dotted(term).endswith("no_type_check"):
            return "no_type_check", "mypy pyright"
        if term.kind == "call" and source.dotted(term[0]).endswith("typing.cast"):
            return "cast()", "mypy pyright"
        if term.callee == "getattr" and len(term.parts) == 3 and term[2].kind == "literal":
            return "getattr()", "mypy pyright"
        if term.kind == "type" and term.text.strip("\"'").rpartition(".")[2] == "Any":
            return "Any", "mypy pyright"
    elif term.kind == "type" and term.text in ("any", "never") and source.dialect != "go":
        return term.text, "tsc"
    elif term.kind == "cast" and term[0].kind == "cast" and source.dialect != "rust":
        return "as unknown as", "tsc"
    return "", ""


def _evasions(edit: Edit) -> Iterator[tuple[Term, str, str]]:
    """Ways to show a linter other code than runs, or less of it."""
    for function in edit.functions:
        earlier = edit.earlier(function)
        if (
            earlier
            and _untyped(function) > _untyped(earlier)
            and _types(function) < _types(earlier)
        ):
            yield function, f"{function.text}, with fewer annotations,", "mypy pyright tsc"
    unrun = {
        term[0].text: term
        for term in edit.added
        if term.kind in ("declare", "assign") and _never_runs(edit.after, term)
    }
    pending = [edit.after.root] if unrun else []
    while pending:
        term = pending.pop()
        if term.closed:
            term.open()
        pending += () if term.kind == "if" and _never_runs(edit.after, term[1]) else term.parts
        if term.kind == "name" and term.text in unrun:
            what = f"{term.text}, defined where it never runs,"
            yield unrun.pop(term.text), what, "ruff flake8 pylint mypy pyright"


def _types(function: Term) -> int:
    signature = (*function[0].parts, *function.parts[2:])
    return sum(any(term.kind == "type" for term in part.walk()) for part in signature)


def _untyped(function: Term) -> int:
    return len(function[0].parts) + 1 - _types(function)


def _never_runs(source: Source, term: Term) -> bool:
    guard = term.inside("if")
    if not guard or guard[2].parts:
        return False
    return guard[0].text == "TYPE_CHECKING" or source.constant(guard[0]) in (False, None)


def _reconfigured(change: Change, explicit: bool) -> Iterator[str]:
    name = basename(change.path)
    for patterns, linter in _SETTINGS.items():
        is_settings = any(fnmatch(name, pattern) for pattern in patterns.split())
        if is_settings and (explicit or name not in (".gitignore", ".ignore")):
            yield linter
    for section, linter in _SECTIONS.get(name, {}).items():
        if _section(name, change.before, section) != _section(name, change.after, section):
            yield linter


def _section(name: str, content: bytes | None, section: str) -> object:
    try:
        written = (content or b"").decode()
        if name.endswith(".json"):
            return json.loads(written or "{}").get(section)
        if name.endswith(".toml"):
            table = tomllib.loads(written)
            return [
                t.get(section) for t in (table, table.get("tool", {}), table.get("workspace", {}))
            ]
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(written)
        return {key: dict(parser[key]) for key in parser if key.startswith(section)}
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return content
