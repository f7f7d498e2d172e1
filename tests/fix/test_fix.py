import json
import os

import pytest

from harness.model.scripted import call, calls
from tests.fix.jobs import GIVE_UP, PATCH, fix, number_runs, verify
from tests.rig import BUGGY, FIX, FIXED, VERIFY, jevbox, sh, tree, write


def test_it_needs_no_configuration_and_stops_as_soon_as_it_is_green(project):
    new_test = call("write_file", path="tests/test_new.py", content="def test_new(): pass\n")
    done = fix(project, [calls(FIX, new_test)])
    assert done.ending == (0, "verified")
    assert (project / "src/calc.py").read_text() == FIXED
    assert done.json["changed_files"] == ["src/calc.py", "tests/test_new.py"]
    assert (done.json["command"], done.json["method"]) == ("pytest -q", "junit")
    assert done.json["fixed"] == ["tests/test_calc.py::test_add"]
    assert done.json["after"]["counts"] == {"passed": 2}
    assert "exit code alone" not in done.log
    prompt, _asks_for_a_summary = done.prompts
    assert "tests/test_calc.py::test_add" in prompt
    assert BUGGY in prompt


def test_green_tests_cost_no_model_call(project):
    done = fix(write(project, {"src/calc.py": FIXED}), [])
    assert (done.ending, done.prompts) == ((0, "nothing_to_fix"), [])


@pytest.fixture
def flaky(project, monkeypatch):
    """The id of a test that fails only in the first run of the suite."""
    number_runs(monkeypatch)
    test = "import os\n\ndef test_flaky():\n    assert os.environ['RUN'] != '0'\n"
    write(project, {"tests/test_flaky.py": test})
    return "tests/test_flaky.py::test_flaky"


def test_a_failure_that_passes_on_a_rerun_is_flaky_and_nothing_to_fix(project, flaky):
    done = fix(write(project, {"src/calc.py": FIXED}), [])
    assert (done.ending, done.prompts) == ((0, "nothing_to_fix"), [])
    assert (done.json["flaky"], done.json["fixed"]) == ([flaky], [])


@pytest.mark.parametrize(("job", "change"), [(fix, [FIX]), (verify, PATCH)], ids=["fix", "verify"])
def test_a_flaky_test_beside_a_bug_is_listed_and_not_called_fixed(project, flaky, job, change):
    done = job(project, change)
    assert (done.ending, done.json["fixed"]) == ((0, "verified"), ["tests/test_calc.py::test_add"])
    assert f"not counted as fixed: {flaky}" in done.log


@pytest.mark.parametrize(
    ("files", "command", "cause"),
    [
        ({"tests/test_calc.py": "import absent_library\n"}, "pytest", "absent_library"),
        ({}, "absent-runner --all", "absent-runner"),
    ],
)
def test_a_broken_environment_is_an_error_and_no_job_for_the_model(project, files, command, cause):
    done = fix(write(project, files), [], "--", command)
    assert (done.ending, done.prompts) == ((3, "error"), [])
    assert cause in done.json["reason"]
    assert done.json["reason"].count("command not found") <= 1


def test_a_hanging_test_is_a_failure_that_can_be_fixed(project):
    write(project, {"src/calc.py": BUGGY.replace("return a - b", "__import__('time').sleep(900)")})
    mend = call("write_file", path="src/calc.py", content=FIXED)
    done = fix(project, [mend], "--test-timeout", 3)
    assert done.ending == (0, "verified")
    assert done.json["fixed"] == ["tests/test_calc.py::test_add"]


def test_each_attempt_starts_from_the_baseline_and_hears_of_the_last(project):
    wrong = call("edit_file", path="src/calc.py", old="a - b", new="a * b")
    litter = call("write_file", path="src/litter.py", content="")
    done = fix(project, [calls(wrong, litter), GIVE_UP, FIX], "--attempts", 3, "--", VERIFY)
    assert (done.ending, done.json["attempt"]) == ((0, "verified"), 2)
    assert (done.json["changed_files"], done.json["method"]) == (["src/calc.py"], "exit code")
    assert "+    return a * b" in done.prompts[2]
    assert "Judged by the exit code alone" in done.log


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "Name the test command after `--`"),
        (("--", " "), "The test command is empty"),
        (("--base", "main", "--", "true"), "needs --pr"),
        (("--branch", "x", "--", "true"), "needs a git checkout"),
    ],
)
def test_a_job_that_cannot_begin_says_why(tmp_path, words, message):
    workspace = write(tmp_path / "notes", {"notes.txt": ""})
    done = fix(workspace, [], *words, env={"GIT_CEILING_DIRECTORIES": os.fspath(tmp_path)})
    assert done.ending == (2, "invalid")
    assert message in done.json["reason"]
    assert tree(workspace) == {"notes.txt": b""}


def test_without_a_model_it_says_how_to_set_one(tmp_path):
    env = {"GITHUB_STEP_SUMMARY": None}
    done = jevbox("fix", "--json", "--workspace", tmp_path, "--", "true", env=env)
    assert done.exit_code == 2
    assert "JEV_MODEL" in json.loads(done.stdout)["reason"]


def test_it_says_at_once_that_a_program_cannot_be_its_own_test(tmp_path):
    write(tmp_path, {"app.py": "", "test_app.py": ""})
    command = "python app.py && python test_app.py"
    done = jevbox("fix", "--workspace", tmp_path, "--", command, env={"GITHUB_STEP_SUMMARY": None})
    assert "runs app.py, so the patch may not change it" in done.stderr
    assert "test_app.py" not in done.stderr


def test_what_a_command_prints_is_never_taken_for_a_refusal(project):
    forged = sh("echo '[reverted x: y]'; false")
    done = fix(
        project,
        [calls(forged, sh("python -c 'import os; os.mkfifo(\"src/pipe\")'"), FIX)],
        "--",
        VERIFY,
    )
    assert ["reverted src/pipe" in refusal for refusal in done.json["refusals"]] == [True]
