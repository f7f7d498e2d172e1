"""Stories that, between them, take every route of each example.

The model is scripted, and so is the outcome of each action. `test_actions.py` has real ones.
"""

from dataclasses import dataclass, field

import pytest

from harness.flow import events as ev
from harness.flow.actions import Execution
from harness.flow.instances import fire_due, send, start
from harness.flow.interpreter import Interpreter
from harness.flow.mailbox import Alarms
from harness.flow.state import FLOW_RUN
from harness.model.scripted import say, status
from tests.flow.cases import (
    ASYNC,
    BUILD,
    CI_TRIAGE,
    ORDER,
    ORDER_RISK,
    answer,
    patient,
    scored,
    triage,
)
from tests.rig import until

LOW, GREY, HIGH = scored(0.1), scored(0.7), scored(0.9)
UNSURE, DOWN = say("insufficient_context"), status(401)
RULE_HIT = {"user_verified": False}
TEXT = {"event": None, "text": "Hello"}
LISTED, UNLISTED = (
    {"event": "blacklist_updated", "data": {"device_blacklisted": listed}}
    for listed in (True, False)
)


@dataclass
class Story:
    path: str
    replies: list
    then: list = field(default_factory=list)  # events, or the days until a deadline
    meanwhile: list = field(default_factory=list)  # events that come before the first reply
    outcomes: list = field(default_factory=list)  # of the first actions; later ones succeed
    changes: dict = field(default_factory=dict)  # to the input


CHECKED = "INIT RISK_VERIFY MANUAL_REVIEW"
SCREENING = [
    Story("INIT RISK_VERIFY REJECTED", [HIGH, HIGH]),
    Story(f"{CHECKED} CONFIRMED", [LOW, LOW], ["approve"], changes=RULE_HIT),
    Story(f"{CHECKED} REJECTED", [UNSURE, UNSURE], ["reject"], changes=RULE_HIT),
    Story(f"{CHECKED} REJECTED", [DOWN, DOWN], [3], changes=RULE_HIT),
    Story("INIT MANUAL_REVIEW", [UNSURE, UNSURE, DOWN], [TEXT, TEXT, UNLISTED]),
    Story("INIT MANUAL_REVIEW RISK_VERIFY MANUAL_REVIEW", [GREY, LOW], [LISTED]),
    Story("INIT CONFIRMED MANUAL_REVIEW REJECTED", [DOWN], ["refund_requested"] * 2),
    Story("INIT CONFIRMED MANUAL_REVIEW", [LOW, UNSURE], [UNLISTED, TEXT]),
    Story("INIT CONFIRMED MANUAL_REVIEW", [LOW, DOWN], [TEXT]),
    Story("INIT CONFIRMED RISK_VERIFY MANUAL_REVIEW", [LOW, HIGH], [LISTED]),
]

HELD, SENT = "INIT CONFIRMED INTERCEPTING", "INIT CONFIRMED DISPATCHED"
COMPLAINT = ["dispatched", "refund_requested"]
YES, NO = (answer(verdict=verdict, confidence=1) for verdict in ("yes", "no"))
DEAR = {"amount": 51}
DISPATCHING = [
    Story("INIT MANUAL_REVIEW", [], changes=RULE_HIT),
    Story("INIT MANUAL_REVIEW", [], outcomes=["failed"]),
    Story("INIT MANUAL_REVIEW", [], outcomes=["timeout"]),
    Story(f"{HELD} MANUAL_REVIEW", [UNSURE]),
    Story(f"{HELD} REJECTED COMPENSATING REJECTED", [HIGH], ["dispatched"]),
    Story(f"{SENT} REFUNDING CLOSED", [LOW, YES], COMPLAINT),
    Story(f"{SENT} MANUAL_REVIEW", [DOWN, UNSURE], COMPLAINT),
    Story(f"{SENT} MANUAL_REVIEW", [LOW, NO], COMPLAINT),
    Story(
        f"{SENT} REFUNDING MANUAL_REVIEW",
        [LOW, YES],
        COMPLAINT,
        outcomes=["succeeded", "interrupted"],
    ),
    Story(f"{SENT} COMPENSATING REJECTED", [HIGH], meanwhile=["dispatched"]),
    *(Story(f"{SENT} MANUAL_REVIEW", [late], meanwhile=["dispatched"]) for late in (GREY, UNSURE)),
    *(Story(SENT, [late], meanwhile=["dispatched"]) for late in (LOW, DOWN)),
    *(
        Story(f"{SENT} MANUAL_REVIEW{end}", [late], meanwhile=COMPLAINT + decision, changes=DEAR)
        for end, decision in (("", []), (" CLOSED", ["approve"]), (" REJECTED", ["reject"]))
        for late in (LOW, UNSURE, DOWN)
    ),
    Story(
        f"{SENT} MANUAL_REVIEW CLOSED MANUAL_REVIEW",
        [HIGH],
        meanwhile=[*COMPLAINT, "approve"],
        changes=DEAR,
    ),
]

