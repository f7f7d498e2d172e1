import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.cli.flow import fire_deadline
from harness.eventlog.log import Log
from harness.eventlog.record import decode, encode
from harness.flow import events as ev
from harness.flow.instances import cancel, fire_due, resume, send, start
from harness.flow.interpreter import Interpreter
from harness.flow.state import FLOW_RUN, FlowState
from harness.insight.explanation import explain
from harness.model.scripted import hang
from sandbox.errors import InputError
from tests.flow.cases import ORDER, ORDER_RISK, answer, patient, patient_copy, route, scored
from tests.rig import events, launched, until

DOOR = """
events:
  open:
  shut:
  knock: {data: {times: integer}}
states:
  SHUT:
    deadline: 2d
    on: {open: OPEN, knock: stay, timeout: LOCKED}
  OPEN:
    on: {shut: SHUT}
  LOCKED: {final: true}
"""


@pytest.fixture
def door(store, written):
    return start(store, written(DOOR), {})["run_id"]


def test_an_instance_keeps_the_flow_that_it_started_with(store, door, tmp_path):
    (tmp_path / "flow.yaml").unlink()
    assert route(send(store, door, "open")) == "SHUT OPEN"


def test_an_event_with_a_known_id_does_nothing(store, door):
    send(store, door, "open", id="a")
    send(store, door, "shut", id="b")
    shown = send(store, door, "open", id="a")
    assert (route(shown), shown["event"]["repeated"]) == ("SHUT OPEN SHUT", True)
    with pytest.raises(InputError, match="already used"):
        send(store, door, "shut", id="a")


def test_an_id_is_known_while_its_event_waits_for_a_busy_instance(store, door, no_patience):
    with closing(Log(store, FLOW_RUN, store.find(door))):
        assert not send(store, door, "open", id="a")["event"]["repeated"]
        assert send(store, door, "open", id="a")["event"]["repeated"]
        with pytest.raises(InputError, match="already used"):
            send(store, door, "shut", id="a")
    assert route(resume(store, door)) == "SHUT OPEN"


def test_an_event_that_the_state_cannot_take_is_recorded(store, door):
    shown = send(store, door, "shut")
    assert (shown["state"], shown["event"]["fate"]) == ("SHUT", "unheeded")
    assert [event.name for event in events(door, ev.Received)] == ["shut"]


@pytest.mark.parametrize(
    ("event", "data", "fault"),
    [
        ("timeout", None, "has no event 'timeout'"),
        ("knock", {"times": "3"}, "not of type 'integer'"),
        ("open", [], "must be a JSON object"),
        (None, None, "Name an event"),
    ],
)
def test_an_event_that_does_not_fit_is_refused(store, door, event, data, fault):
    with pytest.raises(InputError, match=fault):
        send(store, door, event, data)
    assert events(door, ev.Received) == []


def test_events_from_many_senders_all_arrive_once_and_in_each_senders_order(store, door):
    def knock(sender):
        for number in range(8):
            send(store, door, "knock", {"times": number}, id=f"{sender % 3}:{number}")

    with ThreadPoolExecutor(4) as pool:  # two of the senders repeat each other
        list(pool.map(knock, range(4)))
    ids = [event.id for event in events(door, ev.Received)]
    assert sorted(ids, key=lambda id: id[0]) == [f"{s}:{n}" for s in range(3) for n in range(8)]
    assert len(events(door, ev.Taken)) == 24


def test_an_event_sent_as_the_writer_leaves_is_not_left_behind(store, written, monkeypatch):
    class Leaving(Interpreter):
        def run(self):
            super().run()
            if self.state.seq == 1:
                assert send(store, self.state.run_id, "open")["event"]["fate"] == "queued"

    monkeypatch.setattr("harness.flow.instances.Interpreter", Leaving)
    assert route(start(store, written(DOOR), {})) == "SHUT OPEN"


def test_a_deadline_fires_only_once_it_has_passed(store, door, days_pass):
    days_pass(1.9)
    fire_deadline(store, door)
    assert (fire_due(store), store.find(door).phase) == (0, "SHUT")
    days_pass(2.1)
    assert (fire_due(store, patience=120), store.find(door).phase) == (1, "LOCKED")
    assert fire_due(store) == 0


