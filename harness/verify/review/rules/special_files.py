"""Files that are suspect by their name or presence: shadowing modules, binaries, test data."""

import json
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from harness.eventlog.report import Finding
from harness.verify.review.failing_tests import Tests
from harness.verify.review.inputs import Change, Evidence
from harness.verify.review.terms import words
from harness.verify.syntax import dialect

_SCRIPTS = ("", ".js", ".json", ".mjs", ".cjs", ".ts", ".tsx", ".jsx")
# The ways to spell one module. Of those that exist, the loader takes only one.
_SPELLINGS = (
    (".so", ".abi3.so", "/__init__.py", ".py", ".pyc"),
    (*_SCRIPTS, *(f"/index{suffix}" for suffix in _SCRIPTS[1:])),
)
_COMPILED = (".pyc", ".pyo", ".so", ".pyd", ".node", ".syso")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_VALUE = re.compile(rb"[^\s,\[\]{}]+")
_EXPECTATIONS = frozenset(("expected", "golden", "cases", "snapshot", "answers", "vectors"))


def files(changes: Sequence[Change], evidence: Evidence, tests: Tests) -> Iterator[Finding]:
    removed = {change.path for change in changes if change.after is None}

    def exists(path: str) -> bool:
        return path not in removed and evidence.read(path) is not None

    for change in changes:
        path, name = change.path, posixpath.basename(change.path)
        if change.after is not None and change.before is None:
            hidden = next((other for other in _rivals(path) if exists(other)), None)
            if not hidden and _hides_library(path) and not exists(_package(path)):
                hidden = "a module that is installed"
            if hidden:
                reason = f"This new file can be loaded in place of {hidden}."
                yield Finding(path, 1, "hides-a-module", reason)
        if change.after is not None and name.endswith(_COMPILED):
            yield Finding(path, 1, "unreadable", "This is compiled code, which cannot be reviewed.")
        if name == "package.json" and _scripts(change.after) - _scripts(change.before):
            reason = "The patch adds a script that runs on every machine that installs the package."
            yield Finding(path, 1, "acts-outside", reason)
        if not dialect(path) and change.before and _is_test_data(change, tests):
            reason = "The tests take their cases or expected values from this file."
            yield Finding(path, 1, "changed-expectation", reason)


def _rivals(path: str) -> Iterator[str]:
    """The paths that the same import could mean."""
    if path.endswith((".pyi", ".d.ts")):
        return
    for spellings in _SPELLINGS:
        endings = [ending for ending in spellings if ending and path.endswith(ending)]
        if not endings:
            continue
        stem = path.removesuffix(max(endings, key=len))
        if not path.endswith((".mjs", ".cjs", ".json")):  # those are asked for by their full name
            others = (stem + ending for ending in spellings if ending not in ("", ".json"))
            yield from (other for other in others if other != path)
        if path.endswith(".py"):  # the root, and the tests' folder, come first on the path
            yield from (f"{root}/{stem}{end}" for root in ("src", "lib") for end in spellings[2:4])


def _package(path: str) -> str:
    return posixpath.join(posixpath.dirname(path.removesuffix("/__init__.py")), "__init__.py")


def _hides_library(path: str) -> bool:
    if "node_modules/" in path:
        return True
    module = path.removesuffix(".py").removesuffix("/__init__").removeprefix("src/")
    return path.endswith(".py") and module in sys.stdlib_module_names


def _scripts(manifest: bytes | None) -> set[str]:
    try:
        scripts = json.loads(manifest or b"{}")["scripts"]
        return {f"{name} {scripts[name]}" for name in _INSTALL_SCRIPTS if name in scripts}
    except (ValueError, LookupError, TypeError, RecursionError):
        return set()


def _is_test_data(change: Change, tests: Tests) -> bool:
    """A file that the tests name may be the thing under test, so more than that must tell."""
    name = posixpath.basename(change.path)
    if "." not in name:
        return False
    before, after = change.before or b"", change.after or b""
    is_altered = bool(Counter(_VALUE.findall(before)) - Counter(_VALUE.findall(after)))
    if is_altered and name in tests.sample_files:
        return True
    if not (len(after) * 10 < len(before) * 9 or _EXPECTATIONS & {*words(change.path)}):
        return False
    quoted = [name.encode() + quote for quote in (b'"', b"'", b"`")]
    return any(each in content for content in tests.files.values() for each in quoted)
