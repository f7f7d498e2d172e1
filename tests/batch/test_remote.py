"""A remote run and its workers, without Ray: each worker is a thread with a JEV_HOME of its own."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from harness.batch import remote_run, worker
from harness.batch.scheduler import Batch
from harness.batch.slots import Limits
from harness.batch.sources import read
from harness.eventlog import open_store
from harness.eventlog.events import Applied, Asked, Faulted, Replied
from harness.model.scripted import ScriptedServer, call, calls, hang, status
from harness.task.definition import Budget
from harness.task.loading import Flags
from tests.batch.tasks import lines_file
from tests.containers import containers
from tests.rig import BUGGY, FINISH, FIX, FIXED, events, jevbox, spec, until


class Wire:
    """Carries only what pickles, until it is cut."""

    def __init__(self, remote):
        self.remote, self.cut, self.asked = remote, threading.Event(), []

    def __getattr__(self, method):
        def ask(*arguments):
            if self.cut.is_set():
                raise ConnectionError("the wire is cut")
            self.asked.append(method)
            answer = getattr(self.remote, method)(*pickle.loads(pickle.dumps(arguments)))
            return pickle.loads(pickle.dumps(answer))

        return ask


def remotely(folder, task, away):
    """Run a batch of one task, with `away(remote, batch)` in a cluster's place."""
    endings = []
    with ThreadPoolExecutor() as threads:

        def execute(run, batch):
            remote_run.execute(run, batch, partial(threads.submit, away, batch=batch))

        many = Batch(open_store(), Limits(1, 1, 2), Budget(), execute)
        many.run(read([lines_file(folder, task)], Flags()), endings.append)
    assert [slots.taken for slots in many.slots.values()] == [0, 0]
    return endings[0].result


def test_a_worker_needs_no_checkout_and_the_driver_ends_up_with_a_whole_run(project, tmp_path):
    pauses = []

    def away(remote, batch):
        batch.throttle.pause = pauses.append
        real_report, hidden = remote.report, project.rename(tmp_path / "out-of-reach")

        def report(news):  # the checkout is back only for the driver's apply
            if hidden.exists() and any(getattr(e, "outcome", None) for e in news.events):
                hidden.rename(project)
            return real_report(news)

        remote.report = report
        worker.work(Wire(remote), tmp_path / "node")

    script = [status(429, retry_after=0.01), calls(FIX, FINISH)]
    with ScriptedServer(script) as server:
        result = remotely(tmp_path, spec(project, server), away)
    assert (result.outcome, result.applied) == ("verified", True)
    assert (project / "src/calc.py").read_text() == FIXED
    assert result.state.task.workspace == str(project)
    assert max(pauses) == 0.01
    assert "+    return a + b" in jevbox("diff", result.run_id).stdout
    [asked] = events(result.run_id, Asked)
    assert open_store().texts(result.run_id, asked.messages) == server.requests[-1]["messages"]
    assert len(events(result.run_id, Applied)) == 1
    assert open_store(tmp_path / "node/worker").runs() == []
    assert containers(result.run_id) == []


def test_a_lost_workers_run_goes_on_from_its_last_report_with_its_slot(
    project, tmp_path, monkeypatch
):
    def away(the_desk, batch):
        first = Wire(the_desk)
        with ThreadPoolExecutor() as threads:
            lost = threads.submit(worker.work, first, tmp_path / "first")
            until(lambda: server.count == 2)
            assert batch.slots["model"].taken == 1
            first.cut.set()
            with monkeypatch.context() as patch:
                patch.setattr(remote_run, "SILENCE", 0)
                until(lambda: batch.slots["model"].taken == 0)
            with pytest.raises(ConnectionError):
                lost.result()
        worker.work(Wire(the_desk), tmp_path / "second")

    with ScriptedServer([FIX, hang(), FINISH]) as server:
        result = remotely(tmp_path, spec(project, server), away)
    assert (result.outcome, result.applied) == ("verified", True)
    assert len(events(result.run_id, Replied)) == 2
    assert "worker was lost" in events(result.run_id, Faulted)[0].reason
    assert containers(result.run_id) == []


def test_an_edit_made_meanwhile_is_a_conflict_that_the_next_batch_takes_in(project, tmp_path):
    def away(the_desk, batch):
        (project / "src/calc.py").write_text(BUGGY + "# mine\n")
        worker.work(Wire(the_desk), tmp_path / "node")

    with ScriptedServer(lambda _: calls(FIX, FINISH)) as server:
        task = spec(project, server, verify=None, apply=True)
        assert remotely(tmp_path, task, away).outcome == "conflict"
        assert (project / "src/calc.py").read_text() == BUGGY + "# mine\n"
        assert remotely(tmp_path, task, away).outcome == "unverified"
    assert (project / "src/calc.py").read_text() == FIXED + "# mine\n"


def test_cancelling_reaches_a_worker_and_its_node_is_sent_a_baseline_once(project, tmp_path):
    wires = []

    def away(the_desk, batch):
        wires.append(Wire(the_desk))
        with ThreadPoolExecutor() as threads:
            threads.submit(worker.work, wires[-1], tmp_path / "node")
            until(lambda: server.count)
            if len(wires) == 1:
                batch.cancel()

    with ScriptedServer([hang(), call("give_up", reason="No.")]) as server:
        result = remotely(tmp_path, spec(project, server, verify=None), away)
        assert (result.outcome, containers(result.run_id)) == ("cancelled", [])
        assert remotely(tmp_path, spec(project, server, verify=None), away).outcome == "failed"
    assert [wire.asked.count("baseline") for wire in wires] == [1, 0]


def test_a_run_that_no_worker_can_finish_ends_in_an_error(tmp_path):
    def away(the_desk, batch):
        earlier, later = the_desk.claim().claim, the_desk.claim().claim
        assert the_desk.report(remote_run.Update(earlier, {1: "model"}, awaits=1)).dismissed
        assert the_desk.report(remote_run.Update(later, {1: "model"}, awaits=1)).granted
        raise RuntimeError("The node died.")

    result = remotely(tmp_path, spec(tmp_path, model="scripted"), away)
    assert (result.outcome, result.state.reason) == ("error", "The worker failed: The node died.")


def test_an_agent_is_never_sent_to_a_worker(tmp_path):
    state = remotely(tmp_path, spec(tmp_path, agent="claude"), away=None).state
    assert state.outcome == "error"
    assert "claude cannot work on a cluster" in state.reason
