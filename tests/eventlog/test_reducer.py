import pytest

from harness.eventlog import events as ev
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Moved, Record
from harness.eventlog.reducer import begin, reduce, rewind
from harness.task.definition import Task


def fold(*events):
    """The state after these events, which come a day apart."""
    state = begin(Record("r", "t", 1, 0, ev.Created(Task("t", "g", "/w", "{}"))))
    for event in events:
        state = reduce(state, Record("r", "t", state.seq + 1, state.at + 86400, event))
    return state


@pytest.mark.parametrize(
    "later", [ev.Resumed(True), ev.Applied(), ev.Stopped(Outcome.CANCELLED, "Cancelled.")]
)
def test_the_time_for_which_a_run_lay_killed_is_not_spent(later):
    started = Moved("IDLE", "start", "STARTING", 60)
    assert fold(started, later).usage.seconds == 0
    assert fold(started, ev.Changed("x")).usage.seconds == 86400


def test_a_rollback_does_not_bring_back_what_was_learnt_about_another_model():
    learnt = ev.Adapted(protocol="text", window=4096)
    state = rewind(fold(learnt, ev.Resumed(True, model={"name": "larger"})), fold(learnt))
    assert (state.task.model_name, state.protocol, state.window) == ("larger", None, None)
