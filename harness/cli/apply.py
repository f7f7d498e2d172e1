"""`jevbox apply`: put a patch, or part of one, into the checkout, or take it out again."""

import sys
from collections.abc import Sequence

import click

from harness.cli import choosing
from harness.cli.options import json_option, run_argument
from harness.cli.output import emit, may_go_unread, note, one_line, say
from harness.cli.run_control import opened, report, result_of
from harness.eventlog import open_store, patches
from harness.eventlog.events import Applied
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.state import RunState
from harness.insight.advice import caveats
from harness.runs import parts
from harness.task.policy import policy_of
from harness.verify import landing
from sandbox.errors import Conflict, InputError
from sandbox.wording import some
from sandbox.workspace import Reconciled, Snapshot, Store


@click.command()
@run_argument
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--interactive", "-i", is_flag=True, help="Choose hunk by hunk.")
@click.option("--undo", is_flag=True, help="Take the patch back out.")
@click.option("--force", is_flag=True, help="Do not verify a part, or a changed checkout.")
@json_option
def apply(
    name: str, paths: tuple[str, ...], interactive: bool, undo: bool, force: bool, as_json: bool
) -> None:
    """Put a run's patch into the checkout: all of it, or none if a file has changed there.

    If other files have changed since the patch was verified, it is verified again first.

    PATH (a file, folder or glob) and --interactive take part of the patch. That part is verified
    before it is applied, and the rest can be applied later.
    """
    partial = bool(paths or interactive)
    if undo and partial:
        raise click.UsageError(
            "--undo takes no PATH or --interactive. To take out one part, give that part's own run."
        )
    with opened(name if undo else _meant(name, partial)) as log:
        if undo:
            report(log, as_json, _undo(log))
        elif partial or parts.applied_parts(log):
            _apply_part(log, paths, interactive, force, as_json)
        else:
            landing.apply(log, force=force)
            unproven = log.state.task.verify and not log.state.has_passed
            doubt = "\n  It has not passed verification." if unproven else ""
            report(log, as_json, _where(log, "in") + doubt)


def _meant(name: str, partial: bool) -> str:
    """A part is a run, so after one, `last` is no longer the run that it was a moment ago."""
    if name != "last" or not (whole := parts.whole_of(last := open_store().find(name))):
        return name
    if partial:
        return whole
    raise InputError(
        f"The last run is a part of run {whole}. For that part: jevbox apply {last.id}. "
        f"For all of the patch: jevbox apply {whole}"
    )


def _apply_part(
    whole: Log[RunState], paths: Sequence[str], interactive: bool, force: bool, as_json: bool
) -> None:
    now = parts.unapplied(whole)
    chosen = _offered(whole, now, paths, interactive)
    if not chosen:
        parts.remaining(whole)
        report(whole, as_json, f"That is in {whole.state.task.workspace} already.")
        return
    if interactive and not (chosen := choosing.by_hunk(Store(), now.baseline, chosen)):
        report(whole, as_json, "Nothing was chosen, so nothing was applied.")
        return
    part = parts.create_part(whole, now.baseline, chosen, verify=not force)
    if whole.state.task.verify and not force:
        _verify(part, whole.run.id, as_json)
    with opened(part) as log:
        if not log.state.applied:  # it has findings, which this command approves, or no verdict
            landing.apply(log)
    rest = parts.remaining(whole)
    with may_go_unread(sys.stdout):
        if as_json:
            emit(result_of(log).as_json() | {"part_of": whole.run.id, "remaining_files": rest})
        else:
            say(_account(log, whole.run.id, rest))


def _offered(
    whole: Log[RunState], now: Reconciled, words: Sequence[str], interactive: bool
) -> Snapshot:
    """The changes that were asked for and are not in the checkout yet."""
    changed, workspace = result_of(whole).changed_files, whole.state.task.workspace
    named = choosing.by_path(changed, workspace, words) if words else set(changed)
    offered = Snapshot({path: new for path, new in now.snapshot.items() if path in named})
    if clashes := tuple(path for path in now.conflicts if path in named):
        if not (interactive and offered):
            raise Conflict(landing.clash(now._replace(conflicts=clashes)), clashes)
        note(f"Left out, since they clash with the checkout: {one_line(some(clashes))}")
    return offered


def _verify(part: str, whole: str, as_json: bool) -> None:
    """Carry out the part's run, and exit unless the part has passed."""
    from harness.cli.foreground import conclude, follow
    from harness.runs.run import ActiveRun

    with ActiveRun.open(part) as run:
        result = follow(run)
    if not (result.outcome and result.outcome.finishes):
        force = f"jevbox apply {part} --force"
        advice: dict[Outcome | None, str] = {
            Outcome.FAILED: f"choose another part, or apply this one anyway: {force}",
            Outcome.ERROR: f"jevbox resume {part}   (or, without tests: {force})",
        }
        conclude(result, as_json, {"part_of": whole}, advice.get(result.outcome))


def _account(part: Log[RunState], whole: str, rest: Sequence[str]) -> str:
    state = part.state
    # A person is told "verified" only of a part that would have earned it as a run of its own.
    verdict = "verified" if state.outcome == Outcome.VERIFIED else "not verified"
    lines = [f"Applied, {verdict}: {some(result_of(part).changed_files)}"]
    remarks = [*(state.findings or [state.reason]), *caveats(state)]
    lines += [f"  {remark}" for remark in remarks]
    lines.append(f"  to take this part out: jevbox apply {part.run.id} --undo")
    if rest:
        lines.append(f"  not applied yet: {some(rest)}")
        lines.append(f"  next: jevbox apply {whole}")
    return "\n".join(map(one_line, lines))


def _undo(log: Log[RunState]) -> str:
    if log.state.snapshot and not (parts.applied_parts(log) or _was_applied(log)):
        return f"Run {log.run.id} was never applied, so there is nothing to undo."
    parts.undo(log)
    return _where(log, "out of")


def _was_applied(log: Log[RunState]) -> bool:
    """Whether the log says so, or the checkout holds the patch after an apply that was killed."""
    if any(log.store.records(log.run, kinds=[Applied.kind])):
        return True
    state, files = log.state, Store()
    policy = policy_of(state.task)
    now = files.capture(state.task.workspace, policy)
    return all(now.entry(path) == new for path, new in patches.snapshot_of(state, files).items())


def _where(log: Log[RunState], place: str) -> str:
    return f"The patch is {place} {log.state.task.workspace}: {some(result_of(log).changed_files)}"
