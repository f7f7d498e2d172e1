import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.cli.group import COMMANDS
from harness.cli.output import plain
from harness.machine.agent import AGENT
from harness.machine.diagram import mermaid
from harness.model.scripted import ScriptedServer
from tests.rig import BUGGY, FINISH, FIX, FIXED, VERIFY, jevbox, launched, sh, task_file, write


def test_a_run_can_be_read_applied_and_undone(project, tmp_path):
    with ScriptedServer([sh(r"printf '\033[2J\n::error::x'; false"), FIX, FINISH]) as server:
        done = jevbox("run", task_file(tmp_path, project, server), "--no-apply", "--json")
    result = json.loads(done.stdout)
    assert (done.exit_code, result["outcome"], result["applied"]) == (0, "verified", False)
    assert result["changed_files"] == ["src/calc.py"]
    assert "ACTING     edit_file src/calc.py" in done.stderr

    assert result["run_id"] in jevbox("runs").stdout
    assert json.loads(jevbox("status", result["run_id"][:4], "--json").stdout)["live"] is False
    assert "changed    src/calc.py" in jevbox("status", "last").stdout
    records = [json.loads(row) for row in jevbox("log", "last", "--json").stdout.splitlines()]
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert {record["trace_id"] for record in records} == {result["trace_id"]}
    assert len(jevbox("log", "last", "--kind", "acted").stdout.splitlines()) == 3
    assert "\x1b" not in jevbox("log", "last").stdout + done.stderr
    assert "+    return a + b" in jevbox("diff", "last").stdout
    assert jevbox("diff", "last", "--at", 3).stdout == ""
    assert "has events 1 to" in jevbox("diff", "last", "--at", 10**30).stderr

    assert jevbox("apply", "last").exit_code == 0
    assert (project / "src/calc.py").read_text() == FIXED
    refused = json.loads(jevbox("rollback", "last", "--to", 1, "--json").stdout)
    assert (refused["outcome"], refused["applied"]) == ("invalid", True)
    assert jevbox("apply", "last", "--undo").exit_code == 0
    assert (project / "src/calc.py").read_text() == BUGGY
    (project / "src/calc.py").write_text("mine\n")
    clash = jevbox("apply", "last", "--json")
    assert (clash.exit_code, json.loads(clash.stdout)["outcome"]) == (4, "conflict")
    assert json.loads(clash.stdout)["changed_files"] == ["src/calc.py"]


def test_exec_passes_on_streams_and_exit_code(project):
    command = r"cat; printf '\377'; echo err >&2; exit 7"
    done = jevbox("exec", "--workspace", project, "--stdin", "--", command, stdin="in")
    assert (done.exit_code, done.stdout_bytes, done.stderr[-4:]) == (7, b"in\xff", "err\n")


def test_exec_applies_edits_only_when_they_are_verified(project):
    def edit(to, *flags):
        words = ("sed", "-i", f"s/-/{to}/", "src/calc.py")
        done = jevbox("exec", "--workspace", project, "--json", *flags, "--", *words)
        return done.exit_code, json.loads(done.stdout)["outcome"]

    assert edit("+") == (0, "unverified")
    assert edit("*", "--verify", VERIFY) == (1, "failed")
    assert (project / "src/calc.py").read_text() == BUGGY
    assert edit("+", "--verify", VERIFY) == (0, "verified")
    assert (project / "src/calc.py").read_text() == FIXED


def test_a_cost_budget_that_cannot_be_kept_leaves_the_run_resumable(project, tmp_path):
    with ScriptedServer([sh("true"), FIX, FINISH]) as server:
        assert jevbox("run", task_file(tmp_path, project, server), "--max-turns", 1).exit_code == 1
        refused = jevbox("resume", "last", "--max-turns", 9, "--max-cost", 10)
        assert (refused.exit_code, "--max-tokens" in refused.stderr) == (2, True)
        assert jevbox("resume", "last", "--max-turns", 9).exit_code == 0


def test_exec_says_why_it_refuses(project):
    done = jevbox("exec", "--workspace", project, "--policy", "read-only", "--", "rm", "pytest.ini")
    assert (done.exit_code, "Refused" in done.stderr) == (1, True)


def test_exec_starts_no_run_for_an_empty_command(project):
    done = jevbox("exec", "--workspace", project, "--json", "--", " ")
    assert (done.exit_code, json.loads(done.stdout)["run_id"]) == (2, None)


