"""The person at this process's terminal, as a run's driver reaches them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Self

from harness.agent.context import Terminal
from harness.cli import approval
from harness.cli.output import line, note
from harness.cli.progress import View
from harness.cli.terminal.attachment import WAY_OUT, Attachment
from harness.cli.terminal.device import Device, is_in_background
from harness.cli.terminal.dialog import Dialog, Interrupted, Withdrawn
from harness.eventlog.events import ApprovalAsked
from harness.eventlog.executor import Call, Cancelled
from harness.eventlog.record import Record
from harness.eventlog.state import RunState
from harness.eventlog.store import Answer
from harness.runs.run import ActiveRun
from sandbox import Sandbox
from sandbox.box.sandbox import Options

_POLL = 0.2  # seconds


class Person(Terminal):
    """While this is entered, it is the driver's terminal, and shows a running agent's questions.

    Leaving it gives the terminal back, even if the work that had it is stuck.
    """

    def __init__(self, run: ActiveRun, view: View) -> None:
        self._run, self._view = run, view
        self._turn = threading.Lock()  # held by the thread that has the terminal
        self._attachment: Attachment | None = None
        self._open: ApprovalAsked | None = None  # the question that the log has open
        self._shown: ApprovalAsked | None = None
        self._left = self._interrupted = False

    def __enter__(self) -> Self:
        self._run.context.driver.terminal = self
        self._run.watch(self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        self._run.log.listeners.remove(self._hear)
        self._run.context.driver.terminal = None
        self._left = True
        self._detach()
        with self._turn:
            pass

    @contextmanager
    def attached(self, box: Sandbox) -> Iterator[Options]:
        self._detach()  # work that was abandoned may not have ended yet
        # On Ctrl-Z, Claude Code waits for an `fg`, and an agent has no shell above it to type that.
        agent = self._run.state.task.agent
        may_suspend = not (agent and agent.profile.get("providers"))
        attachment = Attachment(box, self._run.request_cancel, may_suspend=may_suspend)
        self._attachment = attachment
        ready = threading.Event()
        serving = threading.Thread(target=self._serve, args=(attachment, ready), daemon=True)
        serving.start()
        try:
            ready.wait()
            if self._left:
                raise Cancelled
            yield attachment.options
        finally:
            attachment.end()
            serving.join()

    def confirm(self, question: str, call: Call) -> bool:
        told, _, asked = question.rpartition("\n")
        with self._dialog(lambda: not call.abandoned.is_set(), told) as dialog:
            return dialog.agrees([], line(asked))
        if self._interrupted:  # a no would let the run end by itself first
            call.abandoned.wait()
        return False

    def _hear(self, record: Record, state: RunState) -> None:
        self._open = approval.awaited_live(state)
        if self._open is record.event and not self._is_attached:
            threading.Thread(target=self._ask_in_view, args=(self._open,), daemon=True).start()

    @property
    def _is_attached(self) -> bool:
        return bool(self._attachment and not self._attachment.ending)

    def _detach(self) -> None:
        if self._attachment:
            self._attachment.end()

    def _serve(self, attachment: Attachment, ready: threading.Event) -> None:
        try:
            with self._turn, self._view.aside(catch_up=False):
                if self._left:
                    attachment.end()
                note(f"jevbox: {WAY_OUT}")
                attachment.serve(ready.set, partial(self._ask_over, attachment))
        finally:
            ready.set()

    def _ask_over(self, attachment: Attachment) -> None:
        if (asked := self._open) and asked is not self._shown:
            self._shown = asked

            def wanted() -> bool:
                return self._is_open(asked) and not attachment.ending

            with attachment.covered() as device, self._on(device, wanted) as dialog:
                self._ask(dialog, asked)

    def _ask_in_view(self, asked: ApprovalAsked) -> None:
        while is_in_background() and self._is_open(asked):
            time.sleep(_POLL)
        if self._is_open(asked):
            with self._dialog(partial(self._is_open, asked)) as dialog:
                self._ask(dialog, asked)

    def _is_open(self, asked: ApprovalAsked) -> bool:
        return self._open is asked and not self._left

    def _ask(self, dialog: Dialog, asked: ApprovalAsked) -> None:
        approved = dialog.agrees(approval.question(asked), "Allow it?")
        reason = "" if approved else dialog.line("Why not (optional)")
        self._run.log.store.send_answer(self._run.id, Answer(asked.action.id, approved, reason))

    @contextmanager
    def _dialog(self, wanted: Callable[[], bool], told: str = "") -> Iterator[Dialog]:
        """A dialog in the live view's place. `told` is printed first, and stays."""
        with self._turn, self._view.aside(catch_up=True):
            if told:
                note(told)
            with Device() as device, self._on(device, wanted) as dialog:
                yield dialog

    @contextmanager
    def _on(self, device: Device, wanted: Callable[[], bool]) -> Iterator[Dialog]:
        """The block is left early if the question is withdrawn, or Ctrl-C is pressed."""
        dialog = Dialog(device, lambda: wanted() and not self._left)
        try:
            with suppress(Withdrawn):
                yield dialog
        except Interrupted:
            self._interrupted = True
            self._run.request_cancel()
        finally:
            dialog.erase()
