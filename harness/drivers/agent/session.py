"""One round: the agent's process, with the judge and the gateways that serve it while it runs."""

import os
import socket
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import Literal

from harness.agent.context import Context
from harness.agent.tools.commands import problems
from harness.agent.tools.tool import Output
from harness.drivers.agent.judge import Judge
from harness.drivers.next_turn import spent_budget, spent_turns
from harness.eventlog.events import Faulted, LeftOut, Metered, Status, Tested
from harness.eventlog.executor import Call, Cancelled
from harness.eventlog.progress import Tail, setting_up
from harness.eventlog.threads import in_background
from harness.gateway import ModelGateway, accounts
from harness.machine.agent import Phase
from harness.profiles import PORTS, Profile
from harness.profiles.launch import Launch
from harness.task.deadlines import machine_for
from sandbox import CommandResult
from sandbox.box.sandbox import Options
from sandbox.errors import InputError, JevboxError
from sandbox.wording import trim

_KEPT = 20_000  # characters of what the agent printed
_LAST_LINES = 10  # of a failed agent's stderr
_LONGEST_REASON = 500  # characters


class Session:
    def __init__(self, context: Context, call: Call, profile: Profile) -> None:
        self._context, self._call = context, call
        self._lock = threading.Lock()
        self._cut_off: str | None = None
        self._last_refusal = ""
        self._baseline: Future[Tested] | None = None
        self.judge = Judge(context, call, profile.own_hosts, self._test_the_baseline)
        self._gateways = self._open_gateways(profile)
        self.endpoints: dict[int, Callable[[socket.socket], None]] = {
            PORTS["judge"]: self.judge.serve,
            **{PORTS[provider]: gateway.serve for provider, gateway in self._gateways.items()},
        }

    def run(self, launch: Launch) -> Output:
        state, box = self._context.state, self._context.box
        terminal = self._context.driver.terminal if state.task.interactive else None
        env = {k: v for each in self._gateways.values() for k, v in each.sandbox_env.items()}
        options: Options = {"timeout": state.deadline or 0, "stdin": launch.stdin}
        with ExitStack() as serving:
            for gateway in self._gateways.values():
                serving.callback(gateway.close)
            serving.callback(self.judge.close)
            if terminal:
                options |= serving.enter_context(terminal.attached(box))
            else:
                options["on_output"] = Tail(self._call)
            options["env"] = {**env, **launch.env, **(options.get("env") or {})}
            result = box.run_trusted(launch.argv, **options)
        self.judge.snapshot()
        output = self._output(result)
        if output.status is Status.OK:  # otherwise the run stops, with nothing to verify
            self._await_the_baseline()
        return output

    def _output(self, result: CommandResult) -> Output:
        state, box = self._context.state, self._context.box
        # A shell exits as its last command did, and a person may leave an interface in any way.
        ended = state.task.interactive and not (result.timed_out or result.interrupted)
        problem, printed = self._cut_off or "", result.stdout
        if not (problem or ended) and (result.exit_code or result.timed_out):
            name = state.task.agent and state.task.agent.name
            problem = f"{name} did not finish: {'; '.join(problems(result))}."
            if not (result.timed_out or state.task.interactive):
                # Codex's stderr is its whole transcript.
                printed = "\n".join([printed, *result.stderr.splitlines()[-_LAST_LINES:]])
                problem += _cause_in(printed)
        left_out = LeftOut.of(box.left_out)
        return Output(
            "" if state.task.interactive else trim(printed.strip(), _KEPT),
            Status.FAILED if problem else Status.OK,
            events=(left_out,) if left_out.paths != state.left_out else (),
            exit_code=result.exit_code,
            problem=problem,
            reverted={undone.path: undone.reason for undone in result.reverted[:20]},
        )

    def _open_gateways(self, profile: Profile) -> dict[str, ModelGateway]:
        return {
            provider: ModelGateway(
                provider,
                os.environ,
                admit=self._admit,
                on_usage=lambda used: self._record(Metered(**asdict(used))),
                on_refused=self._refused,
                home=self._context.log.store.home,
            )
            for provider in with_credentials(profile)
        }

    def _refused(self, request: str, why: str) -> None:
        if why != self._last_refusal:  # an agent tries again
            self._last_refusal = why
            self._record(Faulted(f"gateway: {request}: {why}", counts=False))

    def _record(self, event: Metered | Faulted) -> None:
        with suppress(Cancelled):
            self._call.record(event)

    def _admit(self) -> str | None:
        """Why the next model request may not be made, if it may not."""
        state = self._context.state
        in_background(self.judge.snapshot)  # for an agent that has no hook
        spent = self._context.shared.spent() or spent_budget(state) or spent_turns(state)
        if state.task.cost_chosen and state.usage.cost is None:
            spent = "The cost budget cannot be kept, since a price is unknown. Use --max-tokens."
        if spent and not state.task.interactive:
            self._cut_off = spent
            self._context.box.interrupt()
        return spent

    def _test_the_baseline(self) -> None:
        """Once there is a change to judge, and beside the agent, which need not wait for it."""
        context = self._context

        def test() -> Tested:
            with context.shared.exec_slot():
                return context.tester.on_baseline(self._call, aside=True)

        with self._lock:
            if context.state.task.verify and not (context.state.before or self._baseline):
                self._baseline = in_background(test)

    def _await_the_baseline(self) -> None:
        state = self._context.state
        if self._baseline and state.snapshot:
            if not self._baseline.done():
                setting_up(self._call)("waiting for the tests of the unchanged code")
            self._call.extend(machine_for(state.task).deadlines[Phase.STARTING])
            with suppress(JevboxError):  # COMPLETING tries again, and reports it
                self._call.record(self._baseline.result())


def _cause_in(printed: str) -> str:
    """The last line that speaks of an error, as a sentence to add. Empty if there is none."""
    lines = (line for line in reversed(printed.splitlines()) if len(line) <= _LONGEST_REASON)
    return next((f" It said: {line}" for line in lines if "error" in line.lower()), "")


def with_credentials(
    profile: Profile, passed_in: Sequence[str] = ()
) -> list[Literal["anthropic", "openai"]]:
    """Those of its providers for which the host has a credential. Raises if that is none."""
    found, lacking = [], []
    for provider in profile.providers:
        try:
            account = (accounts.anthropic if provider == "anthropic" else accounts.openai)(
                os.environ
            )
        except InputError as error:
            lacking.append(str(error))
        else:
            accounts.check_kept(account, os.environ, passed_in)
            found.append(provider)
    if lacking and not found:
        raise InputError(" Or: ".join(lacking))
    return found
