"""The driver of `jevbox verify`: take a patch that was made elsewhere, and hand it in."""

from harness.agent.context import Context, Driver
from harness.agent.move import Move, propose, stop
from harness.drivers.inputs import read_input
from harness.drivers.next_turn import spent_budget
from harness.eventlog.events import Changed
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import name
from harness.eventlog.report import Report
from harness.machine.agent import Phase
from sandbox.errors import InputError, Refused


class PatchDriver(Driver):
    def next_move(self, context: Context) -> Move:
        state, box = context.state, context.box
        # It was handed in, and rejected. After a resume, the checkout may judge it otherwise.
        if state.latest_results and state.phase == Phase.OBSERVING:
            before, after = state.before, state.verification
            if (
                before
                and before.report.broken
                and after
                and _no_better(before.report, after.report)
            ):
                broken = after.report.broken or before.report.broken
                return stop(Outcome.ERROR, f"The tests cannot run. {broken}")
            return stop(Outcome.FAILED, state.latest_results[-1].output)
        if spent := spent_budget(state):
            return stop(Outcome.FAILED, spent)
        if state.snapshot:
            return propose(state, "finish")
        patch = read_input(context.log)
        try:
            snapshot = context.files.from_patch(box.baseline, patch, box.policy)
        except (Refused, InputError) as refusal:
            return stop(Outcome.FAILED, str(refusal))
        box.restore(snapshot)
        return propose(state, "finish").after(Changed(name(snapshot)))


def _no_better(before: Report, after: Report) -> bool:
    return bool(after.broken or (after.failing and set(after.failing) == set(before.failing)))
