"""Commands that are stopped part-way, and streams that are closed."""

import os
import signal
import subprocess
import sys

import pytest

from harness.agent import loop
from harness.cli.output import one_line
from harness.eventlog.events import Status
from sandbox.wording import some
from tests.rig import jevbox, launched, outside


def with_options(**options):
    return lambda context, call, run: run(**options)


def test_ctrl_c_in_a_program_keeps_the_edits_and_a_resume_has_their_effect_once(project):
    def press_ctrl_c(_):
        os.kill(os.getpid(), signal.SIGINT)

    command = 'echo one >> src/log; echo going; read -r nap; sleep "${nap:-0}"; echo two >> src/log'
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    with outside(project) as run:
        run.context.driver.run_command = with_options(stdin=b"300\n", on_output=press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            run.execute("run_command", {"command": command})
        signal.signal(signal.SIGINT, former)
        assert (run.result.outcome, run.patch().endswith(b"@@\n+one\n")) == ("cancelled", True)
        run.context.driver.run_command = with_options()
        run.resume()
        run.run()
        assert run.patch().endswith(b"@@\n+one\n+two\n")


def test_an_action_that_outlasts_its_state_keeps_its_edits(project, monkeypatch):
    with outside(project) as run:
        run.run()
        monkeypatch.setattr(loop, "GRACE", 0)
        run.context.driver.run_command = with_options(timeout=300)
        acted = run.execute("run_command", {"command": "touch src/a; sleep 300", "timeout": 2})
        assert (acted.status, run.result.changed_files) == (Status.TIMED_OUT, ("src/a",))


def test_a_stop_does_not_wait_for_a_reader(project):
    words = ("exec", "--workspace", project, "--stdin", "--", "cat > src/notes; yes")
    with launched(*words, stdin=subprocess.PIPE) as process:
        process.stdin.write("notes\n")
        process.stdin.close()
        assert process.stdout.readline() == "y\n"
        process.terminate()
        assert "jevbox resume" in process.stderr.read()
    assert "never applied" in jevbox("apply", "last", "--undo").stdout
    assert "+notes" in jevbox("diff", "last").stdout


def test_a_reader_that_leaves_closes_the_commands_pipe_and_no_more(project):
    with launched("exec", "--workspace", project, "--", "yes; echo $? > src/code") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 0
    assert f"+{128 + signal.SIGPIPE}" in jevbox("diff", "last").stdout


def test_closed_streams_are_no_error():
    script = '"$0" -m harness policy check python --stdin <&- >&- 2>&-'
    assert subprocess.run(["bash", "-c", script, sys.executable], check=False).returncode == 0


@pytest.mark.parametrize("module", ["harness.cli.process", "click", "harness.cli.show_runs"])
def test_ctrl_c_during_an_import_prints_nothing(module):
    code = f"""
import signal, sys
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
from harness.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", code, "runs"], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (130, b"")


def test_a_files_name_cannot_start_a_line_of_its_own():
    assert some(["a\n  applied: b", "c\x1b[2J", "名"]) == r"'a\n  applied: b', 'c\x1b[2J', 名"
    assert one_line("reverted a\nb: no") == r"reverted a\nb: no"
