import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.log import CHECKPOINT_EVERY, Log
from harness.eventlog.record import Event, RolledBack
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import Busy, RunRow
from harness.task.definition import Task
from sandbox.errors import InputError, Refused, StorageError
from sandbox.secrets import Redactor

WRITER = """
from harness.eventlog import events as ev
from harness.eventlog.log import Log
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog import open_store
from harness.eventlog.store import RunRow
from harness.task.definition import Task

input()
log = Log(open_store(), AGENT_RUN, RunRow.new("agent", "t"), ev.Created(Task("t", "g", "/w", "{}")))
for n in range(100):
    log.record(ev.Changed(str(n)))
"""


def new_log(store):
    return Log(store, AGENT_RUN, RunRow.new("agent", "t"), ev.Created(Task("t", "g", "/w", "{}")))


def test_sixteen_processes_make_and_write_one_store():
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE) for _ in range(16)
    ]
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 16
    store = open_store()
    logs = [[r.event.snapshot for r in store.records(run, after=1)] for run in store.runs()]
    assert logs == [[str(n) for n in range(100)]] * 16


def test_a_replay_gives_the_writers_state_with_or_without_checkpoints(jev_home):
    store = open_store()
    log = new_log(store)
    for n in range(CHECKPOINT_EVERY):
        action = ev.Action(str(n), "read_file", {"path": "odd\udcff", "n": [n]})
        seen = {"odd\udcff": ev.View(str(n), True)}
        log.record(ev.Proposed((action,)), ev.Acted(action, ev.Status.OK, "\0é", str(n), seen=seen))
        if n % 200 == 199:
            log.record(RolledBack(n))
    assert store.checkpoint(log.run.id, log.state.seq)
    assert AGENT_RUN.replay(store, log.run) == log.state
    with closing(sqlite3.connect(jev_home / "runs.db")) as db, db:
        db.execute("UPDATE checkpoints SET data = substr(data, 1, 9)")
    assert AGENT_RUN.replay(store, log.run) == log.state
    with closing(sqlite3.connect(jev_home / "runs.db")) as db, db:
        db.execute("UPDATE checkpoints SET data = '{}'")  # as an older jevbox writes them
    assert store.checkpoint(log.run.id, log.state.seq) is None


def test_a_run_has_one_writer_and_leaves_its_state_for_outside_tools():
    store = open_store()
    log = new_log(store)
    assert store.is_live(log.run.id)
    with pytest.raises(Busy):
        Log(store, AGENT_RUN, log.run, patience=0)
    log.close()
    assert not store.is_live(log.run.id)
    assert json.loads((log.folder / "state.json").read_text())["state"] == "IDLE"


def test_a_newer_store_is_refused(jev_home):
    with closing(sqlite3.connect(jev_home / "runs.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StorageError, match="format 99"):
        open_store()


@pytest.mark.parametrize("name", ["", "last", "%", "\udcff", "' OR 1=1 --"])
def test_a_name_that_fits_no_run_says_so(name):
    with pytest.raises(InputError, match="There is no run"):
        open_store().find(name)


def test_ordinary_text_is_left_alone(monkeypatch):
    monkeypatch.setenv("JEV_API_KEY", "placeholder")
    text = "a placeholder, task-1234567890-1234567890-12345, sk-learn-is-a-long-name-for-it"
    assert Redactor().scrub(text) == text


def test_a_host_key_is_never_given_back(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-" + "x9" * 15)
    redactor = Redactor()
    with pytest.raises(Refused, match="stands for a secret"):
        redactor.restore(redactor.scrub("sk-" + "x9" * 15))


@pytest.mark.parametrize(
    ("name", "value"),
    [("PGPASSWORD", "hunter-22"), ("A_KEY", "/b64+Start9/x"), ("npm_token", " pasted-99\n")],
)
def test_a_host_secret_is_known_however_it_was_set(monkeypatch, tmp_path, name, value):
    monkeypatch.setenv(name, value)
    monkeypatch.setenv("SSH_KEY", str(tmp_path))
    assert value.strip() not in Redactor().scrub(f"<{value.strip()}>")
    assert Redactor().scrub(str(tmp_path)) == str(tmp_path)


def test_a_password_of_digits_leaves_numbers_whole(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "00000000")
    log = new_log(open_store())
    log.record(ev.Decided('say "00000000"', "", 0.1 + 0.2, (), None))
    (decided,) = AGENT_RUN.replay(log.store, log.run).decisions
    assert (decided.decision[:15], decided.confidence) == ('say "[redacted:', 0.1 + 0.2)


def test_a_request_to_cancel_is_taken_once():
    store = open_store()
    run = new_log(store).run.id
    open_store().request_cancel(run)
    assert [store.take_cancel(run), store.take_cancel(run)] == [True, False]


def test_an_events_kind_does_not_follow_its_class_and_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="kind"):
        type("Nameless", (Event,), {})
    with pytest.raises(TypeError, match="Two events"):
        type("Other", (Event,), {}, kind="acted")
    assert Event.kinds["acted"] is ev.Acted


def test_an_event_of_an_unknown_kind_is_reported(jev_home):
    log = new_log(open_store())
    with closing(sqlite3.connect(jev_home / "runs.db")) as db, db:
        db.execute("UPDATE events SET kind = 'later'")
    with pytest.raises(StorageError, match="of kind later"):
        AGENT_RUN.replay(log.store, log.run)
