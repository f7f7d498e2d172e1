"""Everything that can change an agent run's state, as one table.

STARTING only makes sure that a sandbox holds the logged snapshot, so it is safe to enter at any
time. That is why a resume, a lost container and a missed deadline all lead there, and why it has
the same ways out as OBSERVING: both continue with whatever the log says is due.
"""

from collections.abc import Mapping
from enum import StrEnum, auto

from harness.machine.table import ANY, Machine, Transition


class Phase(StrEnum):
    IDLE = "IDLE"
    STARTING = "STARTING"
    THINKING = "THINKING"
    PARSING = "PARSING"
    ACTING = "ACTING"
    OBSERVING = "OBSERVING"
    COMPLETING = "COMPLETING"
    FINISHED = "FINISHED"
    WAITING = "WAITING"
    ERROR = "ERROR"


class Signal(StrEnum):
    START = auto()
    THINK = auto()
    REPLIED = auto()
    PARSE = auto()
    ALLOWED = auto()
    REFUSED = auto()
    ACTED = auto()
    VERIFY = auto()
    PASSED = auto()
    REJECTED = auto()
    RETRY = auto()
    RESTART = auto()
    WAIT = auto()
    FAIL = auto()


PROGRESS = (
    Transition(Phase.IDLE, Signal.START, Phase.STARTING),
    Transition(Phase.STARTING, Signal.THINK, Phase.THINKING),
    Transition(Phase.STARTING, Signal.PARSE, Phase.PARSING),
    Transition(Phase.STARTING, Signal.PASSED, Phase.FINISHED),  # nothing to fix
    Transition(Phase.THINKING, Signal.REPLIED, Phase.PARSING),
    Transition(Phase.PARSING, Signal.ALLOWED, Phase.ACTING),
    Transition(Phase.PARSING, Signal.REFUSED, Phase.OBSERVING),
    Transition(Phase.PARSING, Signal.VERIFY, Phase.COMPLETING),
    Transition(Phase.ACTING, Signal.ACTED, Phase.OBSERVING),
    Transition(Phase.OBSERVING, Signal.THINK, Phase.THINKING),
    Transition(Phase.OBSERVING, Signal.PARSE, Phase.PARSING),
    Transition(Phase.OBSERVING, Signal.PASSED, Phase.FINISHED),  # it ends on a patch to review
    Transition(Phase.COMPLETING, Signal.PASSED, Phase.FINISHED),
    Transition(Phase.COMPLETING, Signal.REJECTED, Phase.OBSERVING),
)

PROTECTIVE = (
    Transition(Phase.THINKING, Signal.RETRY, Phase.THINKING),
    Transition(ANY, Signal.RESTART, Phase.STARTING),
    Transition(ANY, Signal.WAIT, Phase.WAITING),
    Transition(ANY, Signal.FAIL, Phase.ERROR),
    Transition(Phase.FINISHED, Signal.WAIT, Phase.WAITING),  # rolled back
)

DEADLINES: Mapping[str, float] = {
    Phase.STARTING: 3600,  # may install dependencies and run the whole suite
    Phase.THINKING: 300,
    Phase.PARSING: 5,
    Phase.ACTING: 120,
    Phase.OBSERVING: 30,
    Phase.COMPLETING: 3600,  # may run the whole suite several times
}
# Commands and model calls end themselves at the deadline. This much later, the executor steps in.
GRACE = 10

RESTING = frozenset({Phase.FINISHED, Phase.WAITING, Phase.ERROR})
MAX_FAILURES = 3  # in a row

AGENT = Machine(Phase.IDLE, PROGRESS + PROTECTIVE, DEADLINES, frozenset({Phase.FINISHED}))
