"""STARTING: bring up a sandbox that holds the logged snapshot, and learn how the tests stand."""

from harness.agent.context import Context
from harness.agent.move import Move, acted, stop
from harness.agent.phases.observing import observe
from harness.agent.tools import background
from harness.agent.tools.tool import Output
from harness.eventlog.events import Background, Connected, Noted, Staged, Status
from harness.eventlog.executor import Call
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import moved_onto, name, snapshot_of
from harness.eventlog.progress import setting_up
from harness.eventlog.record import Event
from harness.eventlog.state import RunState
from harness.eventlog.threads import in_background
from harness.task.policy import policy_of
from harness.verify.landing import clash
from sandbox import Sandbox
from sandbox.errors import StorageError
from sandbox.runtime import Connection, engine
from sandbox.wording import trim
from sandbox.workspace import Snapshot


def start(state: RunState, context: Context, call: Call) -> Move:
    if conflict := take_in(state, context, call):
        return conflict
    # A model's check waits for litellm's import and the set-up may take minutes, so they run side
    # by side. If the check raises, the loop discards the sandbox, as it does at a deadline.
    prepared = in_background(lambda: _prepare(state, context, call))
    context.driver.check(context)
    prepared.result()
    state = context.state
    if state.task.fixing and state.before:
        if broken := state.before.report.broken or state.before.report.problem:
            output = trim(state.before.report.output.strip(), 2000)
            more = "" if output in broken else f"\n{output}"
            return stop(Outcome.ERROR, f"The tests cannot run. {broken}{more}")
        if state.before.passed:
            flaky = ", ".join(state.before.flaky)
            passing = "The tests named by --only" if state.task.only else "The tests"
            reason = f"Only flaky tests failed: {flaky}" if flaky else f"{passing} already pass."
            return stop(Outcome.NOTHING_TO_FIX, reason)
    return observe(state, context, call)


def take_in(state: RunState, context: Context, call: Call) -> Move | None:
    """After a resume, move the run onto the checkout as it is now. Returns the stop, on a clash."""
    if not (state.reconcile and state.baseline):
        return None
    _check_artifacts(state, context)
    return _reconcile(state, context, call)


def _prepare(state: RunState, context: Context, call: Call) -> None:
    _open(context.state, context, call)
    _match_background(context.state, context.box, call)
    if state.reconcile and state.task.backend == "docker":
        engine.tidy(engine.sweep)  # a killed process may have left a container unstarted
    if context.state.tests_first:
        with call.holding(context.shared.exec_slot()):
            call.record(context.tester.on_baseline(call))


def _open(state: RunState, context: Context, call: Call) -> None:
    task, box = state.task, context.sandboxes.working
    logged = (state.baseline, state.snapshot)
    if box and box.alive and (box.baseline.id, name(box.snapshot)) == logged:
        return
    context.sandboxes.discard()
    baseline = context.files.baseline(state.baseline) if state.baseline else None
    if task.guard_tests and baseline is None:  # its tests must be known before anything runs
        baseline = context.files.capture(task.workspace, context.sandboxes.policy)

    def connected(made: Connection) -> None:
        address, own = f"{made.host}:{made.port}", context.driver.is_own_host(made.host)
        call.post(Connected(address, made.allowed, made.reason, own, made.endpoint))

    box = context.sandboxes.build(
        task.workspace,
        policy_of(task, baseline) if task.guard_tests else context.sandboxes.policy,
        baseline=baseline.id if baseline else None,
        snapshot=snapshot_of(state, context.files),
        progress=setting_up(call),
        on_connection=connected,
        attachments=context.driver.attachments(context, call),
    )
    context.sandboxes.start(box, call)
    call.record(Staged(box.baseline.id, name(box.snapshot)))
    context.sandboxes.working = box
    if task.verify:
        box.expect_fresh()


def _match_background(state: RunState, box: Sandbox, call: Call) -> None:
    """Stop what an undone turn or attempt started, and tell the model what a new sandbox lacks.

    An outside agent may read no prompt, so it is told with its next action's result.
    """
    for id in box.background.keys() - state.background.keys():
        box.check_background(id, stop=True)
    if state.task.driver == "model" and (gone := background.gone(state.background, box)):
        call.record(Background(box.background), Noted(gone))


def _check_artifacts(state: RunState, context: Context) -> None:
    for done in state.done:
        for path, sha256 in done.artifacts.items():
            try:
                if sha256:
                    context.files.blob(sha256)  # checked against its hash as it is read
            except StorageError as error:
                raise StorageError(
                    f"Step {done.step} is logged as done, but its {path} is lost: {error} "
                    f"Go back to before that step with `jevbox rollback {state.run_id} --to N`."
                ) from error


def _reconcile(state: RunState, context: Context, call: Call) -> Move | None:
    """Take in what changed in the checkout.

    A clash stops the run once, and then goes to its agent. A command or a patch has none that
    could make its change again, so it stops each time, with the patch whole.
    """
    files, baseline, ours = context.files, state.baseline or "", snapshot_of(state, context.files)
    now = files.reconcile(baseline, ours, state.task.workspace, context.sandboxes.policy)
    finishing = bool(state.pending) and state.pending[0].tool == "finish"
    if finishing and ours and not now.snapshot and not now.conflicts:
        # The run was killed just after it applied its patch. Applying again changes nothing.
        call.record(Staged(baseline, state.snapshot))
        return None
    told = () if state.task.one_action else state.conflicts
    if not set(now.conflicts) <= set(told):
        return stop(Outcome.CONFLICT, clash(now), conflicts=now.conflicts)
    events: list[Event] = [moved_onto(now)]
    if now.conflicts:
        if finishing:
            events.append(acted(state, Output("The patch was not applied.", Status.CONFLICT)))
        budget = context.budget
        lost = files.patch(baseline, Snapshot({path: ours[path] for path in now.conflicts}))
        note = [
            "Someone else changed these files while you worked, and their version is now in "
            "place. Make your change again on top of theirs.",
            f"Your earlier change:\n{trim(lost.decode(errors='replace'), budget.output)}",
        ]
        for path in now.conflicts[:10]:
            theirs = (now.baseline.read(path) or b"[deleted]").decode(errors="replace")
            note.append(f"Their {path}:\n{trim(theirs, budget.output // len(now.conflicts[:10]))}")
        events.append(Noted("\n\n".join(note)))
    call.record(*events)
    return None
