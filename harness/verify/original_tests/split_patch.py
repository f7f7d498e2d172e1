"""Splitting a patch into its changes to the source and its changes to the tests."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from harness.eventlog.report import Place, Report
from harness.task.testfiles import CODE, LINTER_SETTINGS, is_test_file, runner_settings
from harness.verify.command_scripts import scripts
from harness.verify.original_tests import inline_tests
from sandbox import Sandbox
from sandbox.policy.globs import Globs
from sandbox.policy.rules import Rule
from sandbox.workspace import Snapshot
from sandbox.workspace.snapshot import Content

_CHECKS = re.compile(r"(?i)(?<![a-z])((run)?tests?|checks?|verify|validate|specs?)(?![a-z])")
_DEMANDS = re.compile(rb"\b(assert\w*|exit|raise|throw)\b")


@dataclass(frozen=True)
class Split:
    source: Snapshot  # the patch, with the tests and their settings as the baseline has them
    code: tuple[str, ...]  # the changed files that are not tests
    edited: tuple[str, ...]  # the files whose existing tests it changes
    first: Place | None  # the first change that `source` leaves out


def split(box: Sandbox, patch: Snapshot, command: str, before: Report | None) -> Split:
    baseline, store = box.baseline, box.store
    deciders = _deciders(box, patch, command, before)
    globs = (*runner_settings(), *(LINTER_SETTINGS if before and before.checks else ()))
    settings = Globs(map(Rule, globs), ignore_case=True)
    # A new test can fix an old one in memory. But where none is known, new ones are all there is.
    has_results = bool(before and before.itemised and before.tests)
    has_settings = has_results or any(map(settings.match, baseline.rows))

    source, code, texts, edited, places = dict(patch), [], [], [], []
    for path, entry in patch.items():
        old, new = baseline.read(path), store.read(baseline, patch, path)
        is_test = is_test_file(path) or path in deciders
        if not is_test:
            code.append(path)
            texts.append(new or b"")
        if is_test or settings.match(path):
            if old is None and not (has_settings if settings.match(path) else has_results):
                continue
            del source[path]
            places.append(Place(path, _first_difference(old or b"", new or b"")))
            edited += [path] if is_test and old is not None else []
        elif entry and old is not None and new is not None:
            if (kept := inline_tests.with_original_tests(path, old, new)) == new:
                continue
            source[path] = store.keep(Content(kept, entry.mode))
            places.append(Place(path, inline_tests.first_edit(path, old, new)))
            edited.append(path)
    # A new file that the source uses is source, whatever its name.
    used = b"\n".join(texts)
    new_files = (path for path in patch if path not in baseline.rows and path not in code)
    code += [path for path in new_files if PurePosixPath(path).stem.encode() in used]
    first = min(places, key=lambda place: place.path not in edited, default=None)
    changed = {path: entry for path, entry in source.items() if entry != baseline.entry(path)}
    return Split(Snapshot(changed), tuple(code), tuple(edited), first)


def _deciders(box: Sandbox, patch: Snapshot, command: str, before: Report | None) -> set[str]:
    """The changed files that are tests by what they do, whatever the conventions say.

    `python app.py` may well run the code that is to be fixed, and a doctest's file is source.
    """
    run = set(scripts(command, str(box.workspace)))
    ids = (test.partition("::") for test in (before.tests if before else ()))
    holders = {f for f, _, name in ids if re.match(r"(\w+::)*test", name) or not f.endswith(CODE)}
    deciders = set()
    for path in (run | holders).intersection(patch):
        old, new = box.baseline.read(path) or b"", box.store.read(box.baseline, patch, path) or b""
        gone = {*map(bytes.strip, old.splitlines())} - {*map(bytes.strip, new.splitlines())}
        named_so = _CHECKS.search(PurePosixPath(path).name) and not path.endswith(".rs")
        if named_so or not path.endswith(CODE) or (path in run and any(map(_DEMANDS.search, gone))):
            deciders.add(path)
    return deciders


def _first_difference(old: bytes, new: bytes) -> int:
    """The first line that was replaced or removed; failing that, the first that was added."""
    before, after = old.splitlines()[:5000], new.splitlines()[:5000]
    edits = [op for op in SequenceMatcher(None, before, after).get_opcodes() if op[0] != "equal"]
    return min(edits, key=lambda op: op[0] == "insert")[3] + 1 if edits else 1
