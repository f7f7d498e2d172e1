"""`jevbox fix` and `jevbox verify`."""

import io
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import click

from harness.cli.foreground import conclude, follow
from harness.cli.options import POSITIVE, Command, json_option, shell_command, task_flags
from harness.cli.output import note, plain, plain_json
from harness.eventlog.outcome import Outcome
from harness.fix import fix_task, outputs, patch_input, verify_task
from harness.fix.filtered import Filtered
from harness.fix.job_report import JobReport
from harness.fix.junit import junit
from harness.fix.publishing import Destination
from harness.fix.summary import markdown
from harness.fix.withholding import withheld
from harness.runs.run import ActiveRun
from harness.task.definition import Task
from harness.task.loading import Flags
from harness.task.testfiles import is_test_file
from harness.verify.command_scripts import scripts
from sandbox.errors import InputError, JevboxError
from sandbox.secrets import Redactor
from sandbox.wording import some

_UNFINISHED = JobReport(Outcome.ERROR, "The job ended before it had a result.")
_OPTIONS = (
    click.argument("words", metavar="[-- TEST COMMAND]", nargs=-1),
    task_flags,
    click.option("--setup", multiple=True, metavar="COMMAND", help="Installs the dependencies."),
    click.option("--no-checks", is_flag=True, help="Leave the project's linters out."),
    click.option("--test-timeout", type=POSITIVE, metavar="SECONDS", help="One test. Default: 60."),
    click.option("--suite-timeout", type=POSITIVE, metavar="SECONDS", help="All. Default: 900."),
    click.option("--output", metavar="FOLDER", help="For the patch, JSON, JUnit and Markdown."),
    click.option("--branch", metavar="NAME", help="Commit a verified patch to this new branch."),
    click.option("--pr", is_flag=True, help="Push the branch and open a pull request with gh."),
    click.option("--base", metavar="BRANCH", help="Its target. Default: the current branch."),
    json_option,
)


def _job_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command()
@_job_options
def fix(**options: Any) -> None:
    """Turn failing tests into a verified patch.

    The project's test command is found unless one is given: a single word is read by bash, and
    several are a program and its arguments. Existing tests and their settings cannot be changed.
    """
    job = _Job(**options)
    with job.reporting():
        task = job.task(fix_task)
        for path in scripts(task.verify or "", task.workspace):
            if not is_test_file(path):
                note(
                    f"jevbox: the test command runs {path}, so the patch may not change it. "
                    "If the bug is there, use `jevbox run` with a task file."
                )
        job.carry_out(task)
    job.conclude()


@click.command()
@click.argument("source", metavar="PATCH")
@_job_options
def verify(source: str, **options: Any) -> None:
    """Hold the patch in the file PATCH, or - for standard input, to the rules of `fix`.

    No model is used. A verified patch is applied to the checkout, unless --no-apply.
    """
    job = _Job(**options)
    if job.output:
        outputs.check_spared(Path(job.output), Path("/dev/stdin" if source == "-" else source))
    with job.reporting():
        task = job.task(verify_task)
        job.carry_out(task, patch_input.fitted(task, _read(source)))
    job.conclude()


