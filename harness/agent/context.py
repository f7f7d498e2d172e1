"""What the phases of a run work with. They log through a `Call`, and move by returning a `Move`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from harness.agent.move import Move
from harness.agent.token_budget import TokenBudget
from harness.agent.tools.tool import Tool, ToolContext
from harness.eventlog.events import Acted
from harness.eventlog.executor import Call
from harness.eventlog.log import Log
from harness.eventlog.record import encode
from harness.eventlog.state import RunState
from harness.model import Model, ModelSettings, Throttle
from harness.plugins import Guard, Verifier
from harness.sandboxes import Sandboxes
from sandbox import Attachments, CommandResult, Sandbox
from sandbox.box.sandbox import Options
from sandbox.errors import InputError
from sandbox.workspace import Store

if TYPE_CHECKING:
    from harness.verify.tester import Tester

NO_MODEL = "No model is set. Pass --model, or set JEV_MODEL to a name such as openai/gpt-6.2-sol."


Work = Callable[[RunState, "Context", Call], Move]
"""What a state does."""


class Terminal(Protocol):
    """A person's terminal, which a command in the sandbox may have for a while."""

    def attached(self, box: Sandbox) -> AbstractContextManager[Options]:
        """Pass keys and resizes to the box, and give the options that run a command on a pty."""

    def confirm(self, question: str, call: Call) -> bool:
        """Ask between two commands. No, if the call is abandoned meanwhile."""


class Driver(Protocol):
    """Chooses a run's next action. It works from the log, so any process can continue the run."""

    terminal: Terminal | None = None  # set by a caller that has a person

    def check(self, context: "Context") -> None:
        """Raise if the run cannot be driven. This is called while the sandbox starts."""
        return

    def attachments(self, context: "Context", call: Call) -> Attachments:
        """What the working sandbox has, and no fresh one."""
        return Attachments(publish=context.state.task.publish)

    def is_own_host(self, host: str) -> bool:
        """Whether a connection to this host is the driver's own affair, and no part of the work."""
        return False

    def work(self, state: RunState) -> Work | None:
        """What to do in place of the state's usual work, for an action that is no tool."""
        return None

    def next_move(self, context: "Context") -> Move:
        """No action is due: propose one, ask for a THINKING turn, or end the run."""

    def run_command(
        self, context: "Context", call: Call, run: Callable[..., CommandResult]
    ) -> CommandResult:
        """Call `run`, which takes the options of `Sandbox.run`. A driver may add its own."""
        return run()


@dataclass(frozen=True)
class Shared:
    """What the runs of one batch share. By default a run has everything to itself."""

    model_slot: Callable[[], AbstractContextManager[object]] = nullcontext
    exec_slot: Callable[[], AbstractContextManager[object]] = nullcontext
    throttle: Throttle | None = None
    spent: Callable[[], str | None] = lambda: None  # why the batch may ask for no more turns


@dataclass(frozen=True)
class Context:
    log: Log[RunState]
    driver: Driver
    sandboxes: Sandboxes
    verifiers: Sequence[Verifier]
    tools: Mapping[str, Tool]
    guards: Sequence[Guard]
    shared: Shared
    # By settings, which a resume may change.
    _models: dict[str, Model] = field(default_factory=dict)

    @property
    def state(self) -> RunState:
        return self.log.state

    @property
    def box(self) -> Sandbox:
        return self.sandboxes.box

    @property
    def files(self) -> Store:
        return self.sandboxes.files

    @cached_property
    def tester(self) -> "Tester":
        from harness.verify.tester import Tester  # an agent need not wait for this to load

        return Tester(self.log, self.sandboxes, self.verifiers)

    @property
    def model(self) -> Model:
        if (settings := self.state.task.model) is None:
            raise InputError(NO_MODEL)
        if (key := encode(settings)) not in self._models:
            self._models[key] = Model(ModelSettings(**settings), throttle=self.shared.throttle)
        return self._models[key]

    @property
    def budget(self) -> TokenBudget:
        state = self.state
        own = state.task.driver == "model"
        window = state.window or (self.model.window() if own else None)
        return TokenBudget.within(window, state.task.goal, own and state.task.context != "compact")

    def for_tool(self, call: Call) -> ToolContext:
        return ToolContext(
            self.state,
            self.box,
            call,
            self.budget,
            self.log.redactor,
            self.tester,
            run_command=partial(self.driver.run_command, self, call),
            results_after=partial(self.log.store.records, self.log.run, kinds=[Acted.kind]),
        )
