"""The driver of HTTP, MCP and `outside=True`: the run waits in THINKING for its caller's action."""

from dataclasses import replace

from harness.agent.context import Context, Driver
from harness.agent.move import Move
from harness.agent.phases import parsing, thinking
from harness.drivers.next_turn import next_turn
from harness.eventlog import events as ev
from harness.eventlog.executor import Call
from harness.eventlog.log import Log
from harness.eventlog.record import Event, encode
from harness.eventlog.state import RunState
from harness.machine.agent import Signal
from sandbox.errors import InputError


class OutsideDriver(Driver):
    def next_move(self, context: Context) -> Move:
        return next_turn(context)


def recorded(log: Log[RunState], action: ev.Action) -> ev.Acted | None:
    """The result of an earlier action with the same id, which must be the same action."""
    record = log.store.record_with_key(log.run, action.id) if action.id else None
    if not (record and isinstance(acted := record.event, ev.Acted)):
        return None
    sent, logged = (encode([a.tool, dict(sorted(a.args.items()))]) for a in (action, acted.action))
    if log.redactor.scrub_json(sent) != logged:
        raise InputError(f"The id {action.id[3:]} was already used for another action.")
    return acted


def advise(answers: list[Event], state: RunState, context: Context, call: Call) -> Move:
    """Ask the task's model what it would do, and add that to `answers`. Nothing is made due."""
    if isinstance(reply := thinking.ask(state, context, call), Move):
        return reply
    *learnt, answer = parsing.read(context.state, reply, context)
    answers.append(answer)
    if isinstance(answer, ev.Malformed):
        learnt.append(ev.Noted(answer.reason))
    return Move(Signal.RETRY, (replace(reply, advisory=True), *learnt))
