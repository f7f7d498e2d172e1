from dataclasses import replace

import pytest

from harness.eventlog import events as ev
from harness.eventlog.outcome import Outcome
from harness.eventlog.record import Event, Moved
from harness.flow import events as fl
from harness.insight.event_text import ROWS, describe, labelled, progress
from tests.insight.logs import agent_log

LS = ev.Action("1", "run_command", {"command": "ls"})


@pytest.fixture
def state():
    with agent_log() as run:
        return run.log.state


def test_every_kind_of_event_has_a_row():
    ours = {kind for kind, event in Event.kinds.items() if event.__module__.startswith("harness.")}
    assert ROWS.keys() == ours


@pytest.mark.parametrize(
    ("event", "beside_label", "alone"),
    [
        (
            ev.Acted(LS, ev.Status.TIMED_OUT, "", "", problem="too slow"),
            ("timed out", "bad", "run_command ls → too slow"),
            "run_command ls -> timed_out: too slow",
        ),
        (
            fl.ActionEnded("retry failed", "failed", {}),
            ("failed", "bad", "retry failed: {}"),
            "retry failed failed: {}",
        ),
        (fl.Judged("worker", "risk", "unusable"), ("unusable", "bad", "risk"), "risk unusable"),
        (ev.Stopped(Outcome.CONFLICT, "Why."), ("conflict", "warn", "Why."), "conflict: Why."),
    ],
)
def test_an_outcome_is_said_once_with_or_without_a_label(state, event, beside_label, alone):
    line = labelled(event, state)
    assert ((line.label, line.tone, line.text), describe(event)) == (beside_label, alone)


def test_a_wait_for_an_approval_is_shown_only_as_the_question(state):
    asked, waits = ev.ApprovalAsked(LS, "It asks.", None), ev.Stopped(Outcome.WAITING, "It asks.")
    assert labelled(waits, state).label == "waiting"
    assert labelled(waits, replace(state, approval=asked)) is None
    assert labelled(asked, state).text == "run_command ls"


def test_plain_progress_names_an_action_as_it_starts_and_again_only_if_it_fails(state):
    acting, ok = replace(state, pending=(LS,)), ev.Acted(LS, ev.Status.OK, "", "")
    assert progress(Moved("PARSING", "allowed", "ACTING", None), acting) == "run_command ls"
    assert progress(ok, state) is None
    assert progress(replace(ok, status=ev.Status.FAILED), state) == "run_command ls -> failed"
