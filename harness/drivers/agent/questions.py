"""Asking a person while the agent waits. The terminal, the viewer and `approve` answer alike."""

import threading
import time
from collections.abc import Callable

from harness.agent.context import Context
from harness.eventlog.events import Action, ApprovalAsked, Approved
from harness.eventlog.executor import Call

_POLL = 0.05  # seconds
# How long a question stays open, in seconds, with a person at the terminal and without one.
# A hook is given a day, after which its agent would carry on. A connection's client soon gives up.
FOR_A_RULE = (23 * 3600, 300)
FOR_A_HOST = (120, 20)


class Questions:
    """One at a time, from any thread."""

    def __init__(self, context: Context, call: Call) -> None:
        self._context, self._call = context, call
        self._closed = threading.Event()
        self._unheard: set[tuple[int, int]] = set()
        self.turn = threading.RLock()  # held until the answer is logged

    def ask(
        self,
        action: Action,
        reason: str,
        rule: str | None,
        patience: tuple[int, int],
        withdrawn: Callable[[], bool] = lambda: False,
    ) -> str | None:
        """Returns why the action is refused, which the caller logs. None if it is allowed."""
        log, attended = self._context.log, self._context.driver.terminal is not None
        with self.turn:
            if patience not in self._unheard and not self._closed.is_set():
                self._call.record(ApprovalAsked(action, reason, rule))
                give_up = time.monotonic() + patience[not attended]
                while not self._closed.wait(_POLL) and time.monotonic() < give_up:
                    if withdrawn():
                        return f"{reason} The agent stopped waiting for an answer."
                    answer = log.store.take_answer(log.run.id)
                    if not (answer and answer.action_id == action.id):
                        continue
                    if not answer.approved:
                        return f"A person rejected it. {answer.reason}".strip()
                    self._call.record(Approved(action.id))
                    return None
                if not attended:  # nobody watches the viewer either, so do not wait again
                    self._unheard.add(patience)
        return f"{reason} Nobody answered."

    def close(self) -> None:
        """Returns once an open question is settled."""
        self._closed.set()
        with self.turn:
            pass
