"""`AgentDriver`: gives the sandbox an agent's mounts and endpoints, and carries out its rounds."""

import socket
import time
from functools import partial

from harness.agent.context import Context, Driver, Work
from harness.agent.move import Move, acted
from harness.agent.tools.tool import Output
from harness.drivers.agent import rounds
from harness.drivers.agent.prompts import INTERRUPTED
from harness.drivers.agent.session import Session, with_credentials
from harness.eventlog.events import RUN_AGENT, Intended, Status
from harness.eventlog.executor import Call
from harness.eventlog.progress import setting_up
from harness.eventlog.state import RunState
from harness.machine.agent import Phase, Signal
from harness.profiles import PORTS, Profile, launch
from harness.task.definition import Agent
from sandbox import Attachments
from sandbox.errors import InputError
from sandbox.wording import trim

_LONGEST_ROUND = 7 * 86400  # seconds


class AgentDriver(Driver):
    def __init__(self) -> None:
        self._session: Session | None = None  # a sandbox outlasts a round

    def check(self, context: Context) -> None:
        state = context.state
        if state.pending and state.pending[0].tool != RUN_AGENT:
            return
        from_host = (name for name, value in state.task.env.items() if value is None)
        with_credentials(_profile(state), [*context.sandboxes.policy.env, *from_host])
        if state.task.interactive and not self.terminal:
            raise InputError(f"Run {state.run_id} is interactive, so it needs a terminal.")

    def attachments(self, context: Context, call: Call) -> Attachments:
        log, profile = context.log, _profile(context.state)
        mounts = launch.mounts(
            profile,
            log.folder,
            home=log.store.home,
            run_id=log.run.id,
            progress=setting_up(call),
            cancelled=call.abandoned,
        )
        ports = (PORTS[name] for name in ("judge", *profile.providers))
        return Attachments(
            mounts,
            {port: partial(self._serve, port) for port in ports},
            context.state.task.publish,
            lambda host, port: bool((now := self._session) and now.judge.ask_host(host, port)),
        )

    def is_own_host(self, host: str) -> bool:
        return bool((session := self._session) and session.judge.is_own(host))

    def next_move(self, context: Context) -> Move:
        return rounds.next_move(context)

    def work(self, state: RunState) -> Work | None:
        if not (state.pending and state.pending[0].tool == RUN_AGENT):
            return None
        own: dict[str, Work] = {Phase.PARSING: _allow, Phase.ACTING: self._act}
        return own.get(state.phase)

    def _serve(self, port: int, client: socket.socket) -> None:
        if (session := self._session) and (serve := session.endpoints.get(port)):
            serve(client)

    def _act(self, state: RunState, context: Context, call: Call) -> Move:
        began = time.monotonic()
        if self._is_called_off(state, call):
            output = Output(state.summary, Status.FAILED, problem="The patch did not pass.")
        else:
            started = _launch(state, context)
            self._session = Session(context, call, _profile(state))
            output = self._session.run(started)
        result = acted(context.state, output, seconds=time.monotonic() - began)
        return Move(Signal.ACTED, (*output.events, result))

    def _is_called_off(self, state: RunState, call: Call) -> bool:
        """A person who has left the interface decides whether to go back to it."""
        rejected = [result for result in state.latest_results if result.action.tool == "finish"]
        if not (rejected and state.task.interactive and self.terminal):
            return False
        why = trim(state.pending[0].args["prompt"], 3000)
        return not self.terminal.confirm(f"{why}\n\nGo back to {_agent(state).name}?", call)


def _allow(state: RunState, context: Context, _: Call) -> Move:
    """No rule judges the agent's own command line, and its deadline is what is left of the run."""
    task = state.task
    left = task.budget.seconds - state.usage.seconds if task.budget.seconds else _LONGEST_ROUND
    deadline = min(max(left, 1), task.deadlines.get(Phase.ACTING, _LONGEST_ROUND))
    return Move(Signal.ALLOWED, (Intended(state.pending[0].id, None),), deadline)


def _launch(state: RunState, context: Context) -> launch.Launch:
    agent, profile, action, log = _agent(state), _profile(state), state.pending[0], context.log
    from_scratch = state.attempt > 1 and not state.calls
    continuing = launch.has_conversation(log.folder) and not from_scratch
    prompt = action.args["prompt"]
    intents = (record.event for record in log.store.records(log.run, kinds=[Intended.kind]))
    if continuing and list(intents).count(Intended(action.id, None)) > 1:
        prompt = "" if agent.interactive else f"{INTERRUPTED}\n\n{prompt}"
    prompt = "\n\n".join([*(state.recent[-1].notes if state.recent else ()), prompt]).strip()
    takes_one = not agent.interactive or "{prompt}" in (profile.commands.interactive or ())
    return launch.command(
        profile,
        prompt=prompt if prompt and takes_one else None,
        interactive=agent.interactive,
        continuing=continuing,
        model=agent.model,
        args=[*map(log.redactor.restore, agent.args)],
    )


def _agent(state: RunState) -> Agent:
    if state.task.agent is None:
        raise InputError(f"Run {state.run_id} names no agent.")
    return state.task.agent


def _profile(state: RunState) -> Profile:
    return Profile.model_validate(_agent(state).profile)
