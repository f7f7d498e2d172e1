"""Held-out tests: in no baseline, and run in a sandbox from which only a count comes out.

The code under test can read them there, so neither output nor names may reach the model or the log.
"""

import os
from collections.abc import Iterator, Sequence

from harness.verification.judge import judge
from harness.verification.report import Report, Standing
from harness.verification.suite import Suite
from sandbox.errors import InputError
from sandbox.policy import Policy
from sandbox.policy.globs import Globs, literal_prefix
from sandbox.policy.rules import Rule
from sandbox.workspace import Snapshot
from sandbox.workspace.folder import Folder


def held_out(suite: Suite, globs: Sequence[str], policy: Policy) -> Snapshot:
    """The checkout's files that the globs match, ignored or not, if `policy` lets them be read."""
    box, files = suite.origin, {}
    for rule in map(Rule, globs):
        matches = Globs([rule], ignore_case=True).match
        paths = [p for p in _walk(suite, literal_prefix(rule)) if matches(p) and policy.readable(p)]
        if not paths:
            raise InputError(f"holdout: {rule.text} matches no file in {box.workspace}.")
        for path in paths:
            if content := Folder(box.workspace).read(path):
                files[path] = box.store.keep(content)
    return Snapshot(files)


def on_baseline(suite: Suite, tests: Snapshot, visible: Report) -> Report:
    """All the tests, without the patch. Raises if the command would not run the held-out ones."""
    key = suite.origin.baseline.id, tests.id
    if key not in suite.known:
        suite.known[key] = suite.run_on(tests, unseen=True)
    report = suite.known[key]
    loaded = visible.tests and not any(failure.collection for failure in visible.failures)
    if loaded and report.tests and report.tests.keys() <= visible.tests.keys():
        raise InputError(
            f"`{suite.command}` runs no test from the holdout paths. Give a command that does."
        )
    return report


def objection(suite: Suite, tests: Snapshot, patch: Snapshot, before: Standing) -> str | None:
    """What the model may know of how the held-out tests went, if they did not pass."""
    earlier = on_baseline(suite, tests, before.report)
    after = suite.run_on(Snapshot({**patch, **tests}), unseen=True)
    judgement = judge(earlier, after, excused=before.excused)
    if count := len(judgement.faulty):
        return f"{count} held-out {'test' if count == 1 else 'tests'} failed."
    return None if judgement.passed else "The held-out tests failed."


def _walk(suite: Suite, start: str) -> Iterator[str]:
    root, baseline = suite.origin.workspace, suite.origin.baseline
    if (root / start).is_file():
        yield start
    for folder, folders, names in os.walk(root / start):
        within = os.path.relpath(folder, root) + "/" if folder != str(root) else ""
        ignored = (name for name in folders if not start and baseline.ignores(f"{within}{name}/_"))
        folders[:] = set(folders) - {".git", "__pycache__", *ignored}
        yield from (within + name for name in names)
