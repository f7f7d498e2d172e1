"""Verdicts for a task whose red tests may stay red."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import cycle
from types import SimpleNamespace

import pytest

from harness.eventlog.report import Report, Standing
from harness.runs.run import ActiveRun
from harness.task.loading import Flags, load_task
from harness.verify.suite import Suite
from harness.verify.verdict import Verifier
from sandbox import Policy
from sandbox.workspace import PLAIN, Snapshot, Store
from sandbox.workspace.snapshot import Content
from tests.rig import jevbox, write


def ran(**tests):
    return Report("check", int("failed" in tests.values()), method="junit", tests=tests)


RED, BARE = ran(a="failed", b="passed"), Report("check", 1)
WORSE, SKIPPED = ran(a="failed", b="failed"), ran(a="skipped")
SLOW = replace(RED, timed_out=True)
STILL, UNKNOWN = "Failed before, and still: a", "cannot tell what it breaks"


@pytest.fixture
def verdict(tmp_path):
    """Gives the verdict on a patch to `paths`. The tests are scripted to give `after`, in turn."""
    store = Store(tmp_path / "home")
    checkout = write(tmp_path / "checkout", {"notes": "", "tests/test_a.py": ""})
    baseline = store.capture(checkout, Policy.default())

    def of(before, *after, paths=("notes",), **standing):
        patch = Snapshot(dict.fromkeys(paths, store.keep(Content(b"# new\n", PLAIN))))
        box = SimpleNamespace(workspace=checkout, store=store, baseline=baseline, snapshot=patch)
        suite, reports = Suite("check", box, lambda _: nullcontext(box)), cycle(after)
        suite.run = lambda *_, **__: next(reports)
        before = Standing(before, **{"passed": before.green, **standing})
        return Verifier(suite, before, tolerant=True).verify(box)

    return of


@pytest.mark.parametrize("paths", [["notes"], ["notes", "tests/test_a.py"], ["tests/test_a.py"]])
@pytest.mark.parametrize(
    ("report", "said"),
    [(RED, [STILL]), (BARE, [UNKNOWN]), (SKIPPED, [UNKNOWN]), (SLOW, [UNKNOWN, STILL])],
)
def test_a_harmless_patch_is_told_only_what_was_wrong_before(verdict, report, said, paths):
    found = verdict(report, report, paths=paths)
    assert found.reasons == ()
    assert [finding.rule for finding in found.findings] == ["still-red"] * len(said)
    assert all(text in each.reason for text, each in zip(said, found.findings, strict=True))


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (WORSE, "Passed before, failing now: b"),
        (ran(b="passed"), "Vanished: a"),
        (ran(a="skipped", b="passed"), "Now skipped or expected to fail: a"),
        (SLOW, "The tests did not finish in time."),
    ],
)
def test_a_patch_is_blamed_for_its_own_harm_alone(verdict, after, reason):
    assert verdict(RED, after).reasons == (reason,)


def test_luck_beside_a_red_test_neither_fails_a_patch_nor_excuses_it(verdict):
    one, both = (ran(a="failed", b=b, c="passed") for b in ("passed", "failed"))
    lucky = verdict(one, both, one)
    assert (lucky.reasons, lucky.findings[0].reason) == ((), STILL)
    never = verdict(both, both, flaky=("b",))
    assert [finding.rule for finding in never.findings] == ["still-red", "flaky"]


def test_old_failures_alone_do_not_let_a_patch_be_verified(verdict):
    found = verdict(RED, RED, passed=True, old=("a",))
    assert (found.reasons, [finding.reason for finding in found.findings]) == ((), [STILL])


JUNIT = """
report() { echo "<testcase name='$1'>$(eval "$2" || echo '<failure/>')</testcase>"; }
echo "<testsuite>$(report a '[ -e mend -a ! -e moved ]'; report b false)</testsuite>" > $JEV_JUNIT
exit 1
"""


def test_accepting_a_red_test_is_not_accepting_that_a_fix_is_lost(project):
    keys = {"goal": "g", "verify": JUNIT}
    task = load_task(keys, Flags(workspace=project, driver="command"))
    with ActiveRun.create(replace(task, command="touch mend", tolerant=True)) as run:
        assert run.run().outcome == "needs_review"
    write(project, {"moved": ""})
    assert "No longer fixed: a" in jevbox("apply", run.id).stderr
    assert not (project / "mend").exists()
