"""What an agent in the sandbox is told at the start of a round."""

from harness.eventlog.events import Acted
from harness.eventlog.report import STILL_RED
from harness.eventlog.state import RunState
from harness.verify.feedback import briefed, told

_REPORT = 12_000  # characters
INTERRUPTED = (
    "You were interrupted, and are now in a new container. The workspace has your edits up to your "
    "last finished command. Continue with the request, which was:"
)
_FAILED = "jevbox ran `{}` on your changes in a fresh sandbox, and they do not pass. Fix the cause."
_FLAGGED = (
    "The tests pass, but jevbox cannot accept your changes as they are. Fix the real cause and "
    "take these out. If the changes are right, leave them, and a person will review them."
)


def opening(state: RunState) -> str:
    parts = [state.task.goal]
    if state.task.fixing and (before := state.before):
        parts += [f"The test command is `{state.task.verify}`."]
        parts += [briefed(before.report, before, _REPORT, recall=False)]
    parts += [f"An earlier attempt failed:\n{lesson}" for lesson in state.lessons[-1:]]
    return "\n\n".join(parts)


def objections(state: RunState, last: Acted) -> str:
    """Why the patch was not accepted. Empty if it has not been judged as it now is."""
    checked = state.checked
    if checked and not checked.passed:
        failures = told(checked, state.before, _REPORT, recall=False)
        return f"{_FAILED.format(state.task.verify)}\n\n{failures}"
    if found := [str(each) for each in state.findings if each.rule != STILL_RED]:
        return "\n".join([_FLAGGED, *found])
    return last.output if last.action.tool == "finish" else ""
