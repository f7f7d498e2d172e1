import threading
import time

import pytest

from harness.batch.shared_budget import SharedBudget
from harness.batch.slots import Limits, Slots
from harness.eventlog.events import Replied
from harness.eventlog.executor import Executor, Overdue
from harness.eventlog.record import Record
from harness.machine.agent import AGENT
from harness.model import Throttle
from harness.task.definition import Budget
from tests.insight.logs import agent_log


def test_slots_go_to_whoever_has_waited_longest():
    slots = Slots(2)
    a, b, c, d, e = places = [slots.join() for _ in range(5)]
    assert [place.is_set() for place in places] == [True, True, False, False, False]
    slots.leave(d)  # it gave up waiting, which frees nothing
    assert not c.is_set()
    slots.leave(b)
    newcomer = slots.join()
    assert (c.is_set(), e.is_set(), newcomer.is_set()) == (True, False, False)
    slots.leave(a)
    assert (e.is_set(), newcomer.is_set()) == (True, False)
    assert (slots.taken, slots.waiting) == (2, 1)


def test_an_evicted_owner_neither_holds_nor_waits_and_may_still_leave():
    slots = Slots(1)
    holding, waiting, other, last = map(slots.join, "aabc")
    slots.evict("a")
    slots.leave(holding)
    assert (waiting.is_set(), other.is_set(), last.is_set()) == (True, True, False)
    assert (slots.taken, slots.waiting) == (1, 1)


def test_work_that_is_stuck_past_its_deadline_loses_its_slot():
    slots, released = Slots(1), threading.Event()

    def stuck(call):
        with call.holding(slots.held()):
            call.due = 0  # the deadline passes only once the slot is taken
            released.wait()

    with agent_log() as writer:
        try:
            with pytest.raises(Overdue):
                Executor(AGENT, writer.log).perform(stuck, 120)
            assert slots.taken == 0
        finally:
            released.set()


def test_a_rate_limit_holds_back_a_free_slot():
    throttle, began = Throttle(), time.monotonic()
    throttle.pause(0.1)
    with Slots(2, throttle).held():
        assert time.monotonic() - began >= 0.099


@pytest.mark.parametrize("containers", [2, 3, 7, 100])
def test_the_cap_on_containers_leaves_room_for_verification(containers):
    limits = Limits(8, 4, containers)
    assert 1 <= limits.working <= min(4, limits.runs)
    assert limits.runs + limits.working == containers


@pytest.mark.parametrize(
    ("budget", "cost", "why"),
    [
        (Budget(tokens=30), 0, "30 tokens is spent"),
        (Budget(cost=1), 0.5, "$1 is spent"),
        (Budget(cost=1), None, "price is unknown"),
    ],
)
def test_all_replies_draw_on_one_budget(budget, cost, why):
    budget = SharedBudget(budget)
    for run, price in (("a", 0.5), ("b", cost)):
        assert budget.spent() is None
        reply = Replied("", (), {}, False, 10, 5, False, price, 1)
        budget.charge(Record(run, "", 1, 0, reply), None)
    assert why in budget.spent()
