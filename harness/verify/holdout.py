"""Held-out tests: in no baseline, and run in a sandbox from which only a count comes out.

The code under test can read them there, so neither output nor names may reach the model or the log.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.eventlog.report import Report
from harness.verify.command import NoSuchTests
from harness.verify.judge import judge, successors
from harness.verify.suite import Suite
from sandbox.policy import Policy
from sandbox.policy.globs import Globs, literal_prefix
from sandbox.policy.rules import Rule
from sandbox.workspace import PLAIN, Snapshot
from sandbox.workspace.folder import Folder
from sandbox.workspace.snapshot import Content


def held_out(suite: Suite, globs: Sequence[str], policy: Policy) -> Snapshot:
    """The checkout's files that the globs match, ignored or not, if `policy` lets them be read."""
    box, files = suite.origin, {}
    for rule in map(Rule, globs):
        matches = Globs([rule], ignore_case=True).match
        paths = [p for p in _walk(suite, literal_prefix(rule)) if matches(p) and policy.readable(p)]
        if not paths:
            raise NoSuchTests(f"holdout: {rule.text} matches no file in {box.workspace}.")
        for path in paths:
            if content := Folder(box.workspace).read(path):
                files[path] = box.store.keep(content)
    return Snapshot(files)


def on_baseline(suite: Suite, tests: Snapshot, visible: Report) -> Report:
    """All the tests, without the patch. Raises if the command would not run the held-out ones."""
    key, suite = (suite.origin.baseline.id, tests.id), _tests_only(suite)
    if key not in suite.known:
        suite.known[key] = suite.run_on(tests, unseen=True)
    report = suite.known[key]
    loaded = visible.tests and not any(failure.collection for failure in visible.failures)
    if loaded and report.tests and not _hidden(report, visible):
        raise _unrun(suite)
    return report


def objections(
    suite: Suite, tests: Snapshot, patch: Snapshot, before: Report, after: Report
) -> tuple[str, ...]:
    """What the model may know, if they do not pass. The reports are of the visible tests."""
    suite = _tests_only(suite)
    earlier, whole = on_baseline(suite, tests, before), Snapshot({**patch, **tests})
    report = suite.run_on(whole, unseen=True)
    visible = {*before.tests, *after.tests, *(t for t in report.failing if report.is_complaint(t))}
    judgement = judge(earlier, report, excused=visible)
    if count := len(set(judgement.faulty) - visible):
        return (f"{count} held-out {'test' if count == 1 else 'tests'} failed.",)
    if judge(None, report, excused=visible).reasons:
        return ("The held-out tests failed.",)
    if not (_hidden(report, after) if report.itemised else _are_read(suite, tests, whole)):
        raise _unrun(suite)
    return ()


def _tests_only(suite: Suite) -> Suite:
    """A linter's complaint about a held-out file is no sign that its tests have run."""
    return replace(suite, checks=())


def _hidden(report: Report, visible: Report) -> bool:
    heirs = successors(visible, report)
    return bool(report.tests.keys() - {heir for each in heirs.values() for heir in each})


def _are_read(suite: Suite, tests: Snapshot, whole: Snapshot) -> bool:
    """A bare exit code names no test. But if it is their doing, it changes when they are ruined."""
    ruined = suite.origin.store.keep(Content(b")( exit 1\n", PLAIN))
    return not suite.run_on(Snapshot({**whole, **dict.fromkeys(tests, ruined)}), unseen=True).green


def _unrun(suite: Suite) -> NoSuchTests:
    return NoSuchTests(
        f"`{suite.command}` runs no test from the holdout paths. Give one that does."
    )


def _walk(suite: Suite, start: str) -> Iterator[str]:
    root, baseline = suite.origin.workspace, suite.origin.baseline
    if (root / start).is_file():
        yield start
    for folder, folders, names in os.walk(root / start):
        within = os.path.relpath(folder, root) + "/" if folder != str(root) else ""
        ignored = (name for name in folders if not start and baseline.ignores(f"{within}{name}/_"))
        folders[:] = set(folders) - {".git", "__pycache__", *ignored}
        yield from (within + name for name in names)
