import errno
import io
import json
import os
import pty
import re
from contextlib import closing, suppress

import pytest
from rich.cells import cell_len
from rich.console import Console

from harness.cli.live_view import Screen, panel
from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.insight.replay import state_of
from harness.insight.viewer.feed import Feed
from harness.task.definition import Budget, Step
from tests.insight.logs import HOSTILE, agent_log, flow_in_review
from tests.rig import jevbox, launched

PLAN = tuple(Step(str(n), f"Step number {n}") for n in range(1, 21))


def terminal(file=None, width=100):
    return Console(file=file or io.StringIO(), width=width, force_terminal=True, _environ={})


def drawn(state, width=100, later=30):
    console = Console(file=io.StringIO(), width=width, _environ={})
    console.print(panel(state, state.since + later, width))
    return console.file.getvalue()


def test_the_panel_shows_the_state_its_deadline_the_plan_the_output_and_the_budgets():
    with agent_log(plan=PLAN, budget=Budget(turns=4, cost=5)) as run:
        run.log.record(*(ev.StepDone(str(n), "", {}) for n in range(1, 10)))
        run.begin("make check", cost=None)
        run.log.record(ev.Printed("".join(f"  line {n}\n" for n in range(50))))
    shown = drawn(run.log.state)
    for part in ("ACTING", "make check", "30 s of 2 min", "1 of 4", "unknown of $5.00"):
        assert part in shown
    assert "✓ 9/20 Step number 9\n  ● 10/20 Step number 10" in shown
    assert "│   line 49" in shown
    assert len(shown.splitlines()) <= 20


@pytest.mark.parametrize(("outside", "deadline"), [(True, None), (False, 300)])
def test_no_clock_runs_while_an_outside_agent_thinks(outside, deadline):
    with agent_log(driver="outside" if outside else "model") as run:
        status = json.loads(jevbox("status", run.id, "--json").stdout)
        viewed = Feed(run.log.store).news(run.log.run)["run"]
    assert status["deadline"] == viewed["deadline"] == deadline
    assert viewed["on_the_clock"] is not outside
    shown = drawn(run.log.state, later=180_000)
    assert shown.count("2.1 d") == (1 if outside else 2)  # in the state, and of working time
    assert ("of 5 min" in shown) is not outside


def test_the_panel_shows_a_flows_path_and_deadline():
    with closing(open_store()) as store:
        shown = drawn(state_of(store, store.find(flow_in_review())))
    assert "SCORING → REVIEW" in shown
    assert "30 s of 60 min" in shown


@pytest.mark.parametrize("width", [20, 40, 200])
def test_no_line_is_wider_than_the_terminal(width):
    with agent_log(task_id="長" * 100, plan=(Step("1", "長" * 300),)) as run:
        run.begin("x" * 500)
        run.log.record(ev.Printed("\ty" * 500))
    assert max(map(cell_len, drawn(run.log.state, width).splitlines())) <= width


def test_untrusted_text_is_neither_markup_nor_escapes_and_the_record_stays():
    console, hostile = terminal(width=300), f"[/nonsense] :smile: {HOSTILE}\x1b]0;title\x07"
    with agent_log(task_id=hostile, plan=(Step("1", hostile),)) as run:
        run.begin(hostile)
        run.log.record(ev.Printed(hostile))
        with Screen(run.log.state, console) as screen:
            run.log.listeners.append(screen)
            run.end("failed", "the last words")
            run.turn(text=hostile)
    written = console.file.getvalue()
    assert "\x1b[2J" not in written
    assert "\x1b]" not in written
    assert "[/nonsense] :smile: </script>" in written
    assert written.count("the last words") == 1


def test_colour_that_a_project_forces_is_dropped_from_its_output():
    coloured = "\x1b[2K10%\r\x1b[1;31m1 failed\x1b[0m in 2 s\n\x1b[0m"
    with agent_log() as run:
        run.fire("restart", ev.Resumed(True))
        run.log.record(ev.Printed(coloured, setup=True))
        run.fire("think")
        run.begin("make check")
        run.log.record(ev.Printed(coloured))
        assert "│ 1 failed in 2 s" in drawn(run.log.state)
        run.end("ok", coloured)
    progress = jevbox("watch", run.id).stderr
    assert "STARTING   1 failed in 2 s\n" in progress
    assert "x1b" not in progress + jevbox("log", run.id).stdout


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_terminal_that_goes_away_does_not_stop_the_run():
    class Gone(io.StringIO):
        def write(self, _):
            raise OSError(errno.EIO, "Input/output error")

    with agent_log() as run, Screen(run.log.state, terminal(Gone())) as screen:
        run.log.listeners.append(screen)
        run.turn()
        run.stop("verified")
    assert run.log.state.outcome == "verified"


def test_watch_follows_a_run_on_a_terminal_and_honours_no_color():
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "100", "LINES": "40", "PYTHONUTF8": "1"}
    env |= {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}
    seen = b""
    with io.FileIO(ours) as screen, agent_log() as run:
        run.begin("make check")
        with launched("watch", run.id, env=env, stdout=theirs, stderr=theirs) as watcher:
            os.close(theirs)
            while b"of 2 min" not in seen:
                seen += screen.read(4096)
            run.end("failed", "two tests fail")
            run.stop("failed")
            run.log.close()
            with suppress(OSError):  # how a terminal says that the other side has closed
                while chunk := screen.read(4096):
                    seen += chunk
            assert watcher.wait() == 0
    assert b"two tests fail" in seen
    assert f"jevbox resume {run.id}".encode() in seen
    assert not re.search(rb"\x1b\[(\d+;)*3\dm", seen)


def test_log_follows_a_run_until_its_process_lets_go():
    with agent_log(plan=PLAN[:2]) as run:
        run.turn("first")
        with launched("log", run.id, "--follow", "--kind", "acted") as follower:
            assert "first" in follower.stdout.readline()
            run.log.record(ev.StepDone("1", "", {}))
            run.turn("second")
            assert "second" in follower.stdout.readline()
            run.log.close()
            assert (follower.stdout.read(), follower.wait()) == ("", 0)
    during = jevbox("log", run.id, "--step", "2", "--kind", "acted").stdout
    assert ("first" in during, "second" in during) == (False, True)


def test_log_names_the_steps_when_asked_for_one_that_is_not_there():
    with agent_log(plan=PLAN[:2]) as run:
        refused = jevbox("log", run.id, "--step", "3")
    assert (refused.exit_code, "2 (Step number 2)" in refused.stderr) == (2, True)


def test_state_json_is_replaced_and_never_rewritten_in_place():
    with agent_log() as run:
        run.log.publish()
        with (run.log.folder / "state.json").open() as earlier:
            run.stop("verified")
            run.log.close()
            assert json.load(earlier)["state"] == "THINKING"
    latest = json.loads((run.log.folder / "state.json").read_text())
    assert latest.items() <= json.loads(jevbox("status", run.id, "--json").stdout).items()
    assert latest["outcome"] == "verified"
