"""OBSERVING: decide from the state alone what is due. These are the guards on THINKING."""

from harness.agent.context import Bench
from harness.agent.phases.move import Move, for_review, stop
from harness.agent.prompt.projection import protocol_of
from harness.eventlog.events import Acted, Action, Noted, Proposed, Retried
from harness.eventlog.executor import Call
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import patch
from harness.eventlog.state import RunState
from harness.machine.agent import MAX_FAILURES, Signal
from sandbox.wording import trim

WARN_AT = 2  # actions in a row that gave nothing new
PATIENCE = 2  # more of them, after the warning

_WARNING = (
    "You are going round in circles: your last actions gave nothing new, or undid one another. "
    "Try something different, or the run will end."
)


def observe(state: RunState, bench: Bench, _: Call) -> Move:
    if state.gave_up:
        return _fail(state, bench, state.gave_up)
    if state.pending or state.unparsed:
        return Move(Signal.PARSE)
    if state.task.one_action and (results := _latest_results(state)):
        return _end_on(state, results[-1])
    if state.task.one_action and state.snapshot:  # its action was rolled back, but not its edits
        return _unasked(state, "finish")
    spent = bench.shared.spent() or _overall(state) or _this_attempt(state)
    if tool := _automatic(state, ending=spent is not None):
        return _unasked(state, tool)
    if spent:
        return _fail(state, bench, spent)
    if state.circling >= WARN_AT and state.warned is None and not state.task.outside:
        return Move(Signal.THINK, (Noted(_WARNING, loop=True),))
    return Move(Signal.THINK)


def _unasked(state: RunState, tool: str) -> Move:
    return Move(Signal.PARSE, (Proposed((Action(f"{state.seq}.0", tool, {}, automatic=True),)),))


def _latest_results(state: RunState) -> tuple[Acted, ...]:
    return state.recent[-1].results if state.recent else ()


def _end_on(state: RunState, result: Acted) -> Move:
    """A run of one action finishes if that went well, and fails if not."""
    if result.ok:
        return _unasked(state, "finish")
    if result.action.tool == "run_command" and result.exit_code is not None:
        last_line = result.output.rpartition("\n")[2]
        return stop(Outcome.FAILED, f"The command failed. {last_line}")
    return stop(Outcome.FAILED, result.output)


def _automatic(state: RunState, ending: bool) -> str | None:
    """The tool that the harness calls unasked, because small models forget to test and to finish.

    A fix is tested after each change, and finished once it passes. So is the work of a model on
    the text protocol, likely a small one, but only when it has nothing to add. Any other patch is
    verified just before its run would end.
    """
    tried = {result.action.tool for result in _latest_results(state) if result.action.automatic}
    rejected = state.verification and state.verification.snapshot == state.snapshot
    if not (state.snapshot and state.task.verify) or rejected or "finish" in tried:
        return None

    fixing = state.task.fixing
    helped = protocol_of(state) == "text" and state.before and not state.before.passed
    tested = state.tested if state.tested and state.tested.snapshot == state.snapshot else None
    if (fixing or helped) and not tested and "run_tests" not in tried:
        return "run_tests"

    passed = tested and tested.passed
    nothing_to_add = state.malformed or state.repeats
    done = passed if fixing else ending or (helped and passed and nothing_to_add)
    return "finish" if done else None


def _overall(state: RunState) -> str | None:
    budget = state.task.budget
    spent = state.spent(budget)
    if "tokens" in spent:
        return f"The budget of {budget.tokens:,} tokens is spent."
    if "cost" in spent:
        return f"The budget of ${budget.cost:g} is spent."
    if "seconds" in spent:
        return f"The budget of {budget.seconds:g} seconds is spent."
    return None


def _this_attempt(state: RunState) -> str | None:
    if "turns" in state.spent(state.task.budget):
        turns = state.task.budget.turns
        return f"The budget of {turns} {'turn' if turns == 1 else 'turns'} is spent."
    if state.malformed >= MAX_FAILURES:
        return f"The model's last {MAX_FAILURES} replies were malformed."
    if state.warned is not None and state.circling >= max(state.warned, WARN_AT) + PATIENCE:
        return "The model was in a loop, and stayed in it after a warning."
    return None


def _fail(state: RunState, bench: Bench, reason: str) -> Move:
    """End the run, or begin its next attempt."""
    if state.findings:
        return for_review(state)
    checked = state.checked
    why = " ".join([reason, *(checked.reasons if checked else ())])
    if state.attempt >= state.task.attempts or bench.shared.spent() or _overall(state):
        return stop(Outcome.FAILED, why)
    tried = patch(state, bench.files).decode(errors="replace")
    gist = f"{checked.report.summary}.\n" if checked else ""
    lesson = f"{gist}{trim(why, 500)}\n{trim(tried, 1500)}"
    return Move(Signal.RESTART, (Retried(lesson.strip()),))
