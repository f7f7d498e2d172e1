"""The budget that all the runs of a batch draw on."""

import threading
import time

from harness.eventlog.events import Metered, Replied
from harness.eventlog.record import Record
from harness.task.definition import Budget


class SharedBudget:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.tokens = 0
        self.cost: float | None = 0  # None once a price was unknown
        self._began = time.monotonic()
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def charge(self, record: Record, _: object) -> None:
        """A listener for each run's log."""
        if isinstance(reply := record.event, Replied | Metered):
            with self._lock:
                self.tokens += reply.prompt_tokens + reply.completion_tokens
                if self.cost is not None:
                    self.cost = None if reply.cost is None else self.cost + reply.cost

    def spent(self) -> str | None:
        """Why no run may ask for another turn, if none may."""
        budget, cost = self.budget, self.cost
        if budget.tokens and self.tokens >= budget.tokens:
            return f"The batch's budget of {budget.tokens:,} tokens is spent."
        if budget.cost and cost is None:
            return (
                f"The batch's budget of ${budget.cost:g} cannot be kept, because the model's "
                "price is unknown. Use --total-tokens instead."
            )
        if budget.cost and cost and cost >= budget.cost:
            return f"The batch's budget of ${budget.cost:g} is spent."
        if budget.seconds and self.seconds >= budget.seconds:
            return f"The batch's budget of {budget.seconds:g} seconds is spent."
        return None