FLAKY, REAL = triage("flaky", "rerun_test"), triage("real")
ASKED, PATCHED = "CLASSIFY ASK_PERSON", "CLASSIFY FIX AWAIT_APPROVAL"
BAD = ("failed", "timeout")
TRIAGE = [
    Story(f"{ASKED} DISMISSED", [triage("real", confidence=0.69)], ["dismiss"]),
    Story(f"{ASKED} DISMISSED", [UNSURE], [14]),
    Story(f"{ASKED} RETRY GREEN", [triage("infrastructure")], ["retry"]),
    *(Story(f"{ASKED} RETRY ASK_PERSON", [DOWN], ["retry"], outcomes=[bad]) for bad in BAD),
    Story(f"{ASKED} FIX AWAIT_APPROVAL MERGE FIXED", [DOWN], ["try_fix", "approve"]),
    Story("CLASSIFY RERUN GREEN", [FLAKY]),
    Story("CLASSIFY RERUN FIX AWAIT_APPROVAL", [FLAKY], outcomes=["failed"]),
    Story("CLASSIFY RERUN ASK_PERSON", [FLAKY], outcomes=["timeout"]),
    Story("CLASSIFY RERUN ASK_PERSON", [triage("flaky", "fix")]),
    Story("CLASSIFY FIX GREEN", [REAL], outcomes=["nothing_to_fix"]),
    *(Story("CLASSIFY FIX ASK_PERSON", [REAL], outcomes=[bad]) for bad in BAD),
    Story(f"{PATCHED} ASK_PERSON", [REAL], ["reject"]),
    Story(f"{PATCHED} ASK_PERSON", [REAL], [7]),
    *(
        Story(f"{PATCHED} MERGE ASK_PERSON", [REAL], ["approve"], outcomes=["succeeded", bad])
        for bad in BAD
    ),
]


@pytest.fixture
def taken(monkeypatch):
    """The transitions that instances have chosen."""
    chosen, choose = set(), Interpreter._choose

    def noting(*arguments):
        chosen.add(way := choose(*arguments))
        return way

    monkeypatch.setattr(Interpreter, "_choose", noting)
    return chosen


@pytest.fixture
def play(store, model, days_pass, no_patience, monkeypatch):
    replies, meanwhile, outcomes = [], [], []

    def state():
        return FLOW_RUN.replay(store, store.find("last"))

    def happen(step):
        if isinstance(step, int):
            for days, due in ((step - 0.1, 0), (step + 0.1, 1)):
                days_pass(days)
                assert fire_due(store, patience=120) == due
            days_pass(0)
        else:
            send(store, "last", **step if isinstance(step, dict) else {"event": step})

    def reply(_):
        while meanwhile:
            visited = state().path
            happen(meanwhile.pop(0))
            until(lambda visited=visited: state().path != visited)
        return replies.pop(0)

    def act(execution):
        outcome = outcomes.pop(0) if outcomes else "succeeded"
        signal = "succeeded" if outcome == "nothing_to_fix" else outcome
        return ev.ActionEnded(execution.action.name, signal, {"outcome": outcome})

    def play(flow, input, story):
        replies[:], meanwhile[:], outcomes[:] = story.replies, story.meanwhile, story.outcomes
        run = start(store, flow, input | story.changes)["run_id"]
        for step in story.then:
            happen(step)
        assert (" ".join(state().path), replies + meanwhile + outcomes) == (story.path, []), story
        Alarms(store).clear(run, state().due)  # or a later story's days would wake it too

    model(reply)
    monkeypatch.setattr(Execution, "do", act)
    return play


@pytest.mark.parametrize(
    ("example", "input", "stories"),
    [(ORDER_RISK, ORDER, SCREENING), (ASYNC, ORDER, DISPATCHING), (CI_TRIAGE, BUILD, TRIAGE)],
    ids=["order-risk", "async", "ci-triage"],
)
def test_every_route_of_an_example_leads_where_it_should(play, taken, example, input, stories):
    flow = patient(example)
    for story in stories:
        play(flow, input, story)
    doubts = {route.transition(doubtful=True) for route in flow.routes if route.confirm}
    assert {route.transition() for route in flow.routes} | doubts <= taken
