"""THINKING: show the model a projection of the state, and log its reply."""

from harness.agent.context import Context
from harness.agent.move import Move, fault
from harness.agent.prompt.projection import project, protocol_of
from harness.agent.prompt.turns import AUTHOR
from harness.eventlog.events import Adapted, Asked, Faulted, Replied
from harness.eventlog.executor import Call
from harness.eventlog.state import RunState
from harness.machine.agent import Phase, Signal
from harness.model import ContextOverflow, ModelError, ModelTimeout, ToolsUnsupported
from harness.task.deadlines import machine_for
from sandbox.errors import SandboxLost


def think(state: RunState, context: Context, call: Call) -> Move:
    reply = ask(state, context, call)
    return reply if isinstance(reply, Move) else Move(Signal.REPLIED, (reply,))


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
        if protocol_of(state) == "auto" and context.model.takes_tools() is False:
            call.record(Adapted(protocol="text"))
            state = context.state
        budget = context.budget
        prompt = project(state, context, budget)
        tools = context.log.keep(prompt.tools) if prompt.tools else None
        messages = tuple(map(context.log.keep, prompt.messages))
        call.record(Asked(messages, tools, prompt.seen, prompt.forgotten))
        try:
            reply = context.model.complete(
                prompt.messages,
                tools=prompt.tools,
                max_tokens=context.model.settings.max_tokens or budget.reply,
                stable=prompt.stable,
                timeout=machine_for(state.task).deadlines[Phase.THINKING],
                cancel=call.abandoned,
                on_retry=lambda reason: call.post(Faulted(reason, counts=False)),
            )
        except ModelTimeout as error:
            return fault(state, str(error), Signal.RETRY)
        except ToolsUnsupported:
            if state.protocol == "text":
                raise
            return Move(Signal.RETRY, (Adapted(protocol="text"),))
        except ContextOverflow as error:
            window = _smaller_window(error.window, budget.window, prompt.tokens)
            return fault(state, str(error), Signal.RETRY).after(Adapted(window=window))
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
    )


def _smaller_window(named: int | None, assumed: int | None, sent: int) -> int:
    """The window to aim for, after a prompt of `sent` tokens overflowed."""
    if named and (assumed is None or named < assumed):
        return named
    return min(assumed or sent, sent) * 3 // 4  # so it is our count of tokens that is off