@dataclass
class _Job:
    words: tuple[str, ...]
    flags: Flags
    setup: tuple[str, ...]
    no_checks: bool
    test_timeout: float | None
    suite_timeout: float | None
    output: str | None
    branch: str | None
    pr: bool
    base: str | None
    as_json: bool
    account: JobReport = _UNFINISHED
    public: JobReport = _UNFINISHED  # the same, but fit to leave this machine

    @property
    def publishes(self) -> bool:
        return self.pr or self.branch is not None

    def task(self, make: Callable[[str | None, Flags, dict[str, Any]], Task]) -> Task:
        if self.base is not None and not self.pr:
            raise InputError("--base is the target of a pull request, so it needs --pr.")
        command = shell_command(self.words) if self.words else None
        timeouts = {"test": self.test_timeout, "suite": self.suite_timeout or Task.suite_timeout}
        # A patch that is both on a branch and in the checkout would block `git switch`.
        flags = replace(self.flags, apply=bool(self.flags.apply)) if self.publishes else self.flags
        keys = {"setup": self.setup or None, "checks": () if self.no_checks else None}
        return make(command, flags, keys | {"timeouts": timeouts})

    def carry_out(self, task: Task, patch: bytes = b"") -> None:
        destination = None
        if self.publishes:
            destination = Destination.checked(task.workspace, self.branch, self.pr, self.base)
        with ActiveRun.create(task, input=patch) as run:
            with _unlogged() if _log_is_public() and Filtered.of(run) else nullcontext():
                follow(run)
            filtered, account = Filtered.of(run), JobReport.of(run)
            self.account, self.public = account, withheld(account, filtered)
            if destination and account.outcome == Outcome.VERIFIED:
                self._publish(run, destination, filtered)

    def _publish(self, run: ActiveRun, destination: Destination, filtered: Filtered | None) -> None:
        try:
            commit = destination.commit(run, self.public, filtered)
            self._published(branch=destination.branch, commit=commit)
            if self.pr:
                body = _shown(markdown(replace(self.public, published={})))
                self._published(pull_request=destination.propose(commit, self.public, body))
        except JevboxError as error:
            # A job that has had its run is past being `invalid`.
            outcome = Outcome.ERROR if isinstance(error, InputError) else Outcome.of(error)
            self._stopped(outcome, f"The patch was verified, but not published. {error}")
        except KeyboardInterrupt:
            self._stopped(Outcome.CANCELLED, "The patch was verified, but not published.")

    def _published(self, **news: str) -> None:
        self._update(published={**self.account.published, **news})

    def _stopped(self, outcome: Outcome, reason: str) -> None:
        self._update(outcome=outcome, reason=Redactor().scrub(reason))

    def _update(self, **news: Any) -> None:
        self.account, self.public = replace(self.account, **news), replace(self.public, **news)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """However the job ends, CI is told."""
        folder = None
        try:
            folder = outputs.Outputs(Path(self.output)) if self.output else None
            yield
        except JevboxError as error:
            self._stopped(Outcome.of(error), str(error))
            raise
        finally:
            if page := os.environ.get("GITHUB_STEP_SUMMARY"):
                _append(Path(page), _shown(markdown(self.public)))
            if folder:
                folder.write(_files(self.public))

    def conclude(self) -> NoReturn:
        account = self.public if _log_is_public() else self.account
        if account.result is None:
            raise JevboxError(account.reason)
        if account.outcome == Outcome.VERIFIED:
            if account.after and account.after.report.method == "exit code":
                note("Judged by the exit code alone: no test runner that jevbox knows was started.")
            if account.before and account.before.flaky:
                note(f"Flaky, and not counted as fixed: {some(account.before.flaky)}")
        if self.output and self.public.withheld:
            note(
                f"{outputs.PATCH} is empty, because the patch would show files under a clean "
                f"filter. For the patch: jevbox diff {account.result.run_id}"
            )
        for key, value in account.published.items():
            note(f"{key.replace('_', ' ')}: {value}")
        state = replace(account.result.state, outcome=account.outcome, reason=account.reason)
        branch = account.published.get("branch")
        next_step = f"git show {shlex.quote(branch)}" if branch else None
        conclude(replace(account.result, state=state), self.as_json, account.as_json(), next_step)


def _read(source: str) -> bytes:
    if source == "-":
        return patch_input.read_patch(sys.stdin.buffer)
    try:
        with Path(source).open("rb") as file:
            return patch_input.read_patch(file)
    except OSError as error:
        raise InputError(f"Cannot read the patch {source}: {error.strerror}.") from error


def _log_is_public() -> bool:
    return bool(os.environ.get("CI") or os.environ.get("GITHUB_STEP_SUMMARY"))


@contextmanager
def _unlogged() -> Iterator[None]:
    note("jevbox: progress is not shown, because it may quote a file under a clean filter.")
    with redirect_stderr(io.StringIO()):
        yield


def _shown(text: str) -> str:
    """Safe to publish, and to print in a CI log."""
    return plain(Redactor().scrub(text))


def _files(account: JobReport) -> dict[str, bytes]:
    return {
        # A part would pass for the whole.
        outputs.PATCH: b"" if account.withheld else account.patch,
        outputs.JUNIT: _shown(junit(account)).encode(),
        outputs.SUMMARY: _shown(markdown(account)).encode(),
        outputs.RESULT: f"{plain_json(account.as_json(), indent=2)}\n".encode(),
    }


def _append(page: Path, text: str) -> None:
    try:
        with page.open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")
    except OSError as error:  # not worth a verified job's exit code
        note(f"jevbox: cannot write to GITHUB_STEP_SUMMARY: {error}")
