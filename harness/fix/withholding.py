"""A job's report without the content of filtered files, for whatever leaves the machine.

Tests and the model can read those files, and can print them in any form. So all the text that they
wrote is left out. The job is built anew from the fields that are known to be safe.
"""

from harness.eventlog.events import Tested
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.report import Finding, Report
from harness.eventlog.state import RunState
from harness.fix.filtered import Filtered
from harness.fix.job_report import JobReport
from sandbox.workspace import Snapshot

LEFT_OUT = "[left out: it may quote a file under a clean filter]"
_REASONS = {
    Outcome.VERIFIED: "The patch passed in a fresh sandbox.",
    Outcome.NOTHING_TO_FIX: "There is nothing to fix.",
}


def withheld(job: JobReport, filtered: Filtered | None) -> JobReport:
    if not (filtered and (state := job.state)):
        return job
    baseline, patch = filtered.baseline, filtered.patch
    runs = [run for run in (state.before, state.tested, state.verification) if run]
    tests = dict.fromkeys(test for run in runs for test in run.report.tests)
    public = filtered.public(tests)
    names = {test: test if test in public else f"test {n}" for n, test in enumerate(tests, 1)}

    def findings(found: tuple[Finding, ...]) -> tuple[Finding, ...]:
        known = (each for each in found if each.path in patch or each.path in baseline.rows)
        return tuple(
            Finding(filtered.name(each.path), each.line, each.rule, f"{each.rule} {LEFT_OUT}")
            for each in known
        )

    def named(ids: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(names.get(test, "a test") for test in ids)

    def counted(run: Tested | None) -> Tested | None:
        if not run:
            return None
        was = run.report
        results = {names[test]: outcome for test, outcome in was.tests.items()}
        report = Report(was.command, was.exit_code, was.timed_out, was.method, results)
        return Tested(
            run.purpose,
            run.snapshot,
            report,
            run.passed,
            flaky=named(run.flaky),
            edited_tests=tuple(map(filtered.name, run.edited_tests)),
            old=named(run.old),
            fixed=named(run.fixed),
            findings=findings(run.findings),
            checks=run.checks,
        )

    reason = _REASONS.get(job.outcome, LEFT_OUT)
    safe = RunState(
        state.run_id,
        state.trace_id,
        state.task,
        state.created,
        seq=state.seq,
        at=state.at,
        phase=state.phase,
        since=state.since,
        outcome=state.outcome,
        reason=reason,
        usage=state.usage,
        baseline=state.baseline,
        snapshot=state.snapshot,
        applied=state.applied,
        flagged=findings(state.flagged),
        before=counted(state.before),
        tested=counted(state.tested),
        verification=counted(state.verification),
        attempt=state.attempt,
    )
    shown = Snapshot({path: patch[path] for path in patch if not filtered.covers(path)})
    return JobReport(
        job.outcome,
        reason,
        Result(safe, tuple(map(filtered.name, patch))),
        filtered.store.patch(baseline, shown, from_top=True),
        withheld=tuple(filtered.name(path) for path in patch if path not in shown),
        hidden=job.hidden,
    )
