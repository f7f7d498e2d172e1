"""PARSING: turn a reply into actions, and judge the next one."""

import json
from dataclasses import replace

from pydantic import BaseModel

from harness.agent.context import Context
from harness.agent.move import Move, acted, stop
from harness.agent.prompt.parts import known_files, protocol_of
from harness.agent.tools.commands import Command
from harness.agent.tools.tool import Output
from harness.eventlog import events as ev
from harness.eventlog.executor import Call
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Event, encode
from harness.eventlog.state import RunState
from harness.machine.agent import Phase, Signal
from harness.model import Parsed, Reply, ToolCall, protocol
from harness.plugins import objection
from sandbox.errors import InputError, NeedsApproval, Refused
from sandbox.wording import advice


def parse(state: RunState, context: Context, _: Call) -> Move:
    if not state.unparsed:
        return _judge(state, context)
    events = read(state, state.unparsed, context)
    if isinstance(last := events[-1], ev.Proposed) and last.actions:
        return _judge(replace(state, pending=last.actions), context).after(*events)
    return Move(Signal.REFUSED, events)


def read(state: RunState, reply: ev.Replied, context: Context) -> tuple[Event, ...]:
    """What a reply shows about the model, then its actions or why it has none."""
    using, parsed = protocol_of(state), _calls_in(reply, state, context)
    if state.explaining and not _works_on(reply, parsed, context):
        return (ev.Proposed(_closing(state, reply, parsed, context)),)
    if reply.refusal:
        return (ev.Malformed(f"The provider refused: {reply.refusal}"),)
    learnt: tuple[Event, ...] = ()
    if using == "auto" and (reply.calls or reply.tools_dropped or parsed.calls or state.malformed):
        learnt = (ev.Adapted(protocol="native" if reply.calls else "text"),)
    try:
        if parsed.problem:
            raise InputError(parsed.problem)
        for one in parsed.calls:
            context.tools[one.tool].parse(one.args)
    except InputError as error:
        if learnt and reply.tools_dropped and not reply.calls:  # it had never been told how
            return (*learnt, ev.Noted(str(error)), ev.Proposed(()))
        return (*learnt, ev.Malformed(f"Nothing was run. {error}"))
    numbered = enumerate(parsed.calls, 1)
    actions = (ev.Action(f"{state.seq}.{n}", c.tool, c.args, c.call_id) for n, c in numbered)
    return (*learnt, ev.Proposed(tuple(actions)))


def _calls_in(replied: ev.Replied, state: RunState, context: Context) -> Parsed:
    calls = tuple(ToolCall(*one) for one in replied.calls)
    reply = Reply(replied.text, calls, cut_off=replied.cut_off)
    specs = [tool.spec for tool in context.tools.values()]
    if calls:
        return protocol.parse(reply, specs)
    if protocol_of(state) == "native":  # its code blocks are illustrations
        cut = "Your reply hit the token limit. " if reply.cut_off else ""
        problem = f"{cut}Reply with a tool call. If you are done, call finish."
        return protocol.leaked_calls(reply, specs) or Parsed(problem=problem)
    focus = known_files(state, context)
    files = set(context.box.list_files())
    return protocol.parse(reply, specs, files=files, focus=focus)


def _works_on(reply: ev.Replied, parsed: Parsed, context: Context) -> bool:
    """Whether a model may go on with a fix that passes. A small one would more likely spoil it."""
    strong = bool(reply.calls and context.budget.stretch) and not reply.refusal
    return strong and any(one.tool not in ("finish", "give_up") for one in parsed.calls)


def _closing(
    state: RunState, reply: ev.Replied, parsed: Parsed, context: Context
) -> tuple[ev.Action, ...]:
    """The `finish` of a fix that passes. A `give_up` counts only if verification then fails."""
    own = next((one for one in parsed.calls if one.tool in ("finish", "give_up")), None)
    summary = None  # words that came with dropped actions could be untrue
    if own and len(parsed.calls) == 1:
        summary = own.args.get("summary" if own.tool == "finish" else "reason")
    elif not (parsed.calls or reply.calls or reply.cut_off or reply.refusal):
        specs = [tool.spec for tool in context.tools.values()]
        summary = None if protocol.leaked_calls(Reply(reply.text), specs) else reply.prose
    args = {"summary": summary} if isinstance(summary, str) else {}
    finish = ev.Action(f"{state.seq}.1", "finish", args, automatic=True)
    if own and own.tool == "give_up":
        return finish, ev.Action(f"{state.seq}.2", own.tool, own.args, own.call_id)
    return (replace(finish, call_id=own.call_id if own else None),)


def arguments(action: ev.Action, context: Context) -> BaseModel:
    if action.tool not in context.tools:
        raise InputError(
            f"There is no tool {action.tool[:100]}{advice(action.tool, context.tools)}"
        )
    return context.tools[action.tool].parse(
        json.loads(context.log.redactor.restore(encode(action.args)))
    )


def _judge(state: RunState, context: Context) -> Move:
    action = state.pending[0]
    if failed := _failed_before(state, action):
        why = f"Not run, because `{failed.title[:100]}` did not succeed earlier in this reply."
        return Move(Signal.REFUSED, (acted(state, Output(why, ev.Status.FAILED)),))
    try:
        args = arguments(action, context)
        rule = None if action.automatic else _permit(state, context, action, args)
    except NeedsApproval as ask:
        if state.green:  # a fix that has passed does not wait for a person
            return Move(Signal.REFUSED, (acted(state, Output.of(ask)),))
        waiting = stop(Outcome.WAITING, f"Needs approval: {action.title}\n{ask}")
        return waiting.after(ev.ApprovalAsked(action, str(ask), ask.rule))
    except (Refused, InputError) as error:
        return Move(Signal.REFUSED, (acted(state, Output.of(error)),))
    intent = (ev.Intended(action.id, rule),)
    if action.tool == "finish":
        return Move(Signal.VERIFY, intent)
    return Move(Signal.ALLOWED, intent, _deadline(state, action, args))


def _failed_before(state: RunState, action: ev.Action) -> ev.Action | None:
    """What failed earlier in a reply that goes on to say that the work, or a step, is done."""
    if action.automatic or action.tool not in ("finish", "complete_step"):
        return None
    return next((result.action for result in state.latest_results if not result.ok), None)


def _permit(state: RunState, context: Context, action: ev.Action, args: BaseModel) -> str | None:
    """Raises unless the step, the plugins and the policy allow it. Returns the deciding rule."""
    step, policy = state.step, context.box.policy
    always = context.tools[action.tool].always_allowed
    if step and step.tools is not None and action.tool not in step.tools and not always:
        raise Refused(
            f"Step {step.id} ({step.name}) allows only {', '.join(step.tools or ['no tools'])}. "
            "Call complete_step to move on.",
            f"plan step {step.id}",
        )
    for guard in context.guards:
        if reason := objection(guard, action, state):
            raise Refused(reason, "a plugin's guard")
    verdicts = [policy.check_tool(action.tool, step=state.step_id)]
    if isinstance(args, Command):
        verdicts.insert(0, policy.check_command(args.command, step=state.step_id))
    verdict = max(verdicts, key=lambda each: each.decision)
    verdict.enforce(approved=state.approved == action.id)
    return verdict.rule


def _deadline(state: RunState, action: ev.Action, args: BaseModel) -> float | None:
    suite = state.task.suite_timeout
    if action.tool in ("run_tests", "complete_step"):
        return suite
    if isinstance(args, Command) and args.timeout:
        # A task that sets its own deadline for actions means it as the most.
        return min(args.timeout, state.task.deadlines.get(Phase.ACTING, suite))
    return None