def test_the_demo_shows_each_safeguard(image):
    done = jevbox("demo")
    assert done.exit_code == 0
    shown = ["scripted", "refused", "conflict", "verification failed", "verification passed"]
    places = [done.stderr.index(words) for words in shown]
    assert places == sorted(places)
    assert "+    ordered = sorted(values)" in done.stdout


def doctor(*flags, **env):
    checks = json.loads(jevbox("doctor", "--json", *flags, env=env).stdout)["checks"]
    return {check["name"]: check["detail"] for check in checks if check["status"] == "failed"}


def test_doctor_tells_the_faults_apart(image, tmp_path):
    with ScriptedServer(lambda _: FINISH) as server:
        assert doctor(JEV_MODEL="m", JEV_BASE_URL=server.base_url) == {}
    assert "No Docker engine" in doctor(DOCKER_HOST=f"unix://{tmp_path}/none")["engine"]
    assert "no image" in doctor("--image", "jevbox-absent:1")["image"]
    assert doctor(JEV_MODEL="nonesuch/model").keys() == {"model"}


def test_a_blank_jev_model_sets_no_model(image):
    assert doctor(JEV_MODEL=" ") == {}
    done = jevbox("demo", env={"JEV_MODEL": " "})
    assert (done.exit_code, "a scripted model plays the part" in done.stderr) == (0, True)


@pytest.mark.parametrize("name", [name for section in COMMANDS.values() for name in section])
def test_every_command_has_help(name):
    assert "--debug" in jevbox(name, "--help").stdout


def test_the_quick_commands_import_neither_litellm_nor_docker():
    code = """
import sys
from contextlib import suppress
from harness.cli.group import jevbox
for args in (["--help"], ["runs"], ["status", "--help"], ["policy", "check", "python", "ls | wc"]):
    with suppress(SystemExit):
        jevbox(args)
print({"litellm", "docker", "rich"} & sys.modules.keys())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[2Jb\rc", r"a\x1b[2Jb\rc"),
        ("x\n  ::error::y", "x\n  : :error::y"),
        ("a ##[error] b::c", "a # #[error] b::c"),
        ("名前\t\udcff", "名前\t\\udcff"),
    ],
)
def test_untrusted_text_stays_text(text, shown):
    assert plain(text) == shown


def test_the_manual_shows_the_machine_as_it_is():
    page = Path(__file__).parents[2] / "docs/architecture.md"
    assert mermaid(AGENT) in page.read_text()


def test_a_sub_folders_patch_is_one_that_git_takes_and_ignored_files_stay_out(project, tmp_path):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        subprocess.run([*git, *words], cwd=tmp_path, check=True)
    write(project, {"reports/.gitignore": "*\n"})
    command = "sed -i s/-/+/ src/calc.py; mkdir -p reports; touch reports/new"
    jevbox("exec", "--workspace", project, "--", command)
    patch = jevbox("diff", "last").stdout_bytes
    assert b"reports" not in patch
    checked = jevbox("verify", "-", "--workspace", project, "--no-apply", "--", VERIFY, stdin=patch)
    assert checked.exit_code == 0, checked.output
    subprocess.run(["git", "apply"], input=patch, cwd=project, check=True)
    assert (project / "src/calc.py").read_text() == FIXED


@pytest.mark.parametrize("words", ["run", "run t --max-turns 0", "run t --nope", "rollback last"])
def test_a_usage_error_is_json_too(words):
    done = jevbox(*words.split(), "--json")
    assert (done.exit_code, json.loads(done.stdout)["outcome"]) == (2, "invalid")
    assert jevbox(*words.split(), "--", "--json", "x").stdout == ""


def test_a_closed_pipe_does_not_change_the_exit_code(project):
    reader, writer = os.pipe()
    os.close(reader)
    words = ("exec", "--workspace", project, "--json", "--verify", VERIFY, "--")
    with launched(*words, "sed -i s/-/+/ src/calc.py", stdout=writer, stderr=writer) as process:
        os.close(writer)
        assert process.wait() == 0
    assert (project / "src/calc.py").read_text() == FIXED


def test_output_to_a_full_disk_is_an_error_without_a_traceback():
    with Path("/dev/full").open("w") as full, launched("policy", "schema", stdout=full) as process:
        assert process.stderr.read() == "jevbox: [Errno 28] No space left on device\n"
        assert process.wait() == 3
