"""A transition table. The agent loop is one, and so is every workflow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

ANY = "*"


class IllegalSignal(Exception):
    """The table has no way out of this state for this signal."""


@dataclass(frozen=True)
class Transition:
    source: str  # or ANY
    signal: str
    target: str
    guard: str | None = None  # opaque here; the caller of `Machine.next` says whether it holds


@dataclass(frozen=True)
class Machine:
    initial: str
    transitions: tuple[Transition, ...]
    deadlines: Mapping[str, float]  # seconds, for each state that has one
    final: frozenset[str]

    def leaving(self, state: str) -> tuple[Transition, ...]:
        """The ways out of a state in order of priority: its own, then those from any state."""
        sources = (state,) if state in self.final else (state, ANY)
        return tuple(t for source in sources for t in self.transitions if t.source == source)

    def next(
        self, state: str, signal: str, holds: Callable[[Transition], bool] = lambda _: False
    ) -> Transition:
        """The first transition for this signal that is unguarded, or whose guard holds."""
        for transition in self.leaving(state):
            if transition.signal == signal and (transition.guard is None or holds(transition)):
                return transition
        raise IllegalSignal(f"{state} cannot take {signal}")

    @property
    def states(self) -> tuple[str, ...]:
        ends = (state for t in self.transitions for state in (t.source, t.target))
        return tuple(state for state in dict.fromkeys((self.initial, *ends)) if state != ANY)
