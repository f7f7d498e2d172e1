"""A project's tests, with the means to run them on any variant of its files."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property

from harness.eventlog.report import Report
from harness.task.testfiles import CODE
from harness.verify.command import joined
from harness.verify.execution.run_tests import run_tests
from harness.verify.runners.runner import Selection
from sandbox import Sandbox
from sandbox.workspace import Snapshot
from sandbox.workspace.history import snapshot_at

REPEATS = 4
"""On each side. With the first runs, luck makes a flaky test look fixed once in 1,024 at most."""


@dataclass
class Suite:
    command: str
    origin: Sandbox  # has the baseline, the store and the checkout
    fresh: Callable[[Snapshot], AbstractContextManager[Sandbox]]
    timeout: float = 900
    test_timeout: float | None = None
    since: str | None = None  # a commit; None is the usual one
    redact: Callable[[Report], Report] = lambda report: report
    on_output: Callable[[bytes], None] | None = None
    known: dict[tuple[str, str], Report] = field(default_factory=dict)  # by baseline and snapshot
    checks: tuple[str, ...] = ()  # linters, which run after the command

    def run(
        self,
        box: Sandbox,
        selection: Selection | None = None,
        *,
        earlier: Report | None = None,
        unseen: bool = False,
    ) -> Report:
        """Given an `earlier` run, a test that hung there is given less time."""
        snapshot = box.snapshot
        box.show_history(False)  # so that the tests see the same git as in verification
        report = run_tests(
            box,
            joined(self.command, self.checks),
            timeout=self.timeout,
            per_test_timeout=self.test_timeout,
            earlier=earlier,
            selection=selection,
            on_output=None if unseen else self.on_output,
        )
        if box.snapshot != snapshot:
            box.restore(snapshot)  # what tests leave behind is not part of the patch
        box.show_history(True)
        return self.redact(report)

    def run_on(
        self,
        snapshot: Snapshot,
        selection: Selection | None = None,
        *,
        earlier: Report | None = None,
        unseen: bool = False,
    ) -> Report:
        with self.fresh(snapshot) as box:
            return self.run(box, selection, earlier=earlier, unseen=unseen)

    def repeats(self) -> Iterator[int]:
        """Counts the repeats. Slow ones stop early, so that a state can keep its deadline."""
        give_up = time.monotonic() + self.timeout / 4
        for repeat in range(REPEATS):
            yield repeat
            if time.monotonic() > give_up:
                return

    @cached_property
    def last_good(self) -> Snapshot | None:
        """The files as they were at `since`, if git has them."""
        box = self.origin
        return snapshot_at(box.store, box.baseline, box.workspace, box.policy, self.since, CODE)
