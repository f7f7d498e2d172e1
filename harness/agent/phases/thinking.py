"""THINKING: show the model its prompt, and log its reply."""

from harness.agent.context import Context
from harness.agent.move import Move, fault, finish_green
from harness.agent.prompt import compact, growing
from harness.agent.prompt.parts import Prompt, protocol_of
from harness.agent.prompt.turns import AUTHOR
from harness.eventlog.events import Adapted, Asked, Faulted, Printed, Replied
from harness.eventlog.executor import Call
from harness.eventlog.state import RunState
from harness.machine.agent import GRACE, Phase, Signal
from harness.model import ContextOverflow, ModelError, ModelTimeout, Reply, ToolsUnsupported
from harness.task.deadlines import machine_for
from sandbox.errors import SandboxLost

LONGEST_REPLY = 1800  # seconds, for one that keeps coming
_SUMMARY_SECONDS = 90


def think(state: RunState, context: Context, call: Call) -> Move:
    try:
        reply = ask(state, context, call)
    except ModelError as error:
        if not _has_passed(state) or call.abandoned.is_set():
            raise
        return finish_green(state, str(error))
    if isinstance(reply, Move) and reply.signal == Signal.FAIL and _has_passed(state):
        return finish_green(state, "The model failed too often.")
    return reply if isinstance(reply, Move) else Move(Signal.REPLIED, (reply,))


def _has_passed(state: RunState) -> bool:
    """Whether a fix has something to hand in, should its model fail."""
    flagged = state.task.fixing and bool(state.findings)
    return state.explaining or flagged or state.has_left_green


def check_model(context: Context) -> None:
    """Raise ModelError if the model cannot be called, or not within the budget. Sends nothing."""
    state = context.state
    context.model.check()
    # The default limit gives way, or no local model could run. The token budget still binds.
    if not state.task.cost_chosen:
        return
    if state.usage.cost is None or not context.model.has_price():
        whose = "an earlier reply" if state.usage.cost is None else state.task.model_name
        raise ModelError(
            f"The budget of ${state.task.budget.cost:g} cannot be kept, because the price of "
            f"{whose} is unknown. Start a run with --max-tokens instead."
        )


def ask(state: RunState, context: Context, call: Call) -> Replied | Move:
    """The model's reply, or the move that prepares another try."""
    check_model(context)
    with call.holding(context.shared.model_slot()):
        if not context.box.alive:
            raise SandboxLost("The container is gone.")
        if protocol_of(state) == "auto":
            if context.model.known_to_call_tools():
                call.record(Adapted(protocol="native"))
            elif context.model.takes_tools() is False:
                call.record(Adapted(protocol="text"))
            state = context.state
        budget = context.budget
        if budget.stretch:
            prompt = growing.prompt(state, context, budget, budget.stretch)
        else:
            prompt = compact.prompt(state, context, budget)
        tools = context.log.keep(prompt.tools) if prompt.tools else None
        messages = tuple(map(context.log.keep, prompt.messages))
        call.record(
            Asked(messages, tools, prompt.seen, prompt.forgotten, prompt.ending, prompt.begins)
        )
        try:
            reply = _complete(state, context, call, prompt)
        except (ModelTimeout, ToolsUnsupported, ContextOverflow) as error:
            if state.explaining or (isinstance(error, ToolsUnsupported) and not prompt.tools):
                raise
            return _retry(state, error, budget.window, prompt)
    return Replied(
        reply.text,
        tuple((one.id, one.name, one.arguments) for one in reply.tool_calls),
        {**reply.message, AUTHOR: state.task.model_name},
        reply.cut_off,
        reply.prompt_tokens,
        reply.completion_tokens,
        reply.estimated,
        reply.cost,
        round(reply.seconds, 4),
        reply.tools_dropped,
        refusal=reply.refusal,
        cached_tokens=reply.cached_tokens,
    )


def _complete(state: RunState, context: Context, call: Call, prompt: Prompt) -> Reply:
    """The usual deadline bounds silence. One that the task sets bounds the whole reply."""
    timeout = machine_for(state.task).deadlines[Phase.THINKING]
    limit = state.task.deadlines.get(Phase.THINKING, LONGEST_REPLY)
    if seconds := state.task.budget.seconds:
        limit = min(limit, max(timeout, seconds - state.usage.seconds))

    def on_progress(tail: str) -> None:
        call.extend(timeout + GRACE)
        call.latest = Printed(tail) if tail.strip() else None

    def on_retry(reason: str) -> None:
        if state.explaining:
            raise ModelError(reason)
        call.post(Faulted(reason, counts=False))

    return context.model.complete(
        prompt.messages,
        tools=prompt.tools,
        max_tokens=context.model.settings.max_tokens or context.budget.reply,
        stable=prompt.stable,
        timeout=timeout,
        limit=min(limit, _SUMMARY_SECONDS) if state.explaining else limit,
        cancel=call.abandoned,
        on_retry=on_retry,
        on_progress=on_progress,
    )


def _retry(state: RunState, error: ModelError, window: int | None, prompt: Prompt) -> Move:
    if isinstance(error, ToolsUnsupported):
        return Move(Signal.RETRY, (Adapted(protocol="text"),))
    move = fault(state, str(error), Signal.RETRY)
    if isinstance(error, ContextOverflow):
        return move.after(Adapted(window=_smaller_window(error.window, window, prompt.tokens)))
    return move


def _smaller_window(named: int | None, assumed: int | None, sent: int) -> int:
    """The window to aim for, after a prompt of `sent` tokens overflowed."""
    if named and (assumed is None or named < assumed):
        return named
    return min(assumed or sent, sent) * 3 // 4  # so it is our count of tokens that is off