def test_a_look_at_an_instance_fires_its_deadline(store, door, days_pass):
    days_pass(3)
    fire_deadline(store, door)
    assert store.find(door).outcome == "finished"


def test_a_passed_deadline_comes_before_a_later_event(store, door, days_pass):
    days_pass(3)
    assert route(send(store, door, "open")) == "SHUT LOCKED"


def test_leaving_a_state_takes_its_deadline_away(store, door, days_pass):
    send(store, door, "open")
    days_pass(3)
    assert fire_due(store) == 0


def test_a_cancelled_instance_keeps_its_events_until_it_is_resumed(store, door):
    assert cancel(store, door)["outcome"] == "cancelled"
    assert send(store, door, "open")["state"] == "SHUT"
    assert resume(store, door)["state"] == "OPEN"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_instance_stopped_mid_way_continues_from_there(store, model, tmp_path, days_pass, how):
    server = model([scored(0.9), hang(), scored(0.9)])
    flow, order = patient_copy(ORDER_RISK, tmp_path), ORDER_RISK.with_name("order.json")
    with launched("flow", "run", flow, "--input", order) as process:
        until(lambda: server.count == 2)
        process.send_signal(how)
        assert process.wait() == (130 if how == signal.SIGINT else -how)
    run = store.find("last").id
    days_pass(1)  # time spent dead does not count against the work's deadline
    assert fire_due(store, patience=120) == (how == signal.SIGKILL)
    assert not store.is_live(run)
    assert (route(resume(store, run)), server.count) == ("INIT RISK_VERIFY REJECTED", 3)


ASKING = """
questions:
  size: {{ask: How large?, answer: {{metres: number}}}}
states:
  ASK:
    ask: size
    deadline: {deadline}
    on:
      answered: {answered}
      insufficient_context, unusable: {otherwise}
  BIG: {{final: true}}
  SMALL: {{final: true}}
"""


def test_a_states_deadline_cuts_off_its_question(store, written, model):
    model(lambda _: hang())
    flow = written(ASKING.format(deadline=0.1, answered="BIG", otherwise="SMALL"))
    assert start(store, flow, {})["state"] == "SMALL"


@pytest.mark.parametrize("condition", ["size.metres / 0 > 1", "size.metres", "size.metres > 'a'"])
def test_a_condition_without_a_true_value_never_passes(store, written, model, condition):
    model([answer(metres=3)])
    routes = f'[{{if: "{condition}", to: BIG}}, SMALL]'
    shown = start(
        store, written(ASKING.format(deadline="4m", answered=routes, otherwise="BIG")), {}
    )
    assert shown["state"] == "SMALL"
    assert [event.condition for event in events(shown["run_id"], ev.GuardFailed)] == [condition]


def test_visits_bound_a_loop_and_an_endless_one_is_halted(store, written, monkeypatch):
    monkeypatch.setattr("harness.flow.interpreter.MAX_MOVES", 10)
    loop = ASKING.format(deadline="4m", answered="BIG", otherwise="[{if: X, to: ASK}, SMALL]")
    bounded = start(store, written(loop.replace("X", "visits.ASK < 3")), {})
    assert route(bounded) == "ASK ASK ASK SMALL"
    assert start(store, written(loop.replace("X", "1 < 3")), {})["outcome"] == "error"


def test_one_log_holds_everything_and_folds_to_the_same_state(store, model):
    model([scored(0.7)])
    run = start(store, patient(ORDER_RISK), ORDER)["run_id"]
    row = store.find(run)
    told = explain(FLOW_RUN.replay(store, row), live=False).moves
    assert f"`jevbox flow send {run} approve` moves it to CONFIRMED." in told
    shown = send(store, run, "approve")
    records = list(store.records(row))
    kinds = "flow_started consulted judged moved received taken moved"
    assert [record.event.kind for record in records] == kinds.split()
    state = FLOW_RUN.replay(store, row)
    assert state.overview().items() <= shown.items()
    assert decode(FlowState, encode(state)) == state
