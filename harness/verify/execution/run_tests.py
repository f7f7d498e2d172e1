"""Running a test command in a sandbox, and reading what it reported."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace

from harness.eventlog.report import OUTPUT, Finding, Place, Report
from harness.task.testfiles import CODE, is_test_file
from harness.verify.execution import build_report
from harness.verify.execution.rebuild_extensions import rebuild
from harness.verify.runners import RUNNERS
from harness.verify.runners.file_tree import Tree
from harness.verify.runners.runner import Results, RunPlan, Selection, injected
from sandbox import Sandbox
from sandbox.runtime import CommandResult
from sandbox.wording import trim

PER_TEST_TIMEOUT = 60.0
AFTER_A_HANG = 15.0
REPEATING_A_HANG = 2.0
REPORTS = 32 << 20  # bytes, for all of one run's files
RESTARTS = 5
HUNG = "Timed out: still running after"  # as the injected hooks word it
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def run_tests(
    box: Sandbox,
    command: str,
    *,
    timeout: float = 900,
    per_test_timeout: float | None = None,
    earlier: Report | None = None,
    selection: Selection | None = None,
    on_output: Callable[[bytes], None] | None = None,
) -> Report:
    """Run the author's test command. An `earlier` run of it sets the default limit for a test."""
    seconds = per_test_timeout or min(_patience(earlier, selection), timeout / 2)
    tree = Tree(box.list_files(), box.snapshot, box.baseline.read, box.baseline.rows)
    owed = [] if selection else [runner.name for runner in RUNNERS if runner.recognises(command)]
    started = time.monotonic()
    stale = None
    if unbuilt := rebuild(box, timeout):
        if not unbuilt.impossible:
            places = tree.places(unbuilt.reason) or (Place(unbuilt.path),)
            return Report(command, 1, output=trim(unbuilt.reason, OUTPUT), places=places)
        stale = Finding(unbuilt.path, 1, "not-rebuilt", unbuilt.reason)
    fatal: dict[str, str] = {}
    while True:
        box.reset_services()
        plan = RunPlan(command, tree, seconds, selection, fatal)
        script, unpacked = _inject(box, plan)
        if unpacked.exit_code:
            cause = unpacked.limit or unpacked.stderr.strip().rpartition("\n")[2]
            return Report(command, 1, problem=f"The tests could not be started. {cause}")
        left = max(timeout - (time.monotonic() - started), 0.1)
        result = box.run_trusted(script, timeout=left, on_output=on_output)
        output = "\n".join(filter(None, (result.stdout, result.stderr, result.limit)))
        run = Report(
            command,
            result.exit_code,
            result.timed_out,
            output=trim(_COLOUR.sub("", output), OUTPUT),
            interrupted=result.interrupted,
            seconds=time.monotonic() - started,
            stale=stale,
        )
        if result.interrupted:
            return replace(run, problem="The tests were interrupted.")
        results = _collect(box, plan, run)
        report = build_report.combine(run, results, owed, tree)
        if rewritten := _rewritten_test(box, result):
            return replace(report, problem=f"{rewritten} was changed while the tests ran.")
        victims = {
            r.victim: name for name, r in results.items() if r.victim and r.victim not in fatal
        }
        if not victims or run.timed_out or len(fatal) >= RESTARTS:
            return report
        # A test that takes its runner down with it has failed, and the others still need results.
        cause = result.limit or trim(result.stderr.strip(), 1500)
        for victim, name in victims.items():
            fatal[victim] = (
                f"{name} died in this test, or was ended because it hung "
                f"(exit code {result.exit_code}).\n{cause}"
            )


def _inject(box: Sandbox, plan: RunPlan) -> tuple[str, CommandResult]:
    """Put every runner's hooks in place. Returns the script to run, and how unpacking them went."""
    files, command = {"jev_shim.py": injected("shim.py")}, plan.command
    shims: dict[str, str] = {}
    env = {"JEV_HOOKS": plan.folder, "PATH": f'{plan.folder}/bin:"$PATH"'}
    for hooks in (runner.instrument(plan) for runner in RUNNERS):
        files |= hooks.files
        shims |= hooks.shims
        env |= hooks.env
        command = hooks.edit(command)
    bundle = json.dumps([plan.folder, files, shims]).encode()
    unpacked = box.run_trusted(["python3", "-ISc", injected("unpack.py")], stdin=bundle)
    exports = " ".join(f"{name}={value}" for name, value in env.items())
    return f"export {exports}; {command}", unpacked


def _collect(box: Sandbox, plan: RunPlan, run: Report) -> dict[str, Results]:
    """What each runner reported. The plan's folder is removed."""
    listing = box.run_trusted(f"cd {plan.reports} && printf '%s/' *", max_output=1 << 20)
    reports, room = {}, REPORTS
    for name in filter(None, listing.stdout.split("/")):
        if (data := box.read_temp(f"{plan.reports}/{name}", room)) is not None:
            reports[name], room = data, room - len(data)
    box.run_trusted(["rm", "-rf", plan.folder])
    results = {}
    for runner in RUNNERS:
        own = {name: data for name, data in reports.items() if name.startswith(f"{runner.name}.")}
        if own and (read := runner.read(plan, own, run)):
            results[runner.name] = read
    return results


def _patience(earlier: Report | None, selection: Selection | None) -> float:
    """A test that hung will hang in a repeat, and after every wrong edit, so the wait is short."""
    if earlier and any(HUNG in failure.message for failure in earlier.failures):
        least = REPEATING_A_HANG if selection else AFTER_A_HANG
        return min(PER_TEST_TIMEOUT, max(least, 10 * earlier.slowest))
    return PER_TEST_TIMEOUT


def _rewritten_test(box: Sandbox, result: CommandResult) -> str | None:
    """The audit comes after the command: too late for a test that was edited before it loaded."""
    touched = (*result.changed, *(change.path for change in result.reverted))
    tests = (path for path in touched if is_test_file(path) and path.endswith(CODE))
    return next((path for path in tests if path in box.baseline.rows), None)
