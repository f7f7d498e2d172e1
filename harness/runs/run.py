"""A handle on one run. The CLI, the Python API, HTTP, MCP, batches and workflows all hold this."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any, Self

from harness.agent import loop
from harness.agent.context import NO_MODEL, Bench, Shared
from harness.agent.phases import parsing, thinking
from harness.agent.phases.move import Move, stop
from harness.agent.prompt.projection import Prompt, project
from harness.agent.token_budget import TokenBudget
from harness.agent.tools import toolbox
from harness.eventlog import events as ev
from harness.eventlog import patches
from harness.eventlog.executor import Call
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.patches import Result
from harness.eventlog.record import Record, check_unicode, encode
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.state import RunState
from harness.eventlog.store import RunRow, RunStore
from harness.machine.agent import MAX_FAILURES, Phase, Signal
from harness.model import ModelError, ModelSettings, warm_up
from harness.plugins import Hooks, load_plugins, watchers
from harness.runs import control
from harness.task.definition import Budget, Task
from sandbox.errors import InputError
from sandbox.secrets import Redactor

Home = RunStore | str | os.PathLike[str] | None

# What an outside agent is told of an action that is still due.
_UNFINISHED: Mapping[Outcome | None, ev.Status] = {
    Outcome.WAITING: ev.Status.WAITING,
    Outcome.CONFLICT: ev.Status.CONFLICT,
}


class Run:
    """The run's only writer until it is closed. Calls from several threads take turns."""

    def __init__(self, log: Log[RunState], hooks: Hooks, shared: Shared | None = None) -> None:
        self.log = log
        self.bench = Bench(log, hooks, shared or Shared())
        self._turn = threading.RLock()
        log.listeners += watchers(hooks)

    @classmethod
    def create(
        cls, task: Task, home: Home = None, *, shared: Shared | None = None, key: str | None = None
    ) -> Self:
        """Log a new run. Nothing is staged or started until it is stepped."""
        if not task.outside and not task.model:
            raise InputError(NO_MODEL)
        _check_loggable(task)
        hooks = load_plugins(task.plugins)
        toolbox(hooks.tools)  # a tool that cannot be used must not leave a run behind
        row = RunRow.new(AGENT_RUN.kind, task.task_id, key)
        return cls(Log(_store(home), AGENT_RUN, row, ev.Created(task)), hooks, shared)

    @classmethod
    def open(cls, name: str, home: Home = None, *, shared: Shared | None = None) -> Self:
        """Take up a run by its id, a prefix of that, or `last`."""
        log = control.open_log(_store(home), name)
        try:
            return cls(log, load_plugins(log.state.task.plugins), shared)
        except BaseException:
            log.close()
            raise

    @property
    def id(self) -> str:
        return self.log.run.id

    @property
    def state(self) -> RunState:
        return self.log.state

    @property
    def result(self) -> Result:
        return Result.of(self.state, self.bench.files)

    def patch(self) -> bytes:
        return patches.patch(self.state, self.bench.files)

    def watch(self, listener: Callable[[Record, RunState], None]) -> None:
        """Call `listener` with each new record, and the state after it."""
        self.log.listeners.append(listener)

    def step(self) -> RunState:
        """Do one state's work."""
        with self._turn:
            if self.state.resting:
                return self.state
            if self.state.phase == Phase.IDLE:
                self._begin(Signal.START)
            elif self.bench.working is None and self.state.phase != Phase.STARTING:
                self._begin(Signal.RESTART, ev.Resumed(deliberate=False))
            elif not self._is_their_turn:
                loop.step(self.bench)
            if self.state.resting and not self.state.approval:
                self.bench.discard()
            return self.state

    def run(self) -> Result:
        """Go on until the run ends, needs a person, or is waiting for its outside agent."""
        with self._turn:
            self._settle()
            return self.result

    def resume(
        self,
        budget: Budget | None = None,
        model: str | Mapping[str, Any] | None = None,
        cost_chosen: bool | None = None,
    ) -> None:
        """Take in the checkout's changes and make a stopped or killed run ready to go on.

        `cost_chosen` is for a caller whose `budget` is a whole task's, defaults included.
        """
        with self._turn:
            state = self.state
            if state.phase == Phase.FINISHED:
                raise InputError(
                    f"Run {self.id} is finished. To go on from an earlier point, use "
                    f"`jevbox rollback {self.id} --to N` first."
                )
            control.check_unapplied(state)
            self._check_resumable()
            if cost_chosen is None:
                cost_chosen = state.task.cost_chosen or bool(budget and budget.cost)
            if cost_chosen and not state.task.cost_chosen and state.usage.cost is None:
                raise InputError(  # once logged, it would stop every later resume too
                    f"Run {self.id} cannot be given a cost budget, because the price of an earlier "
                    "reply is unknown. Use --max-tokens instead."
                )
            raised = state.task.budget.under(budget) if budget else None
            settings = asdict(ModelSettings.resolve(model)) if isinstance(model, str) else model
            vars(self.bench).pop("model", None)
            self._begin(Signal.RESTART, ev.Resumed(True, raised, settings, cost_chosen))

    def approve(self) -> None:
        with self._turn:
            if not self.bench.tap:  # the process that began it still has the input
                self._check_resumable()
            control.approve(self.log)
            self._begin(Signal.RESTART, ev.Resumed(deliberate=False))

    def reject(self, reason: str = "") -> None:
        with self._turn:
            control.reject(self.log, reason)
            self._begin(Signal.RESTART, ev.Resumed(deliberate=False))

    def cancel(self) -> None:
        """Stop the run, killing what it is doing. For any thread."""
        self.bench.executor.cancel()
        with self._turn:
            self.bench.executor.forget_cancel()
            self.bench.discard()
            if not self.state.resting or self.state.outcome == Outcome.WAITING:
                control.cancel(self.log)

    def interrupt(self) -> None:
        """Kill the command that an action is running, and let the run go on. For any thread."""
        if self.state.phase == Phase.ACTING and (box := self.bench.working):
            box.interrupt()

    def execute(
        self, tool: str, args: Mapping[str, Any] | None = None, id: str | None = None
    ) -> ev.Acted:
        """Take the THINKING turn with one action. An `id` seen before gives its recorded result."""
        check_unicode("The id", id)
        with self._turn:
            action = ev.Action(f"id:{id}" if id else "", tool, args or {})
            if not self.state.task.outside:
                raise InputError(f"Run {self.id} is driven by its own model.")
            self._settle()
            if recorded := self._recorded(action):
                return recorded
            if not self.state.resting:
                action = replace(action, id=action.id or f"{self.state.seq}.1")
                self.bench.executor.fire(Signal.REPLIED, ev.Proposed((action,)))
                self._settle()
                results = (result for turn in self.state.recent[-1:] for result in turn.results)
                if own := next((r for r in results if r.action.id == action.id), None):
                    return own
            status = _UNFINISHED.get(self.state.outcome, ev.Status.FAILED)
            return ev.Acted(action, status, self._why_stopped, fingerprint="")

    def decide(self) -> ev.Action:
        """The configured model's proposal for the next action. It is not carried out."""
        with self._turn:
            self.bench.model.check()
            proposals: list[ev.Action] = []
            problems: list[str] = []

            def propose(state: RunState, bench: Bench, call: Call) -> Move:
                if isinstance(reply := thinking.ask(state, bench, call), Move):
                    return reply
                *learnt, last = parsing.read(bench.state, reply, bench)
                proposals.extend(last.actions if isinstance(last, ev.Proposed) else ())
                if isinstance(last, ev.Malformed):
                    problems.append(last.reason)
                    learnt.append(ev.Noted(last.reason))
                return Move(Signal.RETRY, (replace(reply, advisory=True), *learnt))

            for _ in range(MAX_FAILURES):
                self._settle()
                if self.state.resting:
                    raise InputError(self._why_stopped)
                loop.step(self.bench, propose)
                if proposals:
                    return proposals[0]
            raise ModelError(" ".join(["The model proposed no action.", *problems[-1:]]))

    def prompt(self) -> Prompt:
        """The projection of the state, without the files' text. Reading it changes nothing."""
        return project(self.state, self.bench, TokenBudget.within(None), with_files=False)

    def adopt(self, patch: bytes) -> None:
        """Replace the run's changes with a patch made elsewhere, if the policy allows all of it."""
        with self._turn:
            self._settle()
            if not self.state.resting:
                box = self.bench.box
                snapshot = self.bench.files.from_patch(box.baseline, patch, box.policy)
                box.restore(snapshot)
                self.log.record(ev.Changed(patches.name(snapshot)))

    def stop(self, outcome: Outcome, reason: str) -> None:
        """End the run on a ground that its caller found."""
        with self._turn:
            move = stop(outcome, reason)
            self.bench.discard()
            self.bench.executor.fire(move.signal, *move.events)

    def release(self) -> None:
        """Give up the container. The next call makes a new one from the snapshot."""
        with self._turn:
            self.bench.discard()

    def close(self) -> None:
        with self._turn:
            self.bench.discard()
            self.log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _is_their_turn(self) -> bool:
        waiting = self.state.task.outside and self.state.phase == Phase.THINKING
        return waiting and self.bench.working is not None

    @property
    def _why_stopped(self) -> str:
        return f"The run has stopped. {self.state.outcome}: {self.state.reason}"

    def _check_resumable(self) -> None:
        if not self.state.can_resume:
            lacks = "its command's standard input" if self.state.piped else "its command or patch"
            kept = f" `jevbox diff {self.id}` shows its edits." if self.state.snapshot else ""
            raise InputError(
                f"Run {self.id} cannot be resumed, because the log does not hold {lacks}. "
                f"Start it again.{kept}"
            )

    def _settle(self) -> None:
        while not (self.state.resting or self._is_their_turn):
            self.step()

    def _begin(self, signal: Signal, *events: ev.Resumed) -> None:
        if not self.state.task.outside:
            warm_up()  # litellm loads while the sandbox starts
        self.bench.executor.fire(signal, *events)

    def _recorded(self, action: ev.Action) -> ev.Acted | None:
        record = self.log.store.record_with_key(self.log.run, action.id) if action.id else None
        if not (record and isinstance(acted := record.event, ev.Acted)):
            return None
        logged = self.log.redactor.scrub_json(
            encode([action.tool, dict(sorted(action.args.items()))])
        )
        if logged != encode([acted.action.tool, dict(sorted(acted.action.args.items()))]):
            raise InputError(f"The id {action.id[3:]} was already used for another action.")
        return acted


def _store(home: Home) -> RunStore:
    return home if isinstance(home, RunStore) else RunStore(home)


def _check_loggable(task: Task) -> None:
    """A run works from its log, where a redaction would change a path, or void a rule."""
    redactor = Redactor()
    names = {
        key: getattr(task, key) for key in ("workspace", "policy", "image", "plugins", "model")
    }
    commands = {"verify": task.verify, "setup": task.setup, "plan": [s.check for s in task.plan]}
    for key, value in (names | commands).items():
        text = encode(value)
        if variable := redactor.variable_in(text):
            raise InputError(
                f"The task's {key} holds the value of {variable}, which is kept out of the log as "
                f"a secret. If it is none, run jevbox without it: env -u {variable} jevbox ..."
            )
        if key in names and redactor.scrub(text) != text:  # in a command, the redactor puts it back
            raise InputError(f"The task's {key} holds text shaped like a token. Take that out.")
